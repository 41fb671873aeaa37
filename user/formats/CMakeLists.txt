pkg_check_modules(YAJL REQUIRED IMPORTED_TARGET yajl)
pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
find_program(PROTOC_C protoc-c REQUIRED)

add_custom_command(OUTPUT pprof.pb-c.c pprof.pb-c.h
	COMMAND ${PROTOC_C} -I${CMAKE_CURRENT_SOURCE_DIR} --c_out=. pprof.proto
	DEPENDS pprof.proto)
add_library(messages STATIC pprof.pb-c.c)
target_include_directories(messages SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(messages PUBLIC PkgConfig::PROTOBUF_C)

stackfuse_layer(formats binary profile viewer messages PkgConfig::YAJL PkgConfig::ZLIB)
set_source_files_properties(flame_graph.c PROPERTIES
	COMPILE_DEFINITIONS FLAME_GRAPH_SCRIPT="${CMAKE_CURRENT_SOURCE_DIR}/flame_graph.js"
	OBJECT_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/flame_graph.js)
