"""What the CUDA shim costs and how much it can carry, on the stand-in for the driver and CUPTI.

Costs are the launching thread's CPU time. The stand-in's own share is measured in the same run,
under a client that enables the same callbacks and records and then ignores them.
"""
import contextlib
import json
import os
import signal
import sqlite3
import statistics
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from .common import BUILD, STACKFUSE, WORKLOADS, Figure

SHIM = BUILD / "libstackfuse-cuda.so"
STANDIN = BUILD / "tests/standin"
NULL_CLIENT = STANDIN / "libnull-client.so"
STEPS = WORKLOADS / "gpu/gpu-steps"
TRAINING_RATE = 37_000  # launches a second, in the busiest of the recorded traces
ROUNDS = 7

Line = dict[str, int]


def environment(client: Path | None) -> dict[str, str]:
    return dict(os.environ, LD_LIBRARY_PATH=str(STANDIN), STANDIN_MODES="overlap",
                CUDA_INJECTION64_PATH=str(client or ""), NVTX_INJECTION64_PATH="")


def take(steps: str, client: Path | None, *recorder: str | Path) -> list[Line]:
    """Returns what the steps print."""
    output = subprocess.run([*recorder, STEPS, *steps.split()], env=environment(client), text=True,
                            check=True, capture_output=True, timeout=300).stdout
    return [json.loads(line) for line in output.splitlines()]


def record(steps: str, database: Path, *options: str) -> list[Line]:
    """The timer is all but off, so that its interrupts are not put down to the shim."""
    return take(steps, SHIM, STACKFUSE, "record", "-F", "1", "-o", database, *options, "--")


def idle_cost() -> Figure:
    count = 1_000_000
    runs = [[take(f"pace={count} counts", client) for client in (None, SHIM)]
            for _ in range(ROUNDS)]
    bare, loaded = ([run[side][0]["busy_ns"] / count for run in runs] for side in (0, 1))
    touched = any(counts["cupti_touched"] or counts["enabled_callbacks"] for _, (_, counts) in runs)
    extra, noise = statistics.median(loaded) - statistics.median(bare), statistics.stdev(bare)
    return Figure("Shim loaded, no collector", "no CUPTI callback; no measurable cost",
                  f"CUPTI {'called' if touched else 'never called'}; {extra:+.1f} ns a launch "
                  f"(standard deviation without it: {noise:.1f} ns)",
                  not touched and extra <= 2 * noise)


def costs_ns(rate: int, warm_up: int, database: Path, *options: str) -> tuple[float, float]:
    """The median cost of a launch over many stretches of 100 ms: the stand-in's own, and ours."""
    count = rate // 10
    steps = f"rate={rate} pace={warm_up} {f'pace={count} ' * 10} sync"
    own: list[Line] = []
    ours: list[Line] = []
    for _ in range(ROUNDS):
        own += take(steps, NULL_CLIENT)[1:]
        ours += record(steps, database, *options)[1:]
    own_ns, total_ns = (statistics.median(line["busy_ns"] for line in lines) / count
                        for lines in (own, ours))
    return own_ns, total_ns - own_ns


def unsampled_cost(database: Path) -> Figure:
    own_ns, extra_ns = costs_ns(200_000, 20_000, database, "--gpu-stacks", "4")
    return Figure("A launch whose stack is not taken", "at most 150 ns above the stand-in's own",
                  f"{extra_ns:.0f} ns above {own_ns:.0f} ns", extra_ns <= 150)


def share_of_thread(database: Path) -> Figure:
    """After the opening burst, which the first second uses up."""
    share = costs_ns(TRAINING_RATE, TRAINING_RATE, database)[1] * TRAINING_RATE / 1e9
    return Figure("Recording 37,000 launches a second", "at most 2% of the launching thread",
                  f"{share:.2%}", share <= 0.02)


def sustained_rate(database: Path) -> Figure:
    pace, truth = record("rate=250000 pace=2500000 sync counts", database)
    with contextlib.closing(sqlite3.connect(database)) as recording:
        [(joined,)] = recording.execute("SELECT count(*) FROM operations WHERE launch")
        losses = "".join(f"; {name} {count:,}" for name, count in recording.execute(
            "SELECT name, count FROM losses WHERE kind = 'gpu'"))
    rate = truth["produced_operations"] / pace["elapsed_ns"] * 1e9
    lost = truth["produced_operations"] - joined
    return Figure("Sustained rate with nothing lost", "200,000 operations a second",
                  f"{rate:,.0f} a second for 10 s, {lost:,} operations lost{losses}",
                  rate >= 200_000 and not lost and not losses)


def gpu_stacks(steps: str, database: Path, *options: str) -> Counter[str]:
    record(steps, database, *options)
    report = subprocess.run([STACKFUSE, "report", "--metric", "gpu", "--format", "folded",
                             database], text=True, check=True, capture_output=True).stdout
    return Counter({stack: int(weight) for stack, _, weight
                    in (line.rpartition(" ") for line in report.splitlines())})


def misplaced_share(name: str, step: str, database: Path) -> Figure:
    steps = f"rate={TRAINING_RATE} {step}={10 * TRAINING_RATE} sync"
    exact, sampled = gpu_stacks(steps, database, "--gpu-stacks", "all"), gpu_stacks(steps, database)
    share = (exact - sampled).total() / exact.total()
    return Figure(name, "at most 2% of GPU time under another stack", f"{share:.2%}", share <= 0.02)


def memory(database: Path) -> Figure:
    """The collector is stopped, which the shim cannot tell: the recording would take gigabytes."""
    command: list[str | Path] = [STACKFUSE, "record", "-F", "1", "-o", database, "--", STEPS,
                                 "init", "memory", "sleep=200", *["pace=500000", "memory"] * 100]
    sizes = []
    with subprocess.Popen(command, env=environment(SHIM), stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL, text=True) as recorder:
        assert recorder.stdout
        recorder.stdout.readline()
        recorder.send_signal(signal.SIGSTOP)
        try:
            for _ in range(100):
                recorder.stdout.readline()
                sizes.append(json.loads(recorder.stdout.readline())["shim_bytes"] / 1e6)
        finally:
            recorder.send_signal(signal.SIGCONT)
    early, late = statistics.median(sizes[:20]), statistics.median(sizes[-20:])
    return Figure("Shim's memory over 50 million launches, collector stopped",
                  "at most 16 MB, flat",
                  f"at most {max(sizes):.1f} MB; {early:.1f} MB over the first fifth, "
                  f"{late:.1f} MB over the last", max(sizes) <= 16 and late <= early + 1)


def run() -> Iterator[Figure]:
    if not STEPS.exists():
        return
    with tempfile.TemporaryDirectory() as folder:
        database = Path(folder, "gpu.db")
        yield idle_cost()
        yield unsampled_cost(database)
        yield share_of_thread(database)
        yield sustained_rate(database)
        yield misplaced_share("Sampled against all stacks", "sites", database)
        yield misplaced_share("The same, with one grid for every size", "hidden_sites", database)
        yield memory(database)
