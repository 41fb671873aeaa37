"""Recordings that are killed, damaged, crafted, oddly named or from an earlier release."""
import os
import random
import shutil
import sqlite3
from pathlib import Path

import pytest

from harness import STACKFUSE, folded, needs_root, run, stackfuse, summary
from recordings import Recording, alter


@pytest.fixture(autouse=True)
def recorded(in_empty_folder):
    with Recording() as recording:
        recording.operation("gemm", 100, recording.launch("main", p=0.5))
        recording.operation("gemm", 100, recording.launch(p=0.5))
        recording.sample("main", "work", count=2000)


@pytest.mark.parametrize("contents, cause", [
    (b"", "is empty"), (b"Dear reader,\n", "not a profile"),
    (b"\x1f\x8b\x08", "cut short"), (b"SQLite format 3\0\x10", "damaged"),
    (b"SQLite format 3\0" + b"\xff" * 5000, "damaged"),
])
def test_other_files_are_named_for_what_they_are(contents, cause):
    Path("other.db").write_bytes(contents)
    result = stackfuse("report", "other.db", "-o", "a.txt", status=1)
    assert "other.db" in result.stderr and cause in result.stderr and not Path("a.txt").exists()


def test_missing_inputs_are_named():
    os.remove("stackfuse.db")
    assert "stackfuse record" in stackfuse("report", status=1).stderr
    assert "No such file" in stackfuse("report", "absent.db", status=1).stderr
    assert "no .db file" in stackfuse("report", ".", status=1).stderr


@pytest.mark.parametrize("script, cause", [
    ("PRAGMA application_id = 7", "not a stackfuse recording"),
    ("PRAGMA user_version = 2", "newer stackfuse"),
    ("DELETE FROM recording", "header row is missing"),
    ("DROP TABLE threads", "`threads` is missing"),
    ("DELETE FROM frames WHERE id = 1", "missing or stray rows"),
    ("UPDATE stacks SET parent = id", "refers to a row that is missing"),
    ("UPDATE samples SET stack = -1, thread = 1 << 40", "refers to a row that is missing"),
    ("UPDATE operations SET duration_ns = 1 << 62", "out of range"),
    ("DROP TABLE notes; CREATE VIEW notes AS WITH RECURSIVE n(id) AS "
     "(SELECT 1 UNION ALL SELECT id + 1 FROM n) SELECT max(id) id, '' text FROM n", "`notes`"),
    ("DROP TABLE notes; CREATE TABLE notes(id, text AS (hex(zeroblob(400000))));"
     "INSERT INTO notes VALUES(1)", "`notes`"),
    ("WITH RECURSIVE n(id) AS (SELECT max(id) FROM stacks UNION ALL SELECT id + 1 FROM n LIMIT "
     "30000) INSERT INTO stacks SELECT id + 1, id, 1 FROM n", "more than 20000 frames"),
])
def test_crafted_recordings_are_named_as_such(script, cause):
    alter(script)
    assert cause in stackfuse("report", "-o", "a.svg", "-o", "a.db", status=1).stderr


@pytest.mark.parametrize("options, cause", [
    ("--reverse -o a.svg", "too many distinct stacks"), ("-o a.folded", "more than 2 GiB")])
def test_a_small_file_cannot_ask_for_endless_work(options, cause):
    with Recording("deep.db") as recording:
        recording.stack(["recurse"] * 20000)
        recording.thread("one")
        recording.thread("two")
    alter("INSERT INTO samples SELECT NULL, 0, t.id, s.id, 0 FROM threads t, stacks s", "deep.db")
    assert cause in stackfuse("report", "deep.db", *options.split(), status=1).stderr


def test_additions_of_a_later_release_and_deleted_samples_are_fine():
    alter("CREATE TABLE later(x); ALTER TABLE samples ADD COLUMN weight; DELETE FROM samples "
          "WHERE id % 2; UPDATE frames SET kind = 99 WHERE name = 'work'; VACUUM")
    assert folded() == {("app", "main", "work"): 1000}


def test_a_cut_file_gives_what_is_left():
    os.truncate("stackfuse.db", os.path.getsize("stackfuse.db") - 10000)
    result = stackfuse("report", "--format", "folded", status=1)
    assert "stackfuse.db is damaged" in result.stderr
    assert 1000 < int(result.stdout.removeprefix("app;main;work ")) < 2000


def test_no_damage_crashes_or_hangs_the_report():
    original, choices = Path("stackfuse.db").read_bytes(), random.Random(1)
    used = [place for place, byte in enumerate(original[:14 * 4096]) if byte]
    for _ in range(60):
        damaged = bytearray(original)
        for place in choices.sample(used, choices.choice((1, 4, 30))):
            damaged[place] = choices.randrange(256)
        Path("stackfuse.db").write_bytes(damaged)
        result = stackfuse("report", "-oa.svg", "-oa.txt", "-oa.db", "-oa.folded", status=None)
        assert result.returncode in (0, 1) and result.stderr.startswith("stackfuse: ")
        assert "Sanitizer" not in result.stderr and "runtime error" not in result.stderr


@pytest.fixture
def killed():
    """killed/ holds what a killed recorder leaves: one more sample, in the log alone."""
    live = sqlite3.connect("stackfuse.db")
    live.executescript("UPDATE recording SET complete = 0; PRAGMA journal_mode = WAL;"
                       "INSERT INTO samples SELECT NULL, time_ns, thread, stack, 0 FROM samples "
                       "LIMIT 1")
    shutil.copytree(".", "killed")
    live.close()


def test_a_killed_recording_is_read_with_its_log(killed):
    figures = summary("killed/stackfuse.db")
    assert (figures["samples"], figures["complete"]) == (2001, False)
    assert "killed" in figures["notes"][0]


def test_a_killed_recording_is_read_without_its_log_and_gets_none(killed):
    os.mkdir("alone")
    shutil.copy("killed/stackfuse.db", "alone")
    assert summary("alone")["samples"] == 2000 and os.listdir("alone") == ["stackfuse.db"]


@needs_root
def test_a_killed_recording_is_read_on_a_read_only_disk(killed):
    os.remove("killed/stackfuse.db-shm")
    result = run("unshare", "-m", "sh", "-ec", 'mount --bind -o ro killed killed; exec "$@"', "sh",
                 STACKFUSE, "report", "killed", "--format", "folded")
    assert result.stdout in ("app;main;work 2000\n", "app;main;work 2001\n")


@pytest.mark.parametrize("name", [":memory:", "file:x?mode=memory", "a b#%41é.db"])
def test_any_name_is_a_file(name):
    os.rename("stackfuse.db", name)
    assert summary(name)["samples"] == 2000


def test_a_recording_travels_through_a_pipe():
    result = run("bash", "-c", '"$0" report --format db | "$0" report - --format folded', STACKFUSE)
    assert result.stdout == "app;main;work 2000\n"
