"""Checks of stackfuse against what CUDA and PyTorch measure. Each yields lines of findings."""
from __future__ import annotations

import select
import statistics
import subprocess
from pathlib import Path
from typing import Iterator

from replay_lib.document import TraceError
from replay_lib.kineto import read_trace

from .layout import MEASURE
from .runner import SHIM_VARIABLES, TIMEOUT_S, Failed, Output, Runner

# Events also time the gaps between operations, and torch.profiler times another run.
EVENTS_SHARE = 0.02
EVENTS_GAP_NS = 10000
TORCH_COUNT_SHARE = 0.02
TORCH_TIME_SHARE = 0.05


def fail_on(faults: dict[str, object]) -> None:
    if any(faults.values()):
        raise Failed("; ".join(text for text, holds in faults.items() if holds))


def compare(ours: float, theirs: float) -> str:
    change = f" ({ours / theirs - 1:+.1%})" if theirs else ""
    return f"{ours / 1e6:.3f} ms against {theirs / 1e6:.3f} ms{change}"


def traced_work(trace: Path) -> tuple[int, int]:
    """The operations and nanoseconds in a trace of torch.profiler's."""
    try:
        work = read_trace(str(trace))
    except TraceError as error:
        raise Failed(f"torch.profiler's trace: {error}") from error
    return len(work.operations), work.total_ns


def events(runner: Runner) -> Iterator[str]:
    """Each kind of launch has the time that CUDA's events give, under the right stack"""
    recording = runner.record("events", ["--", MEASURE, "sites"])
    faults: dict[str, object] = {}
    for site in recording.output.all("site"):
        ours, theirs = recording.weight(site["name"]), site["events_ns"]
        yield f"{site['name']}: {compare(ours, theirs)}"
        faults[f"{site['name']} differs"] = (
            abs(ours - theirs) > EVENTS_SHARE * theirs + EVENTS_GAP_NS * site["operations"])
    made = recording.output.one("total")["operations"]
    yield f"{recording.gpu['operations']} operations recorded, of {made}"
    fail_on({
        **faults,
        "the counts differ": recording.gpu["operations"] != made,
        "some work has no launch stack": recording.weight("[no launch stack]"),
        "some launch stacks are cut short": recording.weight("[truncated]"),
        "the NVTX range is misplaced":
            not recording.weight("marked_[n]") == recording.weight("marked_[n]", "site_range")
            == recording.weight("site_range"),
        "the forked child did not exit cleanly": recording.output.one("fork")["status"],
    })


def attach(runner: Runner) -> Iterator[str]:
    """A running program can be recorded, left and recorded again"""
    runner.require_bpf()
    with runner.started([MEASURE, "server"], SHIM_VARIABLES, stdin=subprocess.PIPE,
                        stdout=subprocess.PIPE) as server:
        assert server.stdin and server.stdout
        if not select.select([server.stdout], [], [], TIMEOUT_S)[0] or not server.stdout.readline():
            raise Failed("the program did not start with the shim loaded")
        for number in (1, 2):
            recording = runner.record(f"attach-{number}", ["-p", server.pid, "-d", "1"])
            yield f"recording {number}: {recording.gpu['operations']} operations in 1 s"
            fail_on({"no work is under its launch stack": not recording.weight("main", "spin_[g]")})
        server.stdin.close()
        try:
            fail_on({"the program failed afterwards": server.wait(30)})
        except subprocess.TimeoutExpired as error:
            raise Failed("the program hung afterwards") from error


def torch(runner: Runner) -> Iterator[str]:
    """A PyTorch model has the totals that torch.profiler gives"""
    trace = runner.folder / "torch.json"
    recording = runner.record("torch", ["--", *runner.model("plain")])
    runner.run(runner.model("profiled", trace)).checked()
    count, total_ns = traced_work(trace)
    ours = recording.gpu
    yield f"operations: {ours['operations']} against {count}"
    yield f"time: {compare(ours['total_ns'], total_ns)}"
    fail_on({
        "the counts differ": abs(ours["operations"] - count) > TORCH_COUNT_SHARE * count,
        "the times differ": abs(ours["total_ns"] - total_ns) > TORCH_TIME_SHARE * total_ns,
    })
    for frame in ("[no launch stack]", "[truncated]"):
        yield f"under {frame}: {recording.weight(frame) / ours['total_ns']:.1%} of the time"
    plain, recorded = (output.one("trained")["step_ns"] for output in
                       (runner.run(runner.model("plain")).checked(), recording.output))
    yield f"a step, recorded and not: {compare(recorded, plain)}"


def rival(runner: Runner) -> Iterator[str]:
    """A program that starts torch.profiler while it is recorded runs unharmed"""
    trace = runner.folder / "rival.json"
    recording = runner.record("rival", ["--", *runner.model("interrupted", trace)])
    yield f"stackfuse has {recording.gpu['operations']} operations"
    try:
        yield f"torch.profiler has {traced_work(trace)[0]} operations"
    except Failed as error:
        yield str(error)
        return
    fail_on({"torch.profiler took the work, and stackfuse did not say so":
             "another profiler" not in recording.output.errors.lower()})


def launch_cost_ns(output: Output) -> float:
    return float(statistics.median(line["cpu_ns"] / line["launches"]
                                   for line in output.checked().all("round")))


def overhead(runner: Runner) -> Iterator[str]:
    """The launching thread's CPU time for one launch"""
    command = [str(MEASURE), "launches", "1000" if runner.quick else "50000"]
    alone_ns = launch_cost_ns(runner.run(command))

    def describe(name: str, output: Output) -> str:
        cost_ns = launch_cost_ns(output)
        return f"{name}: {cost_ns:.0f} ns ({cost_ns - alone_ns:+.0f})"

    yield f"no shim: {alone_ns:.0f} ns"
    yield describe("shim, no collector", runner.run(command, TIMEOUT_S, **SHIM_VARIABLES))
    yield describe("CUPTI with a client that only counts", runner.observe(command, "transfers"))
    yield describe("recording", runner.record("overhead", ["--", *command]).output)
    yield describe("recording every stack",
                   runner.record("overhead", ["--gpu-stacks", "all", "--", *command]).output)
