# Only for their headers: they are loaded when an option asks for them.
pkg_check_modules(NETWORK REQUIRED libcurl libmicrohttpd)

stackfuse_layer(agent record formats)
target_include_directories(agent SYSTEM PRIVATE ${NETWORK_INCLUDE_DIRS})
