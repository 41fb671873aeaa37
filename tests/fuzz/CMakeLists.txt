# A fuzzer is the objects of the sanitized unit tests, and libFuzzer. Any other build only has the
# commands, for clang-tidy.
function(fuzzer name layer)
	add_executable(fuzz-${name} EXCLUDE_FROM_ALL ${ARGN})
	target_link_libraries(fuzz-${name} ${layer})
	target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
endfunction()

foreach(name folded perf_script pprof kineto)
	fuzzer(${name} formats import.c)
	target_compile_definitions(fuzz-${name} PRIVATE READER=read_${name})
endforeach()
fuzzer(any formats import.c)
fuzzer(batch gpu batch.c)
target_link_options(fuzz-batch PRIVATE
	LINKER:--wrap=profile_writer_launch,--wrap=profile_writer_operation)
fuzzer(unwind unwind unwind.c elf_input.c)
fuzzer(python_lines unwind python_lines.c)
fuzzer(perf_map binary perf_map.c)
fuzzer(go_table binary go_table.c elf_input.c)

# Its salt is an address, so its coverage would steer each run of a fuzzer differently.
if(STACKFUSE_SANITIZE MATCHES fuzzer)
	set_source_files_properties(${PROJECT_SOURCE_DIR}/user/base/hash_map.c TARGET_DIRECTORY base
		PROPERTIES COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
endif()
