"""The metric gpu-idle, its verdict and the hand-over, on recordings with known contents."""
import json
import random
import re
from collections import Counter
from pathlib import Path

import pytest

from harness import folded, run, stackfuse, summary
from idling import HAND_OVER, MS, Job, idle_stacks, parts, record_every_part, record_rank, verdict
from timeline import Timeline

EVERY_PART = {
    "[host late];main;load": 300, "[host late];main;log": 100,
    "[in the launch call];main;replay;first_[g]": 100, "[queued];main;replay;first_[g]": 60,
    "[inside a graph];main;replay;second_[g]": 30, "[unknown launch];stray_[g]": 10}


def in_ms(*arguments):
    return {";".join(stack[1:]): ns / MS for stack, ns in idle_stacks(*arguments).items()}


def test_each_gap_is_split_and_lateness_goes_to_what_the_launching_thread_did_meanwhile():
    record_every_part()
    assert in_ms() == EVERY_PART
    idle = verdict()
    assert [ns / MS for ns in parts(idle).values()] == [400, 100, 60, 30, 10]
    assert (idle["busy_share"], idle["communication_share"], idle["samples"]) == (0.4, 0.25, 40)


def test_text_opens_with_the_verdict():
    record_every_part()
    assert stackfuse("report").stdout.splitlines()[:5] == [
        "The GPU was busy for 40.0% of 1.00 s (25.0% of that in communication alone), "
        "and idle for 600 ms.",
        "Idle time: 66.7% host late, 16.7% in the launch call, 10.0% queued, 5.0% inside a graph, "
        "1.7% unknown.",
        "   50.0%   300 ms  host late: main > load  [30 samples]",
        "   16.7%   100 ms  in the launch call: main > replay > first",
        "   16.7%   100 ms  host late: main > log  [10 samples]"]


def test_every_format_has_the_metric():
    record_every_part()
    stackfuse("report", "--metric", "gpu-idle", *(
        f"-ox.{kind}" for kind in ("txt", "svg", "pb.gz", "json", "summary.json", "db")))
    assert re.search(r"50.0%.* 300 ms .*\bload\b", Path("x.txt").read_text().split("Function")[1])
    assert re.search(r"<title>load\b[^<]*300 ms", Path("x.svg").read_text())
    top = run("go", "tool", "pprof", "-top", "-unit=ms", "-tagfocus=device_uuid=GPU-0", "x.pb.gz")
    assert "Type: gpu-idle" in top.stdout and "of 600ms total" in top.stdout
    assert re.search(r"^ +300ms .* load$", top.stdout, re.M)
    assert {piece.name: (piece.end - piece.start) / MS for piece in Timeline("x.json").of("mark")
            } == {"[host late]": 400, "[in the launch call]": 100, "[queued]": 60,
                  "[inside a graph]": 30, "[unknown launch]": 10}
    functions = json.loads(Path("x.summary.json").read_text())["functions"]
    assert (functions[0]["name"], functions[0]["self"]) == ("load", 300 * MS)
    assert in_ms("x.db") == EVERY_PART


def test_diff_compares_idle_time():
    record_every_part()
    Path("stackfuse.db").rename("old.db")
    record_every_part("decode")
    lines = stackfuse("diff", "old.db", "stackfuse.db", "--metric", "gpu-idle", "--format",
                      "folded").stdout.splitlines()
    assert f"app;[host late];main;decode 0 {300 * MS}" in lines


def test_exact_total_of_brief_gaps_is_shared_among_the_few_samples_in_them():
    with Job() as job:
        for step in range(401):
            job.prompt_work(step, step + 0.5)
        for number in range(21):
            job.seen(number * 19 + 0.7, "main", "tokenize" if number % 3 else "pad")
            job.seen(number * 19 + 9.2, "main", "hidden_by_work")
    assert in_ms() == pytest.approx({"[host late];main;tokenize": 400 / 3,
                                     "[host late];main;pad": 200 / 3})
    assert idle_stacks().total() == 200 * MS
    assert "200 ms of host-late time rest on 21 samples" in stackfuse(
        "report", "--metric", "gpu-idle").stdout


