find_library(OPENCL_LIBRARY OpenCL)
if(NOT OPENCL_LIBRARY OR NOT TARGET stackfuse-opencl)
	return()
endif()
include_directories(SYSTEM ${OPENCL_INCLUDE_DIR})

add_executable(opencl-steps steps.c work.c answers.c lifecycle.c)
target_compile_options(opencl-steps PRIVATE -g0 -fomit-frame-pointer -fno-optimize-sibling-calls)
target_link_libraries(opencl-steps PRIVATE ${OPENCL_LIBRARY} Threads::Threads)

add_executable(opencl-loaderless loaderless.c)
target_link_libraries(opencl-loaderless PRIVATE ${CMAKE_DL_LIBS})

add_library(opencl-witness MODULE witness.c)
set_target_properties(opencl-witness PROPERTIES OUTPUT_NAME witness)
target_link_libraries(opencl-witness PRIVATE Threads::Threads)
