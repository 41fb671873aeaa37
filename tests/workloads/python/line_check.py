"""Compares the profiler's reading of line tables with this interpreter's. Usage: line_check.py LIB

Prints how many instructions it compared.
"""
import argparse
import ast
import asyncio.base_events
import ctypes
import dis
import sys
import types


class Lines(ctypes.Structure):
    _fields_ = [("first_line", ctypes.c_uint32), ("list", ctypes.c_size_t * 3)]


def codes_in(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from codes_in(constant)


def true_lines(code):
    if sys.version_info < (3, 10):
        return dis.findlinestarts(code)
    return [(offset, line) for start, end, line in code.co_lines() if line and start < end
            for offset in (start, end - 2)]


library, compared = ctypes.CDLL(sys.argv[1]), 0
sources = [open(module.__file__).read() for module in (argparse, ast, asyncio.base_events)]
# Long steps in both directions, in lines and in bytecode.
sources.append("for x in y:" + "\n" * 70000 + " f(" + "x + 1," * 200 + ")\nz = 1")
for source in sources:
    for code in codes_in(compile(source, "source", "exec")):
        table = code.co_lnotab if sys.version_info < (3, 10) else code.co_linetable
        lines = ctypes.byref(Lines(code.co_firstlineno))
        library.python_lines_decode(lines, sys.version_info[1], table, ctypes.c_size_t(len(table)))
        for offset, line in true_lines(code):
            assert library.python_lines_find(lines, offset) == line, (code, offset, line)
            compared += 1
print(compared)
