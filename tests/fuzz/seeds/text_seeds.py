"""Seeds for perf maps and for what Python's code objects hold."""
import struct

PERF_MAPS = [
    "a1000 10 JS:*leaf /a b/c.js:2:14\n0x1008\t0x200\tJS:o+'get size node:fs:10:3\r\n2000 1 ha"
    "\falf\n1000 ffffffff LazyCompile:~ file:///m.mjs:7\n3000 8000 Eval:g [eval]:3:1\n",
    "s1000 10 left behind\n\fa\n2000 10 long[] a.B$C.d(int, a.E)\n\fr2000 20 StubRoutines (1)\n"
    "\ft\nfffffffffffffff0 20 wraps\n",
    "a1000 10 long\fh\n2000 10 next\n3000 10 \fh\fh\n4000 10 last\n",
    "a1000 10 a\n\fc\n2000 10 b\n\fa\n3000 0 empty\n10000000000000000 1 huge\n",
]

CODE_BYTES = [
    # Pairs of steps, as in 3.9 and 3.10.
    bytes([0, 1, 4, 1, 254, 0, 2, 128, 0, 127, 6, 255]),
    # From 3.11: a short entry, one on the next line, one with no columns, a long one, and no line.
    bytes([0x80, 0x11, 0xd9, 4, 9, 0xe8, 0x43, 1, 0xf7, 4, 0, 1, 5, 0xf8]),
    "a\xe9\u8ba1\udcc3\ud800".encode("utf-16-le", "surrogatepass"),
    "a\U0001f40d".encode("utf-32-le"),
]


def seeds():
    for text in PERF_MAPS:
        yield "perf_map", text.encode()
    for contents in CODE_BYTES:
        yield "python_lines", struct.pack("<I", 7) + contents
