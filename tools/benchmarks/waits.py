"""What `--wait` costs, on two threads that pass a byte back and forth through pipes on one CPU.

A switch's cost is the threads' CPU time, in which the hooks run, and takes in the wake-up that goes
with it. Rounds with and without the hooks alternate. Each round's fastest stretch counts, and the
figure is the median of the differences.
"""
import contextlib
import json
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .common import STACKFUSE, WORKLOADS, Figure, Word, execute, summary

RALLY, STRETCHES, ROUNDS = 10_000, 6, 15
GOAL_NS, GOAL_SHARE = 500, 0.05
FULL_SPEED_SECONDS = 10

Process = subprocess.Popen[str]


class Stretch(NamedTuple):
    life_ns: int
    cpu_ns: int


@contextlib.contextmanager
def started(*command: Word) -> Iterator[Process]:
    with subprocess.Popen([str(word) for word in command], text=True, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(process: Process, start: str) -> list[str]:
    assert process.stdout
    lines: list[str] = []
    while not (line := process.stdout.readline()).startswith(start):
        if not line:
            raise SystemExit(f"tools/bench: {process.args!r} failed:\n{''.join(lines)}")
        lines.append(line)
    return lines


@contextlib.contextmanager
def recording(target: Process, *options: Word) -> Iterator[Process]:
    with started(STACKFUSE, "record", "-o", "stackfuse.db", "-p", target.pid, *options) as recorder:
        read_until(recorder, "stackfuse: recording ")
        yield recorder
        recorder.send_signal(signal.SIGINT)
        recorder.communicate(timeout=60)


def rally(players: Process) -> Stretch:
    """The sums for both threads."""
    print(file=players.stdin, flush=True)
    lives = [[int(word) for word in line.split()[1:]] for line in read_until(players, "ready")]
    return Stretch(sum(end - start for start, end, _ in lives), sum(cpu for _, _, cpu in lives))


def switch_cost_ns(players: Process) -> float:
    return min(rally(players).cpu_ns for _ in range(STRETCHES)) / (2 * RALLY)


def measure_switches(players: Process, other: Process) -> Iterator[Figure]:
    # At this rate the timer is all but off, and next to no wait is drawn.
    targets = {"bare": None, "in the target": players, "outside the target": other}
    costs: dict[str, list[float]] = {name: [] for name in targets}
    for _ in range(ROUNDS):
        for name, target in targets.items():
            with recording(target, "-F", 1, "--wait") if target else contextlib.nullcontext():
                costs[name].append(switch_cost_ns(players))
    bare = costs.pop("bare")
    for name, hooked in costs.items():
        added_ns = statistics.median(after - before for before, after in zip(bare, hooked))
        yield Figure(f"A context switch that is not sampled, {name}", "adds at most 0.5 µs",
                     f"{added_ns:+.0f} ns on {statistics.median(bare):,.0f} ns",
                     added_ns <= GOAL_NS)


def family(pid: int) -> list[Path]:
    """The folders of a process's threads, and of its descendants'."""
    threads = list(Path(f"/proc/{pid}/task").iterdir())
    return threads + [thread for parent in threads
                      for child in (parent / "children").read_text().split()
                      for thread in family(int(child))]


def cpu_ns(process: Process) -> int:
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in family(process.pid))


def measure_full_speed(players: Process) -> Figure:
    stretches = []
    with recording(players, "--wait") as recorder:
        start, before_ns = time.monotonic(), cpu_ns(recorder)
        while (seconds := time.monotonic() - start) < FULL_SPEED_SECONDS:
            stretches.append(rally(players))
        share = (cpu_ns(recorder) - before_ns) / 1e9 / seconds
    # A frame without a name, as in another's short-lived BPF program, is no lost event.
    losses = {cause: count for cause, count in summary()["losses"].items()
              if not cause.startswith("name_")}
    waited_ns = json.loads(execute(STACKFUSE, "report", "--format", "summary", "--comm", "ping",
                                   "--comm", "pong").stdout)["waits"]["total_ns"]
    life_ns, used_ns = map(sum, zip(*stretches))
    return Figure("A pipe ping-pong at full speed",
                  "nothing lost; the collector under 5% of a core",
                  f"{2 * RALLY * len(stretches) / seconds:,.0f} switches a second; "
                  f"{losses or 'nothing'} lost; {share:.1%} of a core; CPU time and waits are "
                  f"{(used_ns + waited_ns) / life_ns:.1%} of the threads' lives",
                  not losses and share < GOAL_SHARE)


def count_scheduler_hooks(recorder: Process) -> int:
    """Of the recorder's BPF links, those to what runs at each switch or wake-up."""
    programs = {line.split()[1] for thread in family(recorder.pid)
                for path in (thread / "fdinfo").iterdir() for line in read_lines(path)
                if line.startswith("prog_id:")}
    return sum(json.loads(execute("bpftool", "-j", "prog", "show", "id", program).stdout)["name"]
               .startswith(("wait_on_", "wait_resume_")) for program in programs)


def read_lines(path: Path) -> list[str]:
    try:
        return path.read_text().splitlines()
    except FileNotFoundError:
        return []


def measure_hooks(target: Process) -> Figure:
    counts = []
    for options in (), ("--wait",):
        with recording(target, *options) as recorder:
            counts.append(count_scheduler_hooks(recorder))
    return Figure("Without `--wait`", "no scheduler hook is attached",
                  f"{counts[0]} hooks, against {counts[1]} with it", counts[0] == 0 < counts[1])


def run() -> Iterator[Figure]:
    with (started(WORKLOADS / "waits", "rallies", RALLY) as players,
          started(WORKLOADS / "waits", "pool", 0) as other):
        read_until(players, "ready")
        yield from measure_switches(players, other)
        yield measure_full_speed(players)
        yield measure_hooks(other)
