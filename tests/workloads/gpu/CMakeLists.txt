add_executable(gpu-steps steps.c launches.c lifecycle.c ranges.c pace.c)
target_compile_options(gpu-steps PRIVATE -g0 -fomit-frame-pointer -fno-optimize-sibling-calls)
target_link_libraries(gpu-steps PRIVATE standin_without_cupti)

add_executable(gpu-driverless driverless.c)
target_link_libraries(gpu-driverless PRIVATE standin_headers Threads::Threads ${CMAKE_DL_LIBS})

# Has the shim's file name and probes, and sends what no shim would.
add_library(gpu-faulty-shim MODULE faulty_shim.c ${PROJECT_SOURCE_DIR}/user/shim/probes.c)
set_target_properties(gpu-faulty-shim PROPERTIES OUTPUT_NAME stackfuse-cuda
	LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/faulty)
target_include_directories(gpu-faulty-shim PRIVATE ${PROJECT_SOURCE_DIR}/user ${PROJECT_SOURCE_DIR})
target_compile_options(gpu-faulty-shim PRIVATE -fvisibility=hidden)

add_executable(gpu-stalls stalls.c)
target_compile_options(gpu-stalls PRIVATE -g0 -fno-optimize-sibling-calls)
target_link_libraries(gpu-stalls PRIVATE standin_without_cupti Threads::Threads)
