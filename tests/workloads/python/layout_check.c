/*
 * Compares the profiler's table for one release of CPython with that release's headers, which it is
 * compiled against. Prints each field that differs, with the right value.
 */
#define Py_BUILD_CORE 1
#include <Python.h>

#include <stddef.h>

#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#include "process/python_release.h"

#ifdef Py_GIL_DISABLED
#define FREE_THREADED true
#else
#define FREE_THREADED false
#endif

#define END_OF(type, field) (offsetof(type, field) + sizeof(((type *)0)->field))
#define EXPECT(field, value) expect(#field, release->field, value)

static const struct python_release *release;
static int differences;

static void expect(const char *name, size_t ours, size_t theirs)
{
	if (ours != theirs) {
		printf(".%s = %zu,\n", name, theirs);
		differences++;
	}
}

static void check_threads(void)
{
#if PY_MINOR_VERSION >= 13
	EXPECT(published.runtime_interpreters,
	       offsetof(_PyRuntimeState, debug_offsets.runtime_state.interpreters_head));
	EXPECT(published.interpreter_next,
	       offsetof(_PyRuntimeState, debug_offsets.interpreter_state.next));
	EXPECT(published.interpreter_states,
	       offsetof(_PyRuntimeState, debug_offsets.interpreter_state.threads_head));
	expect("free_threaded", PYTHON_PUBLISHED_FREE_THREADED,
	       offsetof(_PyRuntimeState, debug_offsets.free_threaded));
	EXPECT(layout.state_frame, offsetof(PyThreadState, current_frame));
#else
	EXPECT(layout.runtime_interpreters, offsetof(_PyRuntimeState, interpreters.head));
	EXPECT(layout.interpreter_next, offsetof(PyInterpreterState, next));
#if PY_MINOR_VERSION >= 11
	EXPECT(layout.interpreter_states, offsetof(PyInterpreterState, threads.head));
	EXPECT(layout.state_frame, offsetof(PyThreadState, cframe));
	EXPECT(layout.cframe_frame, offsetof(_PyCFrame, current_frame));
	EXPECT(layout.cframe_previous, offsetof(_PyCFrame, previous));
#else
	EXPECT(layout.interpreter_states, offsetof(PyInterpreterState, tstate_head));
	EXPECT(layout.state_frame, offsetof(PyThreadState, frame));
#endif
#endif
#if PY_MINOR_VERSION >= 15
	EXPECT(layout.state_base, offsetof(PyThreadState, base_frame));
#else
	EXPECT(layout.state_base, 0);
#endif
	EXPECT(layout.state_id, offsetof(PyThreadState, id));
	EXPECT(layout.state_size, END_OF(PyThreadState, id));
	expect("state_fits", release->layout.state_size < PYTHON_HEAD_MOST, true);
	EXPECT(layout.state_next, offsetof(PyThreadState, next));
	EXPECT(layout.state_thread, offsetof(PyThreadState, thread_id));
}

static void check_frames(void)
{
#if PY_MINOR_VERSION <= 10
	EXPECT(layout.frame_size, END_OF(PyFrameObject, f_lasti));
	EXPECT(layout.frame_previous, offsetof(PyFrameObject, f_back));
	EXPECT(layout.frame_code, offsetof(PyFrameObject, f_code));
	EXPECT(layout.frame_instruction, offsetof(PyFrameObject, f_lasti));
#else
	EXPECT(layout.frame_size, offsetof(_PyInterpreterFrame, localsplus));
	EXPECT(layout.frame_previous, offsetof(_PyInterpreterFrame, previous));
#if PY_MINOR_VERSION <= 12
	EXPECT(layout.frame_code, offsetof(_PyInterpreterFrame, f_code));
	EXPECT(layout.frame_instruction, offsetof(_PyInterpreterFrame, prev_instr));
#else
	EXPECT(layout.frame_code, offsetof(_PyInterpreterFrame, f_executable));
	EXPECT(layout.frame_instruction, offsetof(_PyInterpreterFrame, instr_ptr));
#endif
#if PY_MINOR_VERSION == 11
	EXPECT(layout.frame_mark, offsetof(_PyInterpreterFrame, is_entry));
#else
	EXPECT(layout.frame_mark, offsetof(_PyInterpreterFrame, owner));
	expect("first_entry_owner", PYTHON_FIRST_ENTRY_OWNER, FRAME_OWNED_BY_FRAME_OBJECT + 1);
#endif
#endif
#if PY_MINOR_VERSION >= 14 && FREE_THREADED
	EXPECT(layout.frame_copy, offsetof(_PyInterpreterFrame, tlbc_index));
	EXPECT(layout.code_copies, offsetof(PyCodeObject, co_tlbc));
	expect("first_copy", sizeof(void *), offsetof(_PyCodeArray, entries));
#else
	EXPECT(layout.frame_copy, 0);
#endif
}

static void check_code(void)
{
	EXPECT(layout.code_file, offsetof(PyCodeObject, co_filename));
	EXPECT(layout.code_first_line, offsetof(PyCodeObject, co_firstlineno));
#if PY_MINOR_VERSION == 9
	EXPECT(layout.code_lines, offsetof(PyCodeObject, co_lnotab));
#else
	EXPECT(layout.code_lines, offsetof(PyCodeObject, co_linetable));
#endif
#if PY_MINOR_VERSION <= 10
	EXPECT(layout.code_size, offsetof(PyCodeObject, co_zombieframe));
	EXPECT(layout.code_name, offsetof(PyCodeObject, co_name));
#else
	EXPECT(layout.code_size, offsetof(PyCodeObject, co_code_adaptive));
	EXPECT(layout.code_name, offsetof(PyCodeObject, co_qualname));
	EXPECT(layout.code_bytecode, offsetof(PyCodeObject, co_code_adaptive));
#endif
#if PY_MINOR_VERSION >= 12
	EXPECT(layout.code_version, offsetof(PyCodeObject, co_version));
#else
	EXPECT(layout.code_version, 0);
#endif
	expect("head_fits", release->layout.code_size < PYTHON_HEAD_MOST, true);
}

static unsigned state_bits(unsigned kind, unsigned compact, unsigned ascii)
{
	PyASCIIObject string = { .state = { .kind = kind, .compact = compact, .ascii = ascii } };
	unsigned bits;

	memcpy(&bits, &string.state, sizeof(bits));
	return bits;
}

static void check_strings(void)
{
	unsigned shift = __builtin_ctz(state_bits(1, 0, 0));

	EXPECT(layout.object_length, offsetof(PyASCIIObject, length));
	EXPECT(layout.object_length, offsetof(PyVarObject, ob_size));
	EXPECT(layout.bytes_data, offsetof(PyBytesObject, ob_sval));
	EXPECT(layout.string_state, offsetof(PyASCIIObject, state));
	EXPECT(layout.string_shift, shift);
	EXPECT(layout.string_ascii_data, sizeof(PyASCIIObject));
	EXPECT(layout.string_data, sizeof(PyCompactUnicodeObject));
	expect("kind", PYTHON_STRING_KIND, state_bits(7, 0, 0) >> shift);
	expect("compact", PYTHON_STRING_COMPACT, state_bits(0, 1, 0) >> shift);
	expect("ascii", PYTHON_STRING_ASCII, state_bits(0, 0, 1) >> shift);
}

int main(void)
{
	release = python_release_find(PY_MINOR_VERSION, FREE_THREADED);
	if (!release) {
		puts("no table");
		return 1;
	}
	check_threads();
	check_frames();
	check_code();
	check_strings();
	return differences != 0;
}
