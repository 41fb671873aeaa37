pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# Each LAYER/NAME.c is a program, linked with that layer.
add_custom_target(unit-tests)
file(GLOB tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*.c)
foreach(source ${tests})
	get_filename_component(layer ${source} DIRECTORY)
	get_filename_component(name ${source} NAME_WE)
	set(target unit-${layer}-${name})
	add_executable(${target} ${source})
	target_include_directories(${target} PRIVATE .)
	target_link_libraries(${target} ${layer} PkgConfig::CMOCKA)
	add_test(NAME ${layer}/${name} COMMAND ${target})
	set_tests_properties(${layer}/${name} PROPERTIES TIMEOUT 600)
	add_dependencies(unit-tests ${target})
endforeach()
# It reads its own DWARF, whatever the type of build.
target_compile_options(unit-binary-debug_info PRIVATE -g)
