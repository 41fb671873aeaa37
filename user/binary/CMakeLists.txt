pkg_check_modules(LIBDW REQUIRED IMPORTED_TARGET libdw libelf liblzma zlib)
find_library(LIBIBERTY iberty REQUIRED)
find_library(ZYDIS Zydis REQUIRED)
stackfuse_layer(binary base PkgConfig::LIBDW ${LIBIBERTY} ${ZYDIS})
