pkg_check_modules(LIBDW REQUIRED IMPORTED_TARGET libdw libelf)
find_library(LIBIBERTY iberty REQUIRED)
stackfuse_layer(binary base PkgConfig::LIBDW ${LIBIBERTY})