def test_only_the_part_of_a_wait_that_lies_in_a_gap_counts():
    with Job() as job:
        job.prompt_work(0, 100)
        job.wait(40, 300, "main", "next_batch")
        job.prompt_work(300, 400)
    assert in_ms() == {"[host late];main;next_batch;[blocked]": 200}


def test_time_with_no_sample_is_not_given_to_the_few_that_there_are():
    with Job() as job:
        job.prompt_work(0, 100)
        job.seen(105, "main", "log")
        job.prompt_work(1100, 1200)
    assert in_ms() == {"[host late];main;log": 10, "[host late];[off the CPU]": 990}


@pytest.mark.parametrize("lost, expected", [
    (False, {"[host late];decode": 1000}),
    (True, {"[host late];decode": 400, "[host late];[not sampled]": 600})])
def test_time_that_the_timer_missed_goes_to_the_samples_if_no_wait_can_be_missing(lost, expected):
    with Job() as job:
        job.prompt_work(0, 100)
        job.wait(10, 90, "synchronize")
        for ms in range(105, 1100, 25):
            job.seen(ms, "decode")
        job.prompt_work(1100, 1200)
        if lost:
            job.add("losses", "wait_ring_full", "waits", "waits met a full ring", 1)
    assert in_ms() == expected


def test_new_process_is_not_blamed_for_the_time_before_it_started():
    with Job() as job:
        job.prompt_work(0, 100)
        job.wait(10, 90, "synchronize")
        for ms in range(900, 1100, 10):
            job.seen(ms, "load_model", pid=20)
        job.prompt_work(1100, 1200, pid=20)
    assert in_ms() == {"[host late];[thread not started]": 800, "[host late];load_model": 200}


def test_one_process_fills_anothers_gaps_and_a_filter_does_not_reopen_them():
    with Job() as job:
        job.prompt_work(0, 100)
        job.prompt_work(100, 250, pid=20)
        job.prompt_work(300, 400)
        job.prompt_work(0, 10, device=1, pid=20)
        job.prompt_work(390, 400, device=1, pid=20)
    assert [device["idle_ns"] / MS for device in verdict()["devices"]] == [50, 380]
    assert idle_stacks("--pid", 10).total() == 50 * MS
    assert sorted(idle_stacks("--by", "device", "--pid", "10,20").values()) == [50 * MS, 380 * MS]
    assert idle_stacks("--from", "200ms", "--to", "280ms").total() == (30 + 80) * MS
    stackfuse("report", "--pid", 10, "-o", "copy.db")
    assert "idle" not in summary("copy.db")
    assert "a filtered copy may lack work" in stackfuse("report", "copy.db", "--metric",
                                                        "gpu-idle").stdout


def test_time_between_two_recordings_is_not_idle():
    for name, start in ("a.db", 0), ("b.db", 60):
        with Job(name, start=start) as job:
            job.prompt_work(0, 100)
            job.prompt_work(150, 200)
    stackfuse("report", "a.db", "b.db", "-o", "both.db")
    assert verdict("a.db", "b.db")["idle_ns"] == verdict("both.db")["idle_ns"] == 100 * MS


def test_lost_work_is_owned_up_to():
    with Job() as job:
        job.prompt_work(0, 1)
        job.prompt_work(5, 6)
        job.add("losses", "gpu_missed", "gpu", "operations were missed", 3)
    assert "Some device work was lost, and its time counts as idle." in verdict()["verdict"]


def test_profile_without_device_work_has_no_verdict():
    with Job() as job:
        job.seen(1, "main")
    assert "idle" not in summary() and not idle_stacks()


