set(page ${CMAKE_CURRENT_BINARY_DIR}/page.html)
file(GLOB parts CONFIGURE_DEPENDS *.js *.css *.html)
add_custom_command(OUTPUT ${page}
	COMMAND ${CMAKE_COMMAND} -DPAGE=${page} -P ${CMAKE_CURRENT_SOURCE_DIR}/bundle.cmake
	DEPENDS ${parts} bundle.cmake)
stackfuse_layer(viewer)
set_source_files_properties(page.c PROPERTIES
	COMPILE_DEFINITIONS VIEWER_PAGE="${page}" OBJECT_DEPENDS ${page})
