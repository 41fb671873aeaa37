"""Recordings written by `report`: merged, filtered or redacted."""
from pathlib import Path

import pytest

from harness import folded, needs_root, run, stackfuse, summary
from programs import CHAIN, build
from recordings import SECOND, Recording, alter


def copy_bytes(*options):
    """All that a copy leaves on the disk."""
    Path("out").mkdir(exist_ok=True)
    stackfuse("report", *options, "-o", "out/copy.db")
    assert [path.name for path in Path("out").iterdir()] == ["copy.db"]
    return Path("out/copy.db").read_bytes()


@pytest.fixture
def two_tenants():
    """Every text of the second process has the word HIDDEN."""
    who = dict(comm="HIDDEN", pid=20, tid=21, rank="HIDDEN-rank", at=6)
    with Recording() as recording:
        recording.sample("main", "public")
        recording.operation("open_kernel", 100, recording.launch("main", "public"))
        recording.module = recording.add("modules", None, "/opt/HIDDEN/lib.so", "HIDDEN-id")
        stack = ["HIDDEN_main", ("python", "HIDDEN_step", "/srv/HIDDEN.py", 3)]
        recording.sample(*stack, name="HIDDEN-thread", **who)
        launch = recording.launch(*stack, ranges=["HIDDEN_range"], **who)
        recording.launch(*stack, "HIDDEN_launch_without_work", **who)
        recording.operation("HIDDEN_kernel", 100, launch, device="HIDDEN", **who)
        recording.add("weighted_samples", None, recording.boot + 6 * SECOND, 1,
                      recording.add("metrics", None, "cycles", "count", 0),
                      recording.thread(comm="HIDDEN", pid=20), recording.stack(["HIDDEN_import"]))
        recording.stack(["HIDDEN_unused"])
        recording.add("notes", None, "/opt/HIDDEN/lib.so has no lines.")
    alter("UPDATE processes SET command = 'HIDDEN --key', host = 'HIDDEN' WHERE pid = 20")
    assert Path("stackfuse.db").read_bytes().count(b"HIDDEN") > 15


@pytest.mark.parametrize("options", [
    "--pid 10", "--tid 10", "--comm app", "--focus public", "--ignore HIDDEN", "--to 5s",
])
def test_what_a_filter_removed_is_in_no_byte_of_the_copy(two_tenants, options):
    assert b"HIDDEN" not in copy_bytes(*options.split())
    assert folded("out/copy.db") == {("app", "main", "public"): 1}
    assert folded("out/copy.db", "--metric", "gpu").weight("public", "open_kernel_[g]") == 100
    assert any("lacks 1 note" in note for note in summary("out/copy.db")["notes"])


def test_a_filtered_copy_says_that_its_original_was_unfinished(two_tenants):
    alter("UPDATE recording SET complete = 0")
    copy_bytes("--pid", "10")
    assert any("unfinished" in note for note in summary("out/copy.db")["notes"])


@needs_root
def test_a_removed_process_leaves_not_even_its_command_line():
    build("HIDDEN", "chain.c", "-g")
    stackfuse("record", "-o", "stackfuse.db", "--", "sh", "-c", f"./HIDDEN 60; {CHAIN} 60")
    assert folded().weight("HIDDEN")
    assert b"HIDDEN" not in copy_bytes("--comm", "chain")
    assert folded("out/copy.db") == folded("--comm", "chain") != {}


@needs_root
def test_a_redacted_recording_has_no_directory_argument_or_host():
    Path("SECRET dir").mkdir()
    Path("SECRET dir/spin.py").write_text("sum(i * i for i in range(2_000_000))")
    build("SECRET dir/app", "chain.c", "-g")
    stackfuse("record", "-o", "stackfuse.db", "--label", "data=/SECRET/set", "--", "sh", "-c",
              "SECRET*/app 60; /usr/bin/python3 SECRET*/spin.py --key=SECRET")
    contents = copy_bytes("--redact")
    assert b"spin.py" in contents
    for word in "SECRET", "/usr/", "tests/workloads", f"{run('hostname').stdout.strip()}":
        assert word.encode() in Path("stackfuse.db").read_bytes()
        assert len(word) < 5 or word.encode() not in contents


def test_gaps_between_merged_recordings_are_not_recorded_time():
    for name, start in ("a", 0), ("b", 5), ("c", 100), ("d", 50):
        with Recording(f"{name}.db", start=start, seconds=10) as recording:
            recording.sample("main")
    stackfuse("report", "a.db", "b.db", "c.db", "-o", "abc.db")
    figures = summary("abc.db")
    assert figures["duration_ns"] == figures["recordings"][0]["duration_ns"] == 25 * SECOND
    stackfuse("report", "abc.db", "d.db", "-o", "all.db")
    assert summary("all.db")["duration_ns"] == 35 * SECOND
    for start, end, seconds in (12, 102, 15), (20, 80, 10), (20, 30, 0):
        span = "--from", f"{start}s", "--to", f"{end}s"
        stackfuse("report", "all.db", *span, "-o", "part.db")
        assert summary("all.db", *span)["duration_ns"] == seconds * SECOND
        assert summary("part.db")["duration_ns"] == seconds * SECOND
