pkg_check_modules(YAJL REQUIRED IMPORTED_TARGET yajl)
pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
find_program(PROTOC_C protoc-c REQUIRED)

foreach(name otlp pprof pyroscope)
	add_custom_command(OUTPUT ${name}.pb-c.c ${name}.pb-c.h
		COMMAND ${PROTOC_C} -I${CMAKE_CURRENT_SOURCE_DIR} --c_out=. ${name}.proto
		DEPENDS ${name}.proto)
endforeach()
add_library(messages STATIC otlp.pb-c.c pprof.pb-c.c pyroscope.pb-c.c)
target_include_directories(messages SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(messages PUBLIC PkgConfig::PROTOBUF_C)

stackfuse_layer(formats binary profile gpu viewer messages PkgConfig::YAJL PkgConfig::ZLIB)
set_source_files_properties(flame_graph.c PROPERTIES
	COMPILE_DEFINITIONS FLAME_GRAPH_SCRIPT="${CMAKE_CURRENT_SOURCE_DIR}/flame_graph.js"
	OBJECT_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/flame_graph.js)
