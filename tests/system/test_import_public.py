"""Real profiles: the test files of FlameGraph, inferno, speedscope and pprof, and perf's own."""
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from harness import (STACKFUSE, Stacks, folded, needs_root, public_file, run, stackfuse,
                     summary)


def public(name):
    return public_file(f"data/formats/{name}")


def plain(frame, marks):
    """Evens out how the tools spell one frame. docs/import.md says what stackfuse does."""
    name, mark = re.fullmatch(r"(.*?)(_\[[kji]\])?", frame).groups("")
    name = {"_ZL10java_startP6Thread": "java_start", " ": "[libc-2.15.so]",
            "_ZL12thread_entryP10JavaThreadP6Thread": "thread_entry"}.get(name, name)
    if re.search(r"^_Z|::|\$", name) and "/" not in name:
        name = "C++ or Rust"
    name = re.sub(r"(?<!\.)\(.*|[\"'\[\]]|^L(?=.*/)", "", name).replace(" ", "_")
    # The others take the vDSO for the kernel, and BPF programs for user code.
    return name + (mark if marks and not re.search("vdso|^bpf_prog", name) else "")


def evened(stacks, marks=True):
    result = Counter()
    for stack, weight in stacks.items():
        result[tuple(plain(frame, marks) for frame in stack)] += weight
    return result


@pytest.mark.parametrize("name", [
    "cycles-instructions-01", "dd-stacks-01", "funcab-cmd-01", "funcab-pid-01",
    "iperf-stacks-pidtid-01", "java-faults-01", "java-stacks-01", "java-stacks-02", "js-stacks-01",
    "mirageos-stacks-01", "numa-stacks-01", "rust-Yamakaky-dcpu", "vertx-stacks-01"])
def test_perf_script_agrees_with_flamegraph(name):
    text = public(f"perf-script/flamegraph/perf-{name}.txt").read_text()
    expected = public(f"perf-script/flamegraph/expected/perf-{name}-collapsed-all.txt").read_text()
    # FlameGraph loses a last sample that no blank line follows.
    Path("input").write_text(text[:text.rindex("\n\n")])
    assert evened(folded("input")) == evened(Stacks.parse(expected))
    assert not summary("input")["losses"]


@pytest.mark.parametrize("name, expected", [
    ("../flamegraph/example-perf-stacks.txt.gz", "example-perf-stacks-collapsed"),
    *((f"{name}.txt", f"{name}-collapsed") for name in (
        "cpp-stacks-std-function", "go-stacks", "java-inline", "single-event",
        "single-line-stacks")),
    ("sourcepawn-jitdump.txt", "sourcepawn-jitdump-collapsed-jit"),
    ("versioned-vmlinux.txt", "versioned-vmlinux-collapsed-kernel")])
def test_perf_script_agrees_with_inferno(name, expected):
    marks = not expected.endswith("collapsed")
    theirs = Stacks.parse(public(f"perf-script/inferno/expected/{expected}.txt").read_text())
    assert evened(folded(public(f"perf-script/inferno/{name}")), marks) == evened(theirs, marks)


def test_cpp_and_rust_names_are_spelled_as_in_recordings():
    def names(path):
        return {frame for stack in folded(public(f"perf-script/{path}")) for frame in stack}

    assert {"beta", "delta"} <= names("speedscope/simple.linux-perf.txt")
    assert {"StealTask::do_it", "GCTaskThread::run"} <= names("flamegraph/perf-vertx-stacks-01.txt")
    assert "std::function<int (int, int)>::operator()" in names(
        "inferno/cpp-stacks-std-function.txt")
    assert "<&'a mut T as core::ops::Deref>::deref" in names(
        "flamegraph/perf-rust-Yamakaky-dcpu.txt")
    assert all(name[:2] != "_R" for name in names("speedscope/rust-mangled.linux-perf.txt"))


def test_no_sample_of_speedscopes_perf_files_is_lost():
    paths = sorted(public("perf-script/speedscope").iterdir())
    assert len(paths) == 7
    for path in paths:
        periods = re.findall(r"\d\.\d{6}: +(\d*) ?\S+-clock", path.read_text())
        assert folded(path).total() == sum(int(period or 1) for period in periods), path
        assert not summary(path)["losses"]


@pytest.mark.parametrize("name, lines", [
    ("perf-script/inferno/empty-line.txt", ["6"]),
    ("perf-script/inferno/weird-stack-line.txt", ["5"]),
    ("folded/inferno/bad-lines/bad-lines.txt", ["3", "6"]),
    ("folded/inferno-diff/bad_before.txt", ["3"]),
    ("folded/speedscope/simple-with-invalids.txt", ["8"])])
