pkg_check_modules(YAJL REQUIRED IMPORTED_TARGET yajl)
stackfuse_layer(formats profile PkgConfig::YAJL)
set_source_files_properties(svg.c PROPERTIES
	COMPILE_DEFINITIONS FLAME_GRAPH_SCRIPT="${CMAKE_CURRENT_SOURCE_DIR}/flame_graph.js"
	OBJECT_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/flame_graph.js)
