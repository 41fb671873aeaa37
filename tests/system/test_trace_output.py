"""The timeline for Perfetto, as timeline.py imports it."""
import json
import random
from collections import Counter
from pathlib import Path

import pytest

from harness import folded, needs_root, public_file, stackfuse, summary
from programs import CHAIN
from recordings import EPOCH, SECOND, Recording, alter
from timeline import Timeline

MS = 10**6


def timeline(*arguments, path="out.json"):
    messages = stackfuse("report", *arguments, "-o", path).stderr
    result = Timeline(path)
    result.messages = messages
    return result


def operation(recording, name, start_ns, duration_ns, launch=0, **rest):
    recording.operation(name, duration_ns, launch, **rest)
    recording.database.execute("UPDATE operations SET start_ns = ? WHERE id = "
                               "(SELECT max(id) FROM operations)", [recording.boot + start_ns])


def test_the_checker_refuses_slices_that_partly_overlap():
    where = {"pid": 1, "tid": 1}
    names = [{"ph": "M", "name": f"{kind}_name", "args": {"name": "x"}, **where}
             for kind in ("process", "thread")]
    slices = [{"ph": "X", "name": "x", "cat": "", "ts": ts, "dur": 2, **where} for ts in (0, 1)]
    Path("bad.json").write_text(json.dumps({"baseTimeNanoseconds": 0,
                                            "traceEvents": names + slices}))
    with pytest.raises(AssertionError, match="overlaps"):
        Timeline("bad.json")


def test_samples_make_a_flame_chart_with_gaps_where_the_thread_slept():
    with Recording() as recording:
        for at, leaf in (1, "a"), (1.0105, "a"), (1.02, "b"), (3, "b"):
            recording.sample(("native", "main", "m.c", int(at * 1000)), leaf, at=at + 1e-7)
    trace = timeline(path="out.json.gz")
    assert trace.origin == EPOCH
    assert [(piece.stack, piece.start / MS, piece.end / MS) for piece in trace.slices] == [
        (("main",), 1000, 1030), (("main", "a"), 1000, 1020), (("main", "b"), 1020, 1030),
        (("main",), 3000, 3010), (("main", "b"), 3000, 3010)]
    assert trace.processes[10] == trace.tracks[10] == "app"


def test_work_that_overlaps_on_one_stream_is_all_kept_with_its_arrows():
    draw = random.Random(1)
    expected = Counter()
    with Recording() as recording:
        for i in range(3000):
            if i % 3 == 0:
                launch = recording.launch("main", f"call{i}", at=1 + draw.randrange(300) * 1e-6)
                call = f"call{i}"
            start = 2 * SECOND + draw.randrange(20_000)
            length, stream = draw.choice([0, 1, 2, 50, 900, 3000]), draw.randrange(2)
            operation(recording, f"k{i}", start, length, launch, stream=stream)
            expected[call, f"k{i}", start, start + length, f"stream {stream}"] += 1
    trace = timeline()
    assert len(trace.of("kernel")) == 3000
    assert all(len(piece.stack) == 1 for piece in trace.slices)
    assert Counter((call.name, work.name, work.start, work.end, work.track.split(",")[0])
                   for call, work in trace.arrows) == expected


