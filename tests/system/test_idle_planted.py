"""Programs that keep the stand-in's devices idle in a known way, and time that themselves."""
import json
from pathlib import Path

import pytest

from gpu_harness import STEPS, environment, needs_cuda, rows
from harness import ROOT, Stacks, conda_env, folded, needs_root, stackfuse
from idling import HAND_OVER, idle_stacks, verdict

pytestmark = [needs_root, needs_cuda]


def plant(scene, steps, *options):
    """Returns the nanoseconds that the program lost to its stall."""
    return int(stackfuse("record", "-o", "stackfuse.db", *options, "--",
                         STEPS.with_name("gpu-stalls"), scene, steps, env=environment()).stdout)


def assert_on_top(part, function, stalled_ns):
    cause = verdict()["causes"][0]
    assert cause["part"] == part and function in cause["text"], cause
    assert cause["total_ns"] == pytest.approx(stalled_ns, rel=0.1)
    return cause


@pytest.mark.parametrize("scene, function, metric", [
    ("preprocess", "preprocess", "gpu-idle"), ("sleep", "nap", "wait"),
    ("lock", "take_lock", "wall"), ("loader", "next_batch", "gpu-idle")])
def test_stall_is_the_top_cause_and_record_itself_writes_the_metric(scene, function, metric):
    stalled_ns = plant(scene, 4, "--wait", "--metric", metric, "-o", "x.folded")
    assert assert_on_top("host_late", function, stalled_ns)["samples"] >= 4
    assert not idle_stacks().weight("decode_batches")
    assert Stacks.parse(Path("x.folded").read_text()).weight(function) > 0.5 * stalled_ns


def test_gaps_briefer_than_a_sampling_period_are_blamed_too():
    assert_on_top("host_late", "tokenize", plant("brief", 20, "--wait", "-F", 999))


def test_synchronous_copy_is_the_top_cause():
    stalled_ns = plant("copy", 4, "--wait")
    cause = verdict()["causes"][0]
    assert cause["part"] == "in_call" and "upload > cudaMemcpy" in cause["text"]
    # The program's figure includes its wait for a CPU after the copy, in which the host is late.
    assert idle_stacks().weight("upload") == pytest.approx(stalled_ns, rel=0.1)


def test_few_blocked_launches_among_many_are_not_taken_for_queueing():
    stalled_ns = plant("blocked", 4)
    assert verdict()["in_call_ns"] >= 0.9 * stalled_ns


def test_sleep_recorded_without_waits_is_off_the_cpu_and_the_report_says_what_to_do():
    stalled_ns = plant("sleep", 4)
    assert verdict()["off_cpu_ns"] >= 0.9 * stalled_ns
    assert "Record with --wait to see what it waited for." in stackfuse("report").stdout


def test_slow_rank_is_the_straggler_in_one_recording():
    stalled_ns = plant("ranks", 4, "--wait")
    assert_on_top("host_late", "preprocess", stalled_ns)
    ranks = verdict()["ranks"]
    assert [(rank["rank"], rank["straggler"]) for rank in ranks] == [
        ("0", False), ("1", True), ("2", False)]
    assert ranks[1]["idle_ns"] >= stalled_ns


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    """The real PyTorch. Returns the recording, and what the program says of itself."""
    python = conda_env("torch", "python=3.12", "pytorch-cpu") / "bin/python"
    folder = tmp_path_factory.mktemp("training")
    result = stackfuse("record", "--wait", "-F", 199, "--gpu-stacks", "all", "-o", "x.db", "--",
                       python, ROOT / "tests/workloads/gpu/train.py", 6, cwd=folder, timeout=600,
                       env=environment() | {"STANDIN_REPORT": str(folder / "counts.json")})
    return folder / "x.db", json.loads(result.stdout)


def test_slow_data_loader_shows_as_the_wait_on_its_queue(training):
    path, facts = training
    assert "fetch (train.py) > _BaseDataLoaderIter.__next__" in verdict(path)["causes"][0]["text"]
    fetching = idle_stacks(path).through("[host late]", "fetch (train.py)_[p]")
    assert fetching.total() == pytest.approx(facts["fetch_ns"], rel=0.1)
    assert fetching.weight("Queue.get (queues.py)_[p]", "[blocked]") > fetching.total() / 2


def test_backward_pass_goes_under_its_caller_and_is_stored_under_its_thread(training):
    path, facts = training
    stacks = folded("--metric", "gpu", "--focus", r"^main \(train.py", path)
    assert stacks.total() == 20000 * (facts["main"] + facts["autograd"])
    for teacher in "teach_critic", "teach_actor":
        assert stacks.weight(f"{teacher} (train.py)_[p]", "backward (__init__.py)_[p]",
                             HAND_OVER) == 20000 * facts[teacher]
    assert facts["teach_critic"] + facts["teach_actor"] == facts["autograd"] > 0
    Path("stackfuse.db").symlink_to(path)
    assert rows("SELECT count(*) FROM gpu_operations WHERE thread_name LIKE 'pt_autograd%'") == [
        (facts["autograd"],)]
