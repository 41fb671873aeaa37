"""Known waits in every format, through the filters, and in a comparison."""
import json
import random
import re
from pathlib import Path

import pytest

from harness import folded, run, stackfuse, summary
from programs import query
from recordings import SECOND, Recording, alter
from timeline import Timeline
from waited import Waited, record_pool

WAITS = {("app", "main", "take", "futex_wait_[k]", "[blocked]"): 4 * SECOND,
         ("app", "main", "take", "futex_wait_[k]", "[runnable]"): SECOND,
         ("app", "main", "step", "[throttled]"): 2 * SECOND,
         ("app", "load", "read", "folio_wait_[k]", "io_schedule_[k]", "[uninterruptible]"):
         6 * SECOND,
         ("app", "rest", "futex_wait_[k]", "[blocked]"): 10 * SECOND}
WALL = {**WAITS, ("app", "main", "step"): 3 * SECOND, ("app", "load", "decode"): 4 * SECOND}


@pytest.fixture(autouse=True)
def pool(in_empty_folder):
    record_pool()


def text(*arguments):
    return stackfuse("report", *arguments).stdout


def test_folded_has_both_metrics_and_cpu_stays_the_default():
    assert folded("--metric", "wait") == WAITS
    assert folded("--metric", "wall") == WALL
    assert folded().weight() == 700
    for tid in 10, 11, 12:
        assert folded("--metric", "wall", "--tid", tid).weight() == 10 * SECOND


def test_text_gives_states_places_and_wakers():
    assert "--metric wait shows where threads waited" in text()
    report = text("--metric", "wait")
    assert ("23.0 s off the CPU: 14.0 s blocked, 6.00 s uninterruptible, 1.00 s runnable, "
            "2.00 s throttled") in report
    places = report.split("Where threads waited\n")[1].split("\n\n")[0]
    assert [" ".join(line.split()) for line in places.splitlines()] == [
        "43.5% 10.0 s blocked rest > futex_wait",
        "26.1% 6.00 s uninterruptible read > folio_wait",
        "17.4% 4.00 s blocked take > futex_wait, woken by loader (100.0%)",
        "8.7% 2.00 s throttled step",
        "4.3% 1.00 s runnable take"]
    assert re.search(r"33\.3% +10\.0 s +blocked +rest", text("--metric", "wall"))


def test_a_place_is_the_programs_own_function_in_go_rust_and_java():
    stacks = {
        "main.load": ["main.main", "main.load", "os.(*File).Read", "internal/poll.(*FD).Read",
                      "syscall.read", "runtime/internal/syscall.Syscall6"],
        "shop::take": ["shop::main", "shop::take", "<std::fs::File as std::io::Read>::read"],
        "Shop.pay": [*(("jit", name) for name in ("java.lang.Thread.run", "Shop.pay", "Interpreter",
                                                  "jdk.internal.misc.Unsafe.park")), "Unsafe_Park"]}
    with Waited("languages.db") as recording:
        for tid, stack in enumerate(stacks.values(), 10):
            recording.wait(*stack, at=0, seconds=20 - tid, tid=tid)
    assert re.findall(r"blocked {2,}(.*)", text("languages.db", "--metric", "wait")) == list(stacks)


def test_summary_gives_the_time_in_each_state():
    figures = summary("--metric", "wall")
    assert figures["waits"] == {
        "count": 5, "total_ns": 23 * SECOND, "whole_stacks_ns": 23 * SECOND, "estimated_ns": 0,
        "blocked_ns": 14 * SECOND, "uninterruptible_ns": 6 * SECOND, "runnable_ns": SECOND,
        "throttled_ns": 2 * SECOND, "stopped_ns": 0}
    assert {each["name"]: each["total"] for each in figures["functions"]}["step"] == 5 * SECOND


@pytest.mark.parametrize("metric, share", [("wait", "8.7"), ("wall", "16.7")])
def test_svg_is_weighted_by_time(metric, share):
    picture = text("--metric", metric, "--format", "svg")
    [title] = re.findall(r"<title>(step\b[^<]*)", picture)
    assert round(float(re.search(r"([\d.]+)%", title)[1]), 1) == float(share)


@pytest.mark.parametrize("metric, stacks", [("wait", WAITS), ("wall", WALL)])
def test_pprof_defaults_to_the_metric_chosen(metric, stacks):
    stackfuse("report", "--metric", metric, "-o", "out.pb.gz")
    listed = run("go", "tool", "pprof", "-top", "-unit=s", "out.pb.gz").stdout
    assert f"Type: {metric}" in listed and f"of {sum(stacks.values()) // SECOND}s total" in listed
    assert re.search(r"14s .* \[blocked\]", listed)


def test_trace_has_a_track_of_waits_for_each_thread():
    stackfuse("report", "--metric", "wall", "-o", "out.json")
    waits = Timeline("out.json").of("wait")
    assert sorted((each.track.split()[2], each.name, each.start / SECOND, each.end / SECOND)
                  for each in waits) == [
        ("app", "blocked", 0, 4), ("app", "runnable", 4, 5),
        ("app", "throttled", 5, 7), ("loader", "uninterruptible", 4, 10),
        ("spare", "blocked", 0, 10)]
    assert [each.args for each in waits if "waker" in each.args] == [
        {"caller": "take", "kernel": "futex_wait", "waker": "loader", "waker_tid": 11}]