@pytest.mark.parametrize("seed", range(3))
def test_stacks_sum_to_the_gaps_whatever_the_timeline(seed):
    draw, busy = random.Random(seed), {0: set(), 1: set()}
    with Job() as job:
        for _ in range(300):
            start, length, device = draw.randrange(50, 5000), draw.randint(1, 20), draw.randrange(2)
            called, tid = start - draw.randint(-3, 30), draw.choice([10, 11])
            launch = job.call(called, called + draw.randrange(9), "step", tid=tid)
            job.work(start, start + length, "k", draw.choice([0, launch, launch]), device, tid=tid)
            job.seen(draw.uniform(0, 5000), draw.choice("abc"), tid=tid)
            job.wait(start * 1.1, start * 1.1 + draw.uniform(0, 9), draw.choice("xyz"), tid=tid)
            busy[device].update(range(start, start + length))
    gaps = sum(max(times) + 1 - min(times) - len(times) for times in busy.values())
    assert idle_stacks().total() == verdict()["idle_ns"] == gaps * MS


@pytest.mark.parametrize("files", [1, 4])
@pytest.mark.parametrize("delay, words, row", [
    ({"late": 50}, "is idle for 50.0% of the time, and a typical rank for 0", [200, 300, 500]),
    ({"computing": 50}, "computes for 70.0% of the time, and a typical rank for 20", [700, 300, 0])
])
def test_straggler_is_the_rank_that_the_others_wait_for(files, delay, words, row):
    Path("job").mkdir()
    for number in range(files):
        with Job(f"job/{number}.db", host=f"node{number}") as job:
            for rank in (1, 2, 9, 10)[number::files]:
                record_rank(job, rank, **(delay if rank == 9 else {}))
    kinds = "compute_ns", "communication_ns", "idle_ns"
    assert [(rank["rank"], [rank[kind] / MS for kind in kinds], rank["straggler"])
            for rank in verdict("job")["ranks"]] == [
        ("1", [200, 800, 0], False), ("2", [200, 800, 0], False), ("9", row, True),
        ("10", [200, 800, 0], False)]
    text = stackfuse("report", "job").stdout
    assert re.search(r"^ +9 .* 300 ms +30.0% .*<- straggler$", text, re.M)
    assert f"The others wait for rank 9: it {words}" in text


def test_ranks_that_keep_pace_have_no_straggler():
    with Job() as job:
        for rank in range(3):
            record_rank(job, rank, late=rank)
    assert [rank["straggler"] for rank in verdict()["ranks"]] == [False] * 3


def python(name, file="/work/train.py"):
    return "python", name, file, 1


def test_focus_on_the_script_keeps_a_backward_pass_that_has_no_python_frames():
    autograd = {"tid": 11, "name": "pt_autograd_0"}
    backward = python("backward", "/lib/python3/torch/autograd/__init__.py")
    with Job() as job:
        for start, caller in (0, "teach_critic"), (100, "teach_actor"):
            job.prompt_work(start, start + 1, "ones", [python(caller), backward, "fill"])
            job.prompt_work(start + 10, start + 40, "grad", ["engine"], **autograd)
            job.wait(start + 40, start + 50, "engine", "lock", **autograd)
            job.prompt_work(start + 50, start + 60, "grad", ["engine"], **autograd)
        job.prompt_work(110, 120, "prefetch", ["copier"], tid=12)
    handed = Counter({stack[1]: ns for stack, ns in folded(
        "--metric", "gpu", "--focus", "train.py").through(HAND_OVER, "engine", "grad_[g]").items()})
    assert handed == {"teach_critic (train.py)_[p]": 40 * MS, "teach_actor (train.py)_[p]": 40 * MS}
    assert folded("--metric", "gpu", "--focus", "train.py").total() == 82 * MS
    assert folded("--metric", "gpu", "--tid", 11).total() == 80 * MS
    assert idle_stacks("--focus", "train.py").weight(HAND_OVER, "engine", "lock") == 20 * MS


@pytest.mark.parametrize("inside, text", [(60, "step (train.py)"), (95, "step (train.py) > sort")])
def test_cause_names_a_library_function_only_if_that_holds_nearly_all_its_time(inside, text):
    with Job() as job:
        job.prompt_work(0, 1)
        for number in range(100):
            job.seen(5 + 10 * number, python("step"), "sort" if number < inside else "copy")
        job.prompt_work(1001, 1002)
    assert [cause["text"] for cause in verdict()["causes"]] == [text]
