stackfuse_layer(shim Threads::Threads)

# Builds the CUDA shim. The tests use it again, for copies with sanitizers.
function(stackfuse_cuda_shim target folder)
	set(here ${PROJECT_SOURCE_DIR}/user/shim)
	file(GLOB sources CONFIGURE_DEPENDS ${here}/*.c ${here}/cuda/*.c)
	add_library(${target} MODULE ${sources})
	set_target_properties(${target} PROPERTIES OUTPUT_NAME stackfuse-cuda
		LIBRARY_OUTPUT_DIRECTORY ${folder} LINK_DEPENDS ${here}/cuda/exports.map)
	target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/user ${PROJECT_SOURCE_DIR})
	target_include_directories(${target} SYSTEM PRIVATE ${CUPTI_INCLUDE_DIR} ${CUDA_INCLUDE_DIR})
	target_compile_options(${target} PRIVATE -fvisibility=hidden -U_FORTIFY_SOURCE -fno-plt)
	# It is never unloaded. Before 2.34, glibc keeps threads and dlopen in files of their own.
	target_link_options(${target} PRIVATE LINKER:--version-script=${here}/cuda/exports.map
		LINKER:-z,nodelete LINKER:-z,now LINKER:--no-as-needed)
	target_link_libraries(${target} PRIVATE -l:libpthread.so.0 -l:libdl.so.2)
endfunction()

if(STACKFUSE_CUDA)
	stackfuse_cuda_shim(stackfuse-cuda ${PROJECT_BINARY_DIR})
endif()
