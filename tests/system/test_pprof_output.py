"""What `go tool pprof` makes of the files that stackfuse writes."""
import gzip
import re
from collections import Counter

import pytest

from harness import ROOT, folded, needs_root, run, stackfuse
from recordings import TRUNCATED, Recording


def pprof(*arguments):
    result = run("go", "tool", "pprof", *arguments)
    assert not result.stderr
    return result.stdout


def traces(sample_type, *arguments, path="out.pb.gz"):
    """The weight of each stack, root first."""
    text = pprof("-traces", f"-sample_index={sample_type}", "-unit=ns", *arguments, path)
    stacks = Counter()
    for block in re.split(r"-{11}\+-+\n", text)[1:-1]:
        start = re.search(r"^ *(\d+)(?:ns)?   ", block, re.M)
        frames = tuple(line.strip() for line in reversed(block[start.end():].splitlines()))
        stacks[frames] += int(start[1])
    return +stacks


@pytest.fixture
def job():
    with Recording() as recording:
        recording.sample(("native", "main", "/src/main.c", 7), ("inlined", "outer", "/src/a.h", 20),
                         ("inlined", "inner", "/src/b.h", 30), "std::vector<int>::at", count=5)
        recording.sample(("native", "main", "/src/main.c", 9), ("python", "step", "/w/t.py", 3),
                         count=2, pid=20, tid=21, name="loader", rank="3")
        recording.sample(TRUNCATED, "read", ("kernel", "ksys_read"))
        launch = recording.launch(("native", "main", "/src/main.c", 9), ranges=["epoch"])
        recording.operation("gemm<128>", 700, launch)
        recording.operation("gemm<128>", 300, launch, stream=8)
        recording.operation("stray", 11)
        recording.add("losses", "ring_full", "samples", "samples met a full ring", 4)
    stackfuse("report", "-o", "out.pb.gz")


def test_every_metric_has_its_stacks(job):
    samples = {("main", "outer (inline)", "inner (inline)", "std::vector<int>::at"): 5,
               ("main", "step (t.py)"): 2, ("[truncated]", "read", "ksys_read"): 1}
    assert traces("samples") == samples
    assert traces("cpu") == {stack: count * 10**7 for stack, count in samples.items()}
    assert traces("gpu") == {("epoch", "main", "gemm<128>"): 1000,
                             ("[no launch stack]", "stray"): 11}
    assert sorted(traces("operations").values()) == [1, 2]


def test_mappings_lines_times_and_losses(job):
    raw = pprof("-raw", "out.pb.gz")
    assert re.search(r"Mappings\n1: \S+ /home/USERNAME/my work/app abcd \[FN\]", raw)
    assert re.search(r"inner /src/b.h:30 .*\n +outer /src/a.h:20 .*\n +main /src/main.c:7 ", raw)
    assert "PeriodType: cpu nanoseconds\nPeriod: 10000000\n" in raw
    assert "cpu/nanoseconds[dflt]" in raw and "Duration: 10s" in raw
    assert "Time: 2026-01-01 " in raw
    assert "Comment: 4 samples met a full ring." in raw
    stackfuse("report", "--metric", "gpu", "-o", "gpu.pprof")
    assert "Type: gpu" in pprof("-top", "gpu.pprof")


@pytest.mark.parametrize("tag", ["pid=20", "tid=21", "thread=loader", "rank=3"])
def test_labels_select_threads(job, tag):
    key, value = tag.split("=")
    assert traces("samples", f"-tagfocus={key}=^{value}$") == {("main", "step (t.py)"): 2}


def test_labels_select_streams(job):
    assert sum(traces("gpu", "-tagfocus=stream=^8$").values()) == 300


def test_filters_and_redaction_leave_nothing_behind(job):
    stackfuse("report", "--pid", "10", "--redact", "-o", "out.pb.gz")
    contents = gzip.open("out.pb.gz").read()
    assert b"ksys_read" in contents
    assert not re.search(rb"loader|t\.py|USERNAME|SECRET|alpha|/src", contents)


def test_an_empty_profile_opens_and_says_why():
    with Recording():
        pass
    stackfuse("report", "-o", "out.pb.gz")
    assert "No samples" in pprof("-comments", "out.pb.gz")


def test_imported_metrics_keep_exact_weights():
    with Recording(rate=0) as recording:
        stack = recording.stack(["main", "grow"])
        for metric, weight in ((("alloc_space", "bytes", 0), 4096), (("laps", "count", 2), 125)):
            recording.add("weighted_samples", None, 0, weight,
                          recording.add("metrics", None, *metric), 0, stack)
    stackfuse("report", "-o", "out.pb.gz")
    assert re.search(r"alloc_space/bytes\[dflt\] laps/1e-2 count\n +4096 +125: ",
                     pprof("-raw", "out.pb.gz"))


@needs_root
def test_a_real_recording_reads_as_its_folded_stacks():
    run("gcc", "-O2", "-g", "-o", "inlined", ROOT / "tests/workloads/inlined.c")
    stackfuse("record", "-o", "stackfuse.db", "-o", "out.pb.gz", "--", "./inlined", "200")
    expected = Counter()
    for stack, weight in folded().items():
        expected[tuple(re.sub(r"_\[k\]$", "", frame).replace("_[i]", " (inline)")
                       for frame in stack[1:])] += weight
    assert any("(inline)" in frame for stack in expected for frame in stack)
    assert traces("samples") == expected
    assert pprof("-top", "out.pb.gz").startswith("File: inlined\nBuild ID: ")