def test_a_copy_keeps_waits_and_wakers():
    stackfuse("report", "-o", "copy.db")
    assert folded("copy.db", "--metric", "wall") == WALL
    assert query("SELECT thread_name, waker_name, waker_tid, weight_ns FROM thread_waits "
                 "WHERE waker_tid", path="copy.db") == [("app", "loader", 11, 4 * SECOND)]


def test_a_filtered_copy_names_no_waker_from_a_removed_process():
    with Waited("two.db") as recording:
        recording.wait("read", at=0, seconds=1, waker=recording.thread(comm="HIDDEN", pid=20))
    stackfuse("report", "two.db", "--pid", 10, "-o", "copy.db")
    assert folded("copy.db", "--metric", "wait").weight() == SECOND
    assert b"HIDDEN" not in Path("copy.db").read_bytes()


def test_a_span_keeps_the_part_of_each_wait_inside_it():
    stacks = folded("--metric", "wait", "--from", "3s", "--to", "4.5s")
    assert [stacks.weight(name) / SECOND for name in ("take", "read", "rest", "step")] == [
        1.5, 0.5, 1.5, 0]
    assert "Filters removed 84.8% of 23.0 s of waits" in text("--metric", "wait", "--from", "3s",
                                                              "--to", "4.5s")


def test_states_are_picked_by_their_frames():
    assert folded("--metric", "wait", "--focus", r"\[(runnable|throttled)\]").weight() == 3 * SECOND
    assert folded("--metric", "wall", "--ignore", r"\[blocked\]").weight() == 16 * SECOND


def test_active_leaves_out_threads_that_did_next_to_no_work():
    assert folded("--metric", "wall", "--active") == {
        stack: weight for stack, weight in WALL.items() if "rest" not in stack}
    assert not folded("--metric", "wait", "--active", "--from", "5s").through("load")
    with Waited("many.db") as recording:
        for tid, samples in enumerate([500, 5, 4, 0, 0], 10):
            recording.sample("work", count=samples, tid=tid)
            recording.wait(f"rest{tid}", at=5, seconds=5, tid=tid)
        recording.sample("work", comm="small", pid=20)
        recording.wait("rest20", at=5, seconds=1, comm="small", pid=20)
    assert {stack[1] for stack in folded("many.db", "--metric", "wait", "--active")} == {
        "rest10", "rest11", "rest20"}
    assert "57.7% of the waiting is by threads that did next to no work; --active" in text(
        "many.db", "--metric", "wait")


def test_a_drawn_wait_counts_by_its_weight():
    with Waited("drawn.db") as recording:
        recording.wait("brief", at=1, seconds=0.002, weight=0.5)
    assert summary("drawn.db")["waits"]["estimated_ns"] == 498_000_000
    assert folded("drawn.db", "--metric", "wait", "--to", "1001ms").weight() == SECOND // 4


def test_recordings_at_different_rates_add_up_by_time():
    record_pool("slow.db", host="beta", rate=50)
    stacks = folded("stackfuse.db", "slow.db", "--metric", "wall")
    assert (stacks.weight("rest"), stacks.weight("decode")) == (20 * SECOND, 12 * SECOND)


def test_a_recording_without_waits_says_how_to_get_them():
    with Recording("plain.db") as recording:
        recording.sample("main", count=10)
    assert "`record --wait` shows where it waits" in text("plain.db")
    for metric in "wait", "wall":
        assert "recorded only with --wait" in text("plain.db", "--metric", metric)


@pytest.mark.parametrize("change", ["thread = 99", "stack = 99", "waker = 99",
                                    "duration_ns = -1", "weight_ns = -1"])
def test_a_damaged_wait_is_reported(change):
    alter(f"UPDATE waits SET {change} WHERE id = 5")
    result = stackfuse("report", "--metric", "wait", "--format", "summary", status=1)
    assert json.loads(result.stdout)["damaged"]


def test_a_wakers_name_stays_text():
    alter("UPDATE threads SET name = 'a' || char(27) || '[2J\"<' WHERE name = 'loader'")
    assert "woken by a?[2J" in text("--metric", "wait")
    stackfuse("report", "-o", "out.json")
    assert any(each.args.get("waker", "").endswith('[2J"<') for each in Timeline("out.json").slices)


@pytest.mark.parametrize("metric", ["wait", "wall"])
def test_diff_finds_the_wait_that_grew(metric):
    draw = random.Random(7)
    for side, locked in ("old", 2), ("same", 2), ("new", 3):
        Path(side).mkdir()
        for number in range(4):
            with Waited(f"{side}/{number}.db") as recording:
                recording.sample("main", "work", count=200)
                recording.wait("main", "lock", at=2, seconds=draw.gauss(locked, 0.01))
                recording.wait("main", "sleep", at=6, seconds=draw.gauss(2, 0.01))
    options = "--metric", metric, "--absolute", "--fail-above", "10%"
    stackfuse("diff", "old", "same", *options)
    stackfuse("diff", "old", "new", "--absolute", "--fail-above", "10%")
    stackfuse("diff", "old", "new", *options, "--focus", "sleep")
    result = stackfuse("diff", "old", "new", *options, "--focus", "lock", "-o", "-", "-o",
                       "diff.svg", "-o", "diff.html", status=3)
    assert re.search(r"2\.0\d s +3\.0\d s.* lock", result.stdout)