def test_known_bad_lines_are_reported(name, lines):
    assert re.findall(r"txt:(\d+): skipped", stackfuse("report", public(name)).stdout) == lines


@pytest.mark.parametrize("name", ["", "-crlf", "-utf16-le", "-utf16-be", "-with-invalids"])
def test_speedscopes_spellings_read_alike(name):
    expected = Stacks.parse(public("folded/speedscope/expected/simple.stacks.txt").read_text())
    assert folded(public(f"folded/speedscope/simple{name}.txt")) == expected


def test_every_collapsed_file_keeps_its_stacks():
    paths = [*public("perf-script").glob("*/expected/*-all.txt"),
             *(next(public(f"folded/inferno/{folder}").iterdir()) for folder in (
                 "unsorted-input", "flamechart", "colors", "austin", "grey-frames"))]
    assert len(paths) == 19
    for path in paths:
        text = re.sub(r"^(#.*)?\n", "", path.read_text(), flags=re.MULTILINE)
        assert folded(path) == Stacks.parse(re.sub(r"; (?=[; ])", "", text)), path


def test_split_and_fractional_files():
    assert folded(*public("folded/inferno/multiple-inputs").iterdir()) == folded(
        *public("folded/inferno/unsorted-input").iterdir())
    folder = public("folded/inferno/fractional-samples")
    assert folded(folder / "zero-fractionals.txt") == folded(folder / "no-fractionals.txt")
    assert summary(folder / "with-space.txt")["imported_metrics"][0]["total"] == 334.618


@pytest.mark.parametrize("name, totals", [
    ("google/large.cpu", {"cpu": 240290000000, "samples": 24029}),
    ("google/sample.cpu", {"cpu": 1760000000, "samples": 176}),
    ("google/cppbench.cpu_no_samples_type", {"cpu": 7120000000}),
    ("speedscope/simple.prof", {"cpu": 1500000000, "samples": 150})])
def test_pprof_totals(name, totals):
    figures = summary(public(f"pprof/{name}"))
    assert {metric["name"]: metric["total"] for metric in figures["imported_metrics"]} == totals
    assert figures["metric"] == "cpu" and folded(public(f"pprof/{name}")).total() == totals["cpu"]


@pytest.mark.parametrize("name, expected", [
    ("google/sample.cpu", "google/expected-derived/sample"),
    ("speedscope/simple.prof", "speedscope/expected/simple")])
def test_pprof_stacks(name, expected):
    ours = stackfuse("report", public(f"pprof/{name}"), "--format", "folded").stdout
    assert Stacks.parse(ours.replace("_[i]", "")) == Stacks.parse(
        public(f"pprof/{expected}.cpu-ns.folded").read_text())


def test_legacy_pprof_files_are_unsupported():
    paths = list(public("pprof/google-legacy").glob("*.*"))
    assert len(paths) == 6
    for path in paths:
        assert "unsupported" in stackfuse("report", path, status=1).stderr


@needs_root
@pytest.mark.skipif(not shutil.which("perf"), reason="perf is not installed")
def test_what_perf_prints_here_is_read_with_any_fields():
    shutil.copy("/bin/sh", "pool 3 io")
    run("perf", "record", "-q", "-N", "-g", "-e", "cpu-clock", "-c", 1000000, "-o", "perf.data",
        "--", "./pool 3 io", "-c", "i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done")
    samples = len(run("perf", "script", "-i", "perf.data", "-G", "-F", "tid").stdout.splitlines())
    assert samples > 20
    for options, weight in (
            ("", 10**6), ("-G", 10**6), ("--header --ns -F +pid,+misc", 10**6),
            ("--show-task-events --show-mmap-events", 10**6), ("-F -time", 10**6),
            ("-F comm,tid,event,ip,sym", 1), ("-F comm,pid,tid,ip,sym,dso", 1), ("-F ip,sym", 1),
            ("-F tid,ip,sym", 1), ("-F comm,ip,sym", 1), ("-F period,ip,sym", 10**6),
            ("-F comm,period,event,ip,sym", 10**6)):
        command = f'perf script -i perf.data {options} | "$0" report - --format folded'
        result = run("sh", "-c", command, STACKFUSE)
        stacks = Stacks.parse(result.stdout)
        assert stacks.total() == samples * weight and "skipped" not in result.stderr, options
        assert stacks.weight("pool 3 io") > 0.9 * stacks.total() or (
            "ip" in options and "comm" not in options), options
