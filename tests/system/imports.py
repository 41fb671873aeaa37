"""Small profiles in other tools' formats, written as those tools write them."""
import json
from pathlib import Path

from harness import folded

FOLDED = "main;parse;read_[k] 3\nmain;draw 4\n"

PERF = """\
app 70/71 [001] 100.000001:     250000 cpu-clock:ppp:
\tffffffff81000010 do_syscall_64+0x10 ([kernel.kallsyms])
\t          401000 parse+0x1f (/opt/app)
\t          402000 main+0x2 (/opt/app)

app 70/70 [000] 101.500000:     250000 cpu-clock:ppp:
\t          403000 Canvas::draw(int, char const*) const+0x4 (/opt/app)
\t          402000 main+0x2 (/opt/app)

"""


def stacks_of(contents, *options):
    """The stacks of a file with these contents, each as its folded text."""
    Path("input").write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return {";".join(stack): weight for stack, weight in folded("input", *options).items()}


def span(category, name, start, duration, tid=1, **arguments):
    return {"ph": "X", "cat": category, "name": name, "pid": 9, "tid": tid, "ts": start,
            "dur": duration, "args": arguments}


def launch(start, correlation, name="cudaLaunchKernel", tid=1):
    return span("cuda_runtime", name, start, 2, tid, correlation=correlation)


def kernel(name, start, duration, correlation):
    return span("kernel", name, start, duration, correlation=correlation, device=0, stream=7)


def trace(*events, **header):
    """An event a line, from the second."""
    name = {"ph": "M", "name": "process_name", "pid": 9, "tid": 0, "args": {"name": "py"}}
    lines = ",\n".join(json.dumps(event) for event in (*events, name))
    return '{"traceEvents": [\n' + lines + "\n], " + json.dumps({"schemaVersion": 1, **header})[1:]


TRACE = trace(kernel("void gemm<8>(float*)", 130, 50, 5), launch(120, 5),
              span("cpu_op", "aten::mm", 110, 20),
              span("python_function", "src/train.py(12): step", 100, 40))


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields):
    """A protocol buffer, from pairs of a field's number and its number or bytes."""
    return b"".join(varint(field << 3) + varint(value) if isinstance(value, int)
                    else varint(field << 3 | 2) + varint(len(value)) + value
                    for field, value in fields)


class Pprof:
    def __init__(self, *types):
        self.strings, self.fields, self.ids = [""], [], 0
        for name, unit in (text.split("/") for text in types):
            self.fields.append((1, message((1, self.text(name)), (2, self.text(unit)))))

    def text(self, text):
        if text not in self.strings:
            self.strings.append(text)
        return self.strings.index(text)

    def add(self, field, *fields):
        self.ids += 1
        self.fields.append((field, message((1, self.ids), *fields)))
        return self.ids

    def location(self, *names, mapping=0, address=0):
        """Each name is inlined into the next."""
        functions = [self.add(5, (2, self.text(name)), (4, self.text("a.c"))) for name in names]
        return self.add(4, (2, mapping), (3, address),
                        *((4, message((1, function), (2, 7))) for function in functions))

    def sample(self, locations, *values, **labels):
        pairs = [message((1, self.text(key)),
                         (3, value) if isinstance(value, int) else (2, self.text(value)))
                 for key, value in labels.items()]
        self.fields.append((2, message((1, b"".join(map(varint, locations))),
                                       *((2, value) for value in values),
                                       *((3, pair) for pair in pairs))))
        return self

    def __bytes__(self):
        return message(*self.fields, *((6, text.encode()) for text in self.strings))


def heap_profile():
    profile = Pprof("alloc_objects/count", "alloc_space/bytes")
    main, grow = profile.location("main"), profile.location("push", "_ZN4list4growEi")
    return profile.sample([grow, main], 2, 4096).sample([main], 1, 16)


PPROF = bytes(heap_profile())
