pkg_check_modules(NCURSES REQUIRED IMPORTED_TARGET ncursesw)
stackfuse_layer(live formats record PkgConfig::NCURSES)
