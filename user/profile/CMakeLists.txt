pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3)
stackfuse_layer(profile base PkgConfig::SQLITE m)
