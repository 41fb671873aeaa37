# A project of its own, since libFuzzer needs clang. tools/fuzz builds and runs it.
cmake_minimum_required(VERSION 3.18)
project(stackfuse-fuzz LANGUAGES C)

set(user ${PROJECT_SOURCE_DIR}/../../user)
add_compile_options(-O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined
	-fno-sanitize-recover=all)
add_link_options(-fsanitize=fuzzer,address,undefined)
add_compile_definitions(_GNU_SOURCE)
include_directories(${user} ${PROJECT_BINARY_DIR})

find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET libprotobuf-c sqlite3 yajl zlib)
add_custom_command(OUTPUT pprof.pb-c.c pprof.pb-c.h
	COMMAND protoc-c -I${user}/formats --c_out=. pprof.proto
	DEPENDS ${user}/formats/pprof.proto)

set(patterns base/* binary/demangle formats/import* formats/input_stream formats/kineto_*
	formats/perf_line formats/read_* formats/spelling gpu/attribution profile/call_tree
	profile/input profile/metric profile/profile profile/reader profile/stack_tree)
list(TRANSFORM patterns REPLACE "(.+)" "${user}/\\1.c")
file(GLOB sources CONFIGURE_DEPENDS ${patterns})
add_library(readers STATIC ${sources} pprof.pb-c.c)
target_link_libraries(readers PUBLIC PkgConfig::LIBRARIES iberty m)

foreach(name folded perf_script pprof kineto any)
	add_executable(${name} target.c)
	target_link_libraries(${name} readers)
	if(NOT name STREQUAL any)
		target_compile_definitions(${name} PRIVATE READER=read_${name})
	endif()
endforeach()
