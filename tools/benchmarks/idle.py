"""The idle analysis of a made-up training job of a million operations, each of which ends a gap.

Eight ranks launch from a main thread and an autograd thread, and one launch in 50 has its stack.
The figure is the CPU time of a text report on gpu-idle, less that of folded CPU stacks, which load
the same file and need no analysis.
"""
import os
import random
import statistics
from collections.abc import Iterator
from typing import Any

from .common import STACKFUSE, Figure, execute, summary
from .viewer import helper

OPERATIONS, RANKS, STACKS, KERNELS, RATE, ROUNDS = 1_000_000, 8, 2000, 200, 499, 5
STEP = 2000  # operations, of which the second half is the backward pass
GOAL_S = 1

Row = tuple[int | float, ...]


def add_rank(job: Any, rank: int, draw: random.Random) -> dict[str, list[Row]]:
    who = {"pid": 100 + rank, "rank": str(rank)}
    threads = job.thread(**who), job.thread(tid=200 + rank, name="pt_autograd_0", **who)
    device = job.intern("devices", f"GPU-{rank}", "Card")
    kernels = [job.frame(("device", f"kernel_{number}" if number else "ncclKernel_AllReduce"))
               for number in range(KERNELS)]
    shapes = random.Random(2)
    stacks = [job.stack(["main", *(f"level{depth}_{shapes.randrange(3)}" for depth in range(30))])
              for _ in range(STACKS)]
    backward = job.stack(["main", "torch::autograd::Engine::execute"])
    rows: dict[str, list[Row]] = {"launches": [], "operations": [], "samples": []}
    now_ns = sampled_ns = job.boot
    for number in range(OPERATIONS // RANKS):
        thread, kernel = threads[number % STEP >= STEP // 2], draw.randrange(KERNELS)
        stack = draw.choice(stacks) if draw.random() < 0.02 else 0
        now_ns += draw.randrange(1000, 40_000)
        launch = number * RANKS + rank + 1
        rows["launches"].append((launch, now_ns, 3000 if stack else 0, thread, number, kernel + 1,
                                 stack, 0, 0.02))
        rows["operations"].append((launch, now_ns + 6000, 20_000, 0, kernels[kernel], thread,
                                   launch, device, 7, 0, 0, 0))
        now_ns += 26_000
        while sampled_ns < now_ns:
            rows["samples"].append((sampled_ns, thread, draw.choice(stacks), 0))
            if thread != threads[0]:
                rows["samples"].append((sampled_ns, threads[0], backward, 0))
            sampled_ns += 10**9 // RATE
    return rows


def make_recording() -> None:
    draw = random.Random(1)
    with helper("recordings").Recording(rate=RATE) as job:
        ranks = [add_rank(job, rank, draw) for rank in range(RANKS)]
        for table in ranks[0]:
            rows = sorted(row for rank in ranks for row in rank[table])
            marks = ",".join(["NULL"] * (table == "samples") + ["?"] * len(rows[0]))
            job.database.executemany(f"INSERT INTO {table} VALUES({marks})", rows)


def report_s(*options: str) -> float:
    before = os.times()
    execute(STACKFUSE, "report", *options, "-o", "out")
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4])


def run() -> Iterator[Figure]:
    make_recording()
    idle = summary()["idle"]
    assert idle["busy_ns"] == OPERATIONS * 20_000 and idle["samples"]
    rounds = [(report_s("--metric", "gpu-idle", "--format", "text"),
               report_s("--metric", "cpu", "--format", "folded"))
              for _ in range(ROUNDS)]
    whole_s = statistics.median(whole for whole, _ in rounds)
    analysis_s = statistics.median(whole - loading for whole, loading in rounds)
    yield Figure("Idle analysis of a million operations", f"at most {GOAL_S} s",
                 f"{analysis_s:.2f} s of CPU time with its verdict and tables; "
                 f"{whole_s:.2f} s with loading the file", analysis_s <= GOAL_S)
