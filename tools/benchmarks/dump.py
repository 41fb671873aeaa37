"""How long `stackfuse dump` takes for 1,000 threads."""
import contextlib
import os
import re
import resource
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from .common import ROOT, STACKFUSE, WORKLOADS, Figure, Word, execute
from .python import conda_program

THREADS = 1000
ROUNDS = 5
GOAL_SECONDS = 0.5


@contextlib.contextmanager
def hanging(*command: Word) -> Iterator[int]:
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout and process.stdout.readline() == b"ready\n"
            time.sleep(0.5)
            yield process.pid
        finally:
            process.kill()


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(*command: Word) -> tuple[float, float, str]:
    """The median wall time and CPU time, and the last output."""
    walls, cpus = [], []
    for _ in range(ROUNDS):
        start, used = time.monotonic(), children_cpu_seconds()
        output = execute(*command).stdout
        walls.append(time.monotonic() - start)
        cpus.append(children_cpu_seconds() - used)
    return statistics.median(walls), statistics.median(cpus), output


def figure(name: str, pid: int, peer_name: str, *peer: Word) -> Figure:
    wall, cpu, output = measure(STACKFUSE, "dump", pid)
    if not output.startswith(f"{THREADS:,} threads") or re.search(r"\[truncated]|\(no stack",
                                                                  output):
        raise SystemExit(f"tools/bench: the dump is not whole:\n{output}")
    peer_wall, peer_cpu, _ = measure(*peer)
    return Figure(f"`dump` of {THREADS:,} {name} threads", f"{GOAL_SECONDS} s",
                  f"{wall:.2f} s ({cpu:.2f} s of CPU); {peer_name}, which stops them, "
                  f"{peer_wall:.2f} s ({peer_cpu:.2f} s)", wall <= GOAL_SECONDS)


def run() -> Iterator[Figure]:
    os.environ.pop("DEBUGINFOD_URLS", None)
    with hanging(WORKLOADS / "hangs", "crowd", THREADS) as pid:
        yield figure("native", pid, "eu-stack", conda_program("elfutils", "elfutils", "eu-stack"),
                     "-p", pid)
    library = Path("libhangs.so").resolve()
    execute("gcc", "-D_GNU_SOURCE", "-O2", "-shared", "-fPIC", ROOT / "tests/workloads/hangs.c",
            "-o", library)
    with hanging("/usr/bin/python3", ROOT / "tests/workloads/python/hangs.py", library, "crowd",
                 THREADS) as pid:
        yield figure("Python", pid, "`py-spy dump --native`",
                     conda_program("py-spy", "py-spy", "py-spy"), "dump", "--native", "-p", pid)
