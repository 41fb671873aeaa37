file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(stackfuse ${sources})
target_link_libraries(stackfuse agent live formats record)
set_target_properties(stackfuse PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
