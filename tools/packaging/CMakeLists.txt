# What is installed beside the program and the shims. See docs/installing.md.

# The Containerfile builds without README.md and docs/.
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/LICENSE
	DESTINATION share/doc/stackfuse OPTIONAL)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION share/doc/stackfuse OPTIONAL
	FILE_PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)

# The unit names the program by its whole path, which only `cmake --install --prefix` settles.
install(FILES stackfuse-agent.service DESTINATION lib/systemd/system)
install(CODE [[
	get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
	set(unit "$ENV{DESTDIR}${prefix}/lib/systemd/system/stackfuse-agent.service")
	string(REPLACE "%" "%%" program "${prefix}/bin/stackfuse")
	if(program MATCHES " ")
		set(program "\"${program}\"")
	endif()
	file(READ "${unit}" text)
	string(REPLACE "=/usr/local/bin/stackfuse" "=${program}" text "${text}")
	file(WRITE "${unit}" "${text}")
]])

if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
	message(STATUS "The program cannot run here: building without the man page and completions")
	return()
endif()
find_program(PYTHON3 python3 HINTS /usr/bin REQUIRED)
set(here ${CMAKE_CURRENT_BINARY_DIR})
file(GLOB sources CONFIGURE_DEPENDS ../manual/*.py ../manual/*.bash)
add_custom_command(OUTPUT stackfuse.1 stackfuse.bash _stackfuse
	COMMAND ${PYTHON3} -B -m manual ${here} ${CMAKE_CROSSCOMPILING_EMULATOR}
		$<TARGET_FILE:stackfuse>
	WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tools
	DEPENDS stackfuse ${sources} VERBATIM)
add_custom_target(manual ALL DEPENDS stackfuse.1 stackfuse.bash _stackfuse)
install(FILES ${here}/stackfuse.1 DESTINATION share/man/man1)
install(FILES ${here}/stackfuse.bash DESTINATION share/bash-completion/completions RENAME stackfuse)
install(FILES ${here}/_stackfuse DESTINATION share/zsh/site-functions)
