find_package(ZLIB REQUIRED)
add_executable(indexer indexer.c)
target_compile_options(indexer PRIVATE -O2 -fomit-frame-pointer -fno-optimize-sibling-calls)
target_link_libraries(indexer ZLIB::ZLIB)
