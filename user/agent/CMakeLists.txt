# Only for their headers: they are loaded when an option asks for them.
pkg_check_modules(NETWORK REQUIRED libcurl libmicrohttpd)
pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET libseccomp)

stackfuse_layer(agent record formats PkgConfig::SECCOMP)
target_include_directories(agent SYSTEM PRIVATE ${NETWORK_INCLUDE_DIRS})
