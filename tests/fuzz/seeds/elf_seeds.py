"""Seeds for unwind.c and go_table.c, from the two programs beside this file."""
import struct
import subprocess
import tempfile
from pathlib import Path

FILE, OTHER_FILE, LOST_FILE, ANONYMOUS, STACK, SECOND_STACK = (n << 13 for n in range(1, 7))
SHRUNK, CUT, NO_GOROUTINE, SWITCHED = 2, 4, 16, 32
BASE = 0x10000


def link(source, *options):
    """Returns the file, and its labels' offsets in it."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "seed")
        subprocess.run(["clang", "--target=x86_64-linux-gnu", "-nostdlib", "-no-pie",
                        "-fuse-ld=lld", "-Wno-unused-command-line-argument",
                        f"-Wl,-n,-z,norelro,--no-dynamic-linker,--image-base={BASE}",
                        "-Wl,--build-id=0x0123456789abcdef", *options, "-o", path,
                        Path(__file__).with_name(source)], check=True)
        symbols = map(str.split, subprocess.check_output(["nm", path], text=True).splitlines())
        labels = {name: int(address, 16) - BASE for address, _, name in symbols}
        subprocess.run(["strip", "--keep-section=.debug_frame", "-R", ".comment", path], check=True)
        return path.read_bytes(), labels


def state(pc, stack, fp=0, flags=0, repeats=0, second=(), minor=12, cs=0x33):
    """A `struct state` of unwind.c."""
    registers = [0] * 21
    registers[4], registers[16], registers[17], registers[19] = fp, pc, cs, STACK
    words = [*registers, *stack, *[0] * (64 - len(stack)), *second, *[0] * (64 - len(second))]
    return struct.pack(f"<HH4B6H{len(words)}H", flags, STACK + 8 * len(stack), 0, 0, 0, repeats,
                       minor - 9, 3, STACK + 20, 0, STACK + 70, 0, *words)


def states(labels):
    at = {name[3:]: FILE + offset for name, offset in labels.items() if name.startswith("in_")}
    outer = [0, at["framed"], 0, at["start"]] + [0] * 10
    yield state(at["leaf"], [0, at["endless"], STACK + 64, at["bare"], 0, 0, 0, at["computed"],
                             *outer], fp=STACK + 80)
    yield state(at["leaf"], [0, at["signal"], *[0] * 15, STACK + 88, 0, 0, 0, 0, STACK + 32,
                             at["computed"], 0, 0, *outer], fp=STACK + 224, minor=11)
    yield state(ANONYMOUS + 9, [STACK + 16, ANONYMOUS + 20, 0, at["computed"] - FILE + OTHER_FILE,
                                *outer], fp=STACK, minor=10)
    yield state(at["leaf"], [0, at["bare"], SECOND_STACK + 80, at["framed"], 0, LOST_FILE + 9],
                fp=STACK + 16, flags=SWITCHED | NO_GOROUTINE,
                second=[0] * 8 + [at["bare"], 0, 0, at["start"]])
    yield state(at["leaf"], [0], flags=SHRUNK)
    yield state(at["framed"], [0] * 64, fp=STACK + 504, flags=CUT)


def seeds():
    for options in [["-Wl,--eh-frame-hdr"], ["-DJIT", "-Wl,--no-eh-frame-hdr,-E"],
                    ["-DDEBUG_FRAME"], ["-DNO_CFI"], ["-DNO_CFI", "-DGO"]]:
        program, labels = link("program.S", *options)
        for contents in states(labels):
            yield "unwind", contents + program
    yield "unwind", state(ANONYMOUS, [STACK + 16, ANONYMOUS + 9] * 32, STACK, CUT, 255) + program
    yield "unwind", state(ANONYMOUS, [0], cs=0x23) + program
    for options in [["-DGO_1_18"], [], ["-Wl,-pie"]]:
        yield "go_table", link("go_program.S", *options)[0]