def test_work_in_sequence_has_one_track_for_each_stream():
    with Recording() as recording:
        launch = recording.launch(("python", "step", "/w/t.py", 4), "add", "cudaMemcpy",
                                  ranges=["epoch", "batch"])
        for i in range(40):
            operation(recording, "copy", 2 * SECOND + i // 4 * 100, 100, launch, stream=i % 2,
                      device=i // 2 % 2, size=64)
    trace = timeline()
    assert Counter((piece.process, piece.track) for piece in trace.of("gpu_memcpy")) == {
        (f"Card GPU-{device} for app 10", f"stream {stream}"): 10
        for device in (0, 1) for stream in (0, 1)}
    [call] = trace.of("cuda_runtime")
    assert (call.name, call.args["from"], call.args["range"]) == ("cudaMemcpy", "step (t.py:4)",
                                                                  "batch")


def test_work_is_kept_when_clocks_disagree_or_the_launch_is_unknown():
    with Recording() as recording:
        launch = recording.launch("main", at=1)
        operation(recording, "straddles", SECOND - 500, 1000, launch)
        operation(recording, "early", -SECOND, 10, launch)
        operation(recording, "stray", 2 * SECOND, 10)
    trace = timeline()
    assert [piece.name for piece in trace.of("kernel")] == ["early", "straddles", "stray"]
    assert [work.name for _, work in trace.arrows] == ["straddles"]
    assert "no arrow for 1 operation" in trace.messages


def test_equal_ids_on_two_hosts_stay_apart():
    for host in "alpha", "beta":
        with Recording(f"{host}.db", host=host) as recording:
            recording.sample(f"on_{host}", rank=host[0])
    trace = timeline("alpha.db", "beta.db")
    assert {(piece.name, piece.process) for piece in trace.slices} == {
        ("on_alpha", "app (rank a, alpha)"), ("on_beta", "app (rank b, beta)")}


def test_hostile_names_stay_text():
    name = '"},\\ </script>\x1b[2J\0é'
    with Recording() as recording:
        recording.sample(name, comm=name, name="né".encode()[:2])
        recording.operation(name, 5, recording.launch(name, ranges=[name]))
    trace = timeline()
    assert {piece.name for piece in trace.slices} == {'"},\\ </script>?[2J?é'}
    assert "n?" in trace.tracks.values()


def test_a_deep_stack_keeps_both_ends():
    with Recording() as recording:
        recording.sample(*(f"f{i}" for i in range(2000)))
    trace = timeline()
    stack = trace.slices[-1].stack
    assert (stack[0], stack[-1]) == ("f0", "f1999") and "[frames left out]" in stack
    assert "lack their middles" in trace.messages


def test_a_trace_too_large_to_open_loses_its_narrowest_frames_and_says_so():
    with Recording(seconds=100) as recording:
        for i in range(4000):
            recording.sample("main", "ab"[i % 2] * 60_000, at=i / 100)
    trace = timeline()
    assert [piece.name for piece in trace.slices] == ["main"]
    assert any("count only in their callers" in note for note in trace.notes)
    assert len(timeline("--to", "0.095s").slices) == 11


def test_very_many_kernels_are_all_kept_at_the_cost_of_their_arrows():
    with Recording() as recording:
        recording.operation("k" * 2000, 25_000, recording.launch("main"))
    alter("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 300000) "
          "INSERT INTO operations SELECT NULL, start_ns + i * 10000, duration_ns, kind, frame, "
          "thread, launch, device, stream, 0, 0, 0 FROM n, operations WHERE id = 1")
    messages = stackfuse("report", "-o", "all.json").stderr
    assert "no launches or arrows" in messages and "are cut at" in messages
    contents = Path("all.json").read_bytes()
    Path("all.json").unlink()
    assert contents.count(b'"cat":"kernel"') == 300_001 and len(contents) < 150 * 10**6
    assert len(timeline("--to", "1.001s").arrows) == 100


def test_filters_leave_nothing_behind():
    with Recording() as recording:
        recording.operation("kept", 5, recording.launch("main"))
        recording.sample("HIDDEN", pid=20, comm="HIDDEN")
        recording.operation("HIDDEN", 5, recording.launch("HIDDEN", pid=20), pid=20)
    assert len(timeline("--pid", 10).arrows) == 1
    assert "HIDDEN" not in Path("out.json").read_text()


@pytest.mark.parametrize("timed", [True, False])
def test_imported_samples_need_times(timed):
    with Recording(rate=0) as recording:
        metric = recording.add("metrics", None, "cycles", "count", 0)
        for i in range(5):
            recording.add("weighted_samples", None, timed * (recording.boot + i * 2 * MS), 99,
                          metric, recording.thread(), recording.stack(["main"]))
    if timed:
        assert [(piece.start, piece.end) for piece in timeline().slices] == [(0, 10 * MS)]
    else:
        assert "needs times" in stackfuse("report", "-o", "out.json", status=1).stderr
        assert not Path("out.json").exists()


@pytest.mark.parametrize("name", ["a100-graphs-nccl-5streams", "amd-vllm-hipgraphs-python"])
def test_real_device_work_is_all_kept(name):
    path = public_file(f"data/gpu-traces/{name}.json.gz")
    work = timeline(path).of("kernel", "gpu_memcpy", "gpu_memset")
    expected = summary(path)["gpu"]
    assert len(work) == expected["operations"]
    assert sum(piece.end - piece.start for piece in work) == expected["total_ns"]


@needs_root
def test_a_real_recording_shows_every_stack():
    stackfuse("record", "-o", "stackfuse.db", "-o", "out.json", "--", "sh", "-c",
              f"exec {CHAIN} 200")
    trace = Timeline("out.json")
    shown = {piece.stack for piece in trace.slices}
    assert {tuple(frame.split("_[")[0] for frame in stack[1:]) for stack in folded()} <= shown
    assert {piece.process for piece in trace.slices} == {"chain"}
