pkg_check_modules(YAJL REQUIRED IMPORTED_TARGET yajl)
stackfuse_layer(process binary PkgConfig::YAJL)
