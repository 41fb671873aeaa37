"""What the OpenCL layer adds to a launch, on PoCL.

Costs are CPU time, of the launching thread and of the whole process, which takes in the callbacks
on PoCL's threads and the layer's own thread. Runs with and without the layer alternate.
"""
import contextlib
import json
import sqlite3
import statistics
from collections.abc import Iterator

from .common import BUILD, WORKLOADS, Figure, Word, execute, stackfuse_record

LAYER = BUILD / "libstackfuse-opencl.so"
STEPS = WORKLOADS / "opencl/opencl-steps"
LAUNCHES, STRETCHES, ROUNDS = 10_000, 10, 7
WARM_UP = 20_000  # past the opening burst of launch stacks
GOAL_NS = 2000

Line = dict[str, int]


def take(*prefix: Word) -> list[Line]:
    output = execute(*prefix, STEPS, f"pace={WARM_UP}", *[f"pace={LAUNCHES}"] * STRETCHES).stdout
    return [json.loads(line) for line in output.splitlines()[1:]]


def cost_ns(lines: list[Line], clock: str) -> float:
    return statistics.median(line[clock] for line in lines) / LAUNCHES


def run() -> Iterator[Figure]:
    if not STEPS.exists():
        return
    # The timer is all but off, so that its interrupts are not put down to the layer.
    prefixes: dict[str, tuple[Word, ...]] = {
        "bare": ("env", "OPENCL_LAYERS="),
        "no collector": ("env", f"OPENCL_LAYERS={LAYER}"),
        "recording": stackfuse_record("-F", 1),
    }
    runs: dict[str, list[Line]] = {name: [] for name in prefixes}
    lost = 0
    for _ in range(ROUNDS):
        for name, prefix in prefixes.items():
            runs[name] += take(*prefix)
        with contextlib.closing(sqlite3.connect("stackfuse.db")) as recording:
            [(joined,)] = recording.execute("SELECT count(*) FROM operations WHERE launch")
        lost += WARM_UP + STRETCHES * LAUNCHES - joined

    bare = runs.pop("bare")
    for name, lines in runs.items():
        thread_ns, process_ns = (cost_ns(lines, clock) - cost_ns(bare, clock)
                                 for clock in ("thread_ns", "process_ns"))
        yield Figure(f"OpenCL layer, {name}", "adds at most 2 µs a launch",
                     f"{process_ns:+.0f} ns on PoCL's {cost_ns(bare, 'process_ns'):,.0f} ns; "
                     f"{thread_ns:+.0f} ns on the launching thread"
                     + (f"; {lost:,} operations lost" if name == "recording" else ""),
                     max(thread_ns, process_ns) <= GOAL_NS and not (lost and name == "recording"))
