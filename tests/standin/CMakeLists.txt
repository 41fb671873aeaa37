find_program(NVCC nvcc HINTS ${CUDA_INCLUDE_DIR}/../../../bin ${CUDA_INCLUDE_DIR}/../bin)
find_library(REAL_CUPTI cupti HINTS ${CUPTI_INCLUDE_DIR}/.. PATH_SUFFIXES lib64 lib)
set(here ${CMAKE_CURRENT_BINARY_DIR})
if(NOT STACKFUSE_SANITIZE)
	set(strip -s)
endif()

add_library(standin_headers INTERFACE)
target_include_directories(standin_headers INTERFACE . ${PROJECT_SOURCE_DIR}/user)
target_include_directories(standin_headers SYSTEM INTERFACE ${CUPTI_INCLUDE_DIR} ${CUDA_INCLUDE_DIR})

# Turns the enumerators of a CUPTI header into lines of NAME(...).
function(standin_list_names output header pattern replacement)
	file(STRINGS ${CUPTI_INCLUDE_DIR}/${header} lines REGEX "${pattern}")
	list(FILTER lines EXCLUDE REGEX "CBID_(INVALID|SIZE)|FORCE_INT")
	list(TRANSFORM lines REPLACE "${pattern}.*" "NAME(${replacement})\n")
	string(JOIN "" text ${lines})
	file(GENERATE OUTPUT ${here}/${output} CONTENT "${text}")
endfunction()

set(callback_id "^ *CUPTI_[A-Z]+_TRACE_CBID_([A-Za-z0-9_]+) *= *([0-9]+)")
standin_list_names(driver_names.h cupti_driver_cbid.h ${callback_id} "\\1, \\2")
standin_list_names(runtime_names.h cupti_runtime_cbid.h ${callback_id} "\\1, \\2")
standin_list_names(result_names.h cupti_result.h "^ *(CUPTI_[A-Z0-9_]+) *= *[0-9]" "\\1")

# A library with the real one's file name and symbol version, and like it with no symbol table.
function(standin_library target folder name major exports)
	add_library(${target} SHARED ${ARGN})
	set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SUFFIX .so.${major}
		LIBRARY_OUTPUT_DIRECTORY ${here}/${folder})
	file(GENERATE OUTPUT ${here}/${target}.map CONTENT "${exports}\n")
	target_compile_options(${target} PRIVATE -fomit-frame-pointer)
	target_link_options(${target} PRIVATE LINKER:--version-script=${here}/${target}.map
		LINKER:-Bsymbolic-functions ${strip})
	target_link_libraries(${target} PUBLIC standin_headers Threads::Threads ${CMAKE_DL_LIBS})
endfunction()

file(GLOB sources CONFIGURE_DEPENDS driver/*.c)
standin_library(standin_cuda . cuda 1 "{ global: *; };" ${sources}
	${PROJECT_SOURCE_DIR}/user/base/array.c)
target_link_options(standin_cuda PRIVATE LINKER:-z,nodelete)

file(GLOB sources CONFIGURE_DEPENDS runtime/*.c)
standin_library(standin_runtime . cudart 13
	"libcudart.so.13 { global: cuda*; __cuda*; standin_*; local: *; };" ${sources})
target_link_libraries(standin_runtime PUBLIC standin_cuda)

file(GLOB sources CONFIGURE_DEPENDS cupti/*.c)
list(FILTER sources EXCLUDE REGEX "/release.c$")
add_library(standin_tracer OBJECT ${sources} ${PROJECT_SOURCE_DIR}/user/base/array.c)
target_compile_options(standin_tracer PRIVATE -fPIC -fomit-frame-pointer -ftls-model=initial-exec)
target_compile_definitions(standin_tracer PRIVATE REAL_CUPTI="${REAL_CUPTI}")
target_include_directories(standin_tracer PRIVATE ${here})
target_link_libraries(standin_tracer PRIVATE standin_headers)

function(standin_cupti major folder default_cuda hidden)
	standin_library(standin_cupti${major} ${folder} cupti ${major}
		"libcupti.so.${major} { global: cupti*; local: ${hidden}; *; };" cupti/release.c)
	target_compile_definitions(standin_cupti${major} PRIVATE DEFAULT_CUDA=${default_cuda})
	target_link_libraries(standin_cupti${major} PRIVATE standin_tracer standin_cuda)
endfunction()

standin_cupti(13 . 13000 default_cuda)
standin_cupti(12 cupti12 12040 cuptiSubscribe_v2)
standin_cupti(11 cupti11 11080 cuptiSubscribe_v2)

# What workloads link. The first has CUPTI loaded from the start, as PyTorch does; with the second,
# the client finds whichever one LD_LIBRARY_PATH leads to.
add_library(standin INTERFACE)
target_link_libraries(standin INTERFACE standin_runtime standin_cupti13)
target_link_options(standin INTERFACE LINKER:--no-as-needed)
add_library(standin_without_cupti INTERFACE)
target_link_libraries(standin_without_cupti INTERFACE standin_runtime)

add_subdirectory(replay)
if(NOT STACKFUSE_TESTS)
	return()
endif()

foreach(client null faulty witness)
	add_library(${client}-client MODULE clients/${client}.c)
	target_link_libraries(${client}-client PRIVATE standin_cupti13)
endforeach()
target_compile_options(witness-client PRIVATE -fno-omit-frame-pointer)
add_executable(standin-exercise clients/exercise.c)
target_link_libraries(standin-exercise PRIVATE standin_without_cupti)

foreach(folder ../gpu-check ../workloads/gpu)
	if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
		get_filename_component(output ${here}/${folder} ABSOLUTE)
		add_subdirectory(${folder} ${output})
	endif()
endforeach()
