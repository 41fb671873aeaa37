stackfuse_layer(shim Threads::Threads)

# Makes libstackfuse-BACKEND.so from the core and a back end's folder. The arguments are the folders
# of the vendor's headers.
function(stackfuse_shim backend)
	set(target stackfuse-${backend})
	set(exports ${CMAKE_CURRENT_SOURCE_DIR}/${backend}/exports.map)
	file(GLOB sources CONFIGURE_DEPENDS *.c ${backend}/*.c)
	add_library(${target} MODULE ${sources})
	set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
		LINK_DEPENDS ${exports})
	target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/user ${PROJECT_SOURCE_DIR})
	target_include_directories(${target} SYSTEM PRIVATE ${ARGN})
	target_compile_options(${target} PRIVATE -fvisibility=hidden -U_FORTIFY_SOURCE -fno-plt)
	# It is never unloaded. Before 2.34, glibc keeps threads and dlopen in files of their own.
	target_link_options(${target} PRIVATE LINKER:--version-script=${exports}
		LINKER:-z,nodelete LINKER:-z,now LINKER:--no-as-needed)
	target_link_libraries(${target} PRIVATE -l:libpthread.so.0 -l:libdl.so.2)
	install(TARGETS ${target} DESTINATION lib/stackfuse)
endfunction()

if(STACKFUSE_CUDA)
	stackfuse_shim(cuda ${CUPTI_INCLUDE_DIR} ${CUDA_INCLUDE_DIR})
endif()

find_path(OPENCL_INCLUDE_DIR CL/cl_icd.h)
if(OPENCL_INCLUDE_DIR)
	stackfuse_shim(opencl ${OPENCL_INCLUDE_DIR})
else()
	message(STATUS "No OpenCL headers found: building without the OpenCL layer")
endif()
