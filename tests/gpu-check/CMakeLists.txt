# The programs of tools/gpu-check. They are linked with NVIDIA's own libraries, and find them in
# their own folder, so that the folder can be carried to another machine.
get_filename_component(libraries ${CUDA_INCLUDE_DIR}/../lib REALPATH)
if(NOT NVCC OR NOT REAL_CUPTI OR NOT EXISTS ${libraries}/stubs/libcuda.so)
	message(STATUS "No nvcc, libcupti or driver stub: building without tools/gpu-check's programs")
	return()
endif()

configure_file(${libraries}/libcudart.so.13 libcudart.so.13 COPYONLY)
configure_file(${REAL_CUPTI} libcupti.so.13 COPYONLY)

set(nvcc ${NVCC} -arch=all-major -O2 -allow-unsupported-compiler)
foreach(program measure questions)
	set(source ${CMAKE_CURRENT_SOURCE_DIR}/${program}.cu)
	add_custom_command(OUTPUT ${program} DEPENDS ${source} common.h VERBATIM
		COMMAND ${nvcc} -Xcompiler -Wall,-Wextra,-Werror -cudart none ${source} -o ${program}
			-L. -l:libcudart.so.13 -L${libraries}/stubs -lcuda
			-Xlinker --enable-new-dtags,-rpath,$ORIGIN)
endforeach()
add_custom_command(OUTPUT module.fatbin DEPENDS module.cu
	COMMAND ${nvcc} -fatbin ${CMAKE_CURRENT_SOURCE_DIR}/module.cu -o module.fatbin)
add_custom_target(gpu-check-programs ALL DEPENDS measure questions module.fatbin)

add_library(observer MODULE observer.c)
target_include_directories(observer SYSTEM PRIVATE ${CUPTI_INCLUDE_DIR} ${CUDA_INCLUDE_DIR})
target_link_libraries(observer PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(observer PROPERTIES BUILD_RPATH $ORIGIN)
