"""Where outputs go: names, owners, links, pipes, devices and full disks."""
import contextlib
import os
import shutil
import socket
import stat
from pathlib import Path

import pytest

from harness import (STACKFUSE, WORKLOADS, folded, needs_root, recording, run, stackfuse, started,
                     summary)
from recordings import Recording

FOLDED = "app;main 3\n"
CALLER, STRANGER = 54321, 54322


@pytest.fixture(autouse=True)
def recorded(in_empty_folder):
    with Recording() as recording:
        recording.sample("main", count=3)


def shell(script, **options):
    return run("bash", "-o", "pipefail", "-ec", script, STACKFUSE, **options)


def under_sudo():
    return {**os.environ, "SUDO_UID": str(CALLER), "SUDO_GID": str(CALLER)}


def test_names_are_expanded():
    pid = shell('echo $$; JOB=7 exec "$0" report -o "%h-%p-%q{JOB}-%%.folded"').stdout.strip()
    assert Path(f"{socket.gethostname()}-{pid}-7-%.folded").read_text() == FOLDED


def test_format_overrides_one_name_and_fills_in_among_several():
    stackfuse("report", "--format", "folded", "-o", "a.txt")
    stackfuse("report", "--format", "folded", "-o", "B.SVG", "-o", "c")
    assert Path("a.txt").read_text() == Path("c").read_text() == FOLDED
    assert Path("B.SVG").read_text().startswith("<?xml")


@pytest.mark.parametrize("path, cause", [
    ("absent/a.txt", "folder does not exist"), ("folder.txt", "Is a directory"),
    ("folder.txt/", "Is a directory"), ("loop.txt", "symbolic links"),
    ("x" * 300 + ".txt", "too long"), ("/dev/fd/77", "Bad file descriptor"),
], ids=lambda text: text[:20])
def test_every_output_is_checked_before_any_is_written(path, cause):
    os.mkdir("folder.txt")
    os.symlink("loop.txt", "loop.txt")
    assert cause in stackfuse("report", "-o", "first.txt", "-o", path, status=1).stderr
    assert sorted(os.listdir()) == ["folder.txt", "loop.txt", "stackfuse.db"]


def test_an_input_is_never_overwritten_by_a_report():
    stackfuse("report", "--format", "text", "-o", "stackfuse.db", status=1)
    assert summary()["samples"] == 3


def test_a_replaced_recording_is_kept():
    stackfuse("report", "--focus", "absent", "-o", "stackfuse.db")
    assert (summary()["samples"], summary("stackfuse.db.old")["samples"]) == (0, 3)
    stackfuse("report", "stackfuse.db.old", "-o", "stackfuse.db", status=1)
    assert summary("stackfuse.db.old")["samples"] == 3


def test_ones_own_link_is_followed_and_a_private_file_stays_private():
    os.mkdir("sub")
    os.symlink("target", "sub/link.folded")
    Path("sub/target").touch(0o600)
    stackfuse("report", "-o", "sub/link.folded")
    assert Path("sub/link.folded").is_symlink() and Path("sub/target").read_text() == FOLDED
    assert stat.S_IMODE(os.stat("sub/target").st_mode) == 0o600


@needs_root
def test_a_strangers_link_is_refused():
    Path("precious").write_text("kept")
    os.symlink("precious", "a.txt")
    os.lchown("a.txt", STRANGER, STRANGER)
    assert "another user's" in stackfuse("report", "-o", "a.txt", status=1).stderr
    assert Path("precious").read_text() == "kept"


@needs_root
def test_under_sudo_the_caller_owns_files_but_not_devices():
    os.mknod("null", stat.S_IFCHR | 0o666, os.makedev(1, 3))
    os.chmod(".", 0o1777)
    stackfuse("report", "-o", "a.svg", "-o", "a.db", "-o", "null", env=under_sudo())
    assert [os.stat(name).st_uid for name in ("a.svg", "a.db", "null")] == [CALLER, CALLER, 0]
    assert Path("null").is_char_device()


def test_pipes_and_descriptors_are_written_in_place():
    os.mkfifo("pipe.folded")
    with started("cat", "pipe.folded") as reader:
        stackfuse("report", "-o", "pipe.folded")
        assert reader.stdout.read() == FOLDED and Path("pipe.folded").is_fifo()
    assert shell('"$0" report --format folded -o >(cat)').stdout == FOLDED
    shell('echo first >log; "$0" report --format folded -o /dev/stdout >>log')
    assert Path("log").read_text() == "first\n" + FOLDED


@pytest.mark.parametrize("name", ["folded", "svg", "db"])
def test_a_reader_that_leaves_early_is_no_failure(name):
    with Recording("large.db") as recording:
        for number in range(3000):
            recording.sample(f"f{number:0100}")
    assert not shell(f'"$0" report large.db --format {name} -o - | head -c1').stderr


def test_a_failed_write_keeps_the_old_file_and_the_other_outputs():
    Path("a.svg").write_text("old")
    result = shell('ulimit -f 4; "$0" report -o a.svg -o a.folded', status=1)
    assert "cannot write a.svg: File too large" in result.stderr
    assert (Path("a.svg").read_text(), Path("a.folded").read_text()) == ("old", FOLDED)
    assert sorted(os.listdir()) == ["a.folded", "a.svg", "stackfuse.db"]


@needs_root
@pytest.mark.parametrize("name", ["a.svg", "a.db"])
def test_a_full_disk_is_named(name):
    result = run("unshare", "-m", "sh", "-c", 'mkdir small; mount -t tmpfs -o size=8k none small; '
                 f'"$0" report -o small/{name}; echo $?; ls -A small', STACKFUSE)
    assert result.stdout == "1\n" and f"small/{name}: the disk is full" in result.stderr


@pytest.fixture
def temporary(monkeypatch):
    os.mkdir("temporary")
    monkeypatch.setenv("TMPDIR", os.path.abspath("temporary"))
    return Path("temporary")


@needs_root
def test_record_without_a_database_leaves_none(temporary):
    result = stackfuse("record", "-o", "-", "--format", "folded", WORKLOADS / "chain", 100)
    assert ";main;outer;leaf" in result.stdout and "whole stacks" in result.stderr
    assert sorted(os.listdir()) == ["stackfuse.db", "temporary"] and not os.listdir(temporary)


@needs_root
def test_record_keeps_its_temporary_database_if_an_output_fails(temporary):
    os.mkdir("gone")
    result = stackfuse("record", "-o", "gone/a.svg", "rmdir", "gone", status=125)
    kept, = temporary.glob("*/stackfuse.db")
    assert "cannot write gone/a.svg" in result.stderr and str(kept) in result.stderr
    assert summary(kept)["complete"]


@needs_root
def test_a_link_planted_while_recording_is_replaced_not_followed():
    Path("precious").write_text("kept")
    stackfuse("record", "-o", "a.txt", "ln", "-s", "precious", "a.txt")
    assert Path("precious").read_text() == "kept" and not Path("a.txt").is_symlink()


@needs_root
def test_record_filters_reports_but_redacts_the_recording_too():
    stackfuse("record", "--redact", "--focus", "absent", "-o", "a.db", "-o", "a.folded",
              WORKLOADS / "chain", 100)
    assert not Path("a.folded").read_text() and folded("a.db").weight("main", "leaf")
    assert bytes(WORKLOADS) not in Path("a.db").read_bytes()


@needs_root
def test_a_live_recording_is_the_callers_and_is_not_replaced(monkeypatch):
    os.chmod(".", 0o1777)
    for name, value in under_sudo().items():
        monkeypatch.setenv(name, value)
    with started("sleep", 100) as target, recording("-p", target.pid):
        owners = [os.stat(f"stackfuse.db{suffix}").st_uid for suffix in ("", "-wal", "-shm")]
        assert owners == [CALLER] * 3
        assert "still using" in stackfuse("record", "-p", target.pid, "-d", 1, status=125).stderr
        assert not summary()["complete"]
    assert summary()["complete"] and summary("stackfuse.db.old")["samples"] == 3


@needs_root
def test_of_recorders_started_together_one_takes_the_name_and_nothing_is_lost():
    command = (STACKFUSE, "record", WORKLOADS / "chain", "wait")
    with contextlib.ExitStack() as running:
        recorders = [running.enter_context(started(*command)) for _ in range(4)]
        [winner] = [recorder for recorder in recorders if recorder.stdout.readline()]
        winner.stdin.close()
        assert sorted(recorder.wait(30) for recorder in recorders) == [0, 125, 125, 125]
    assert summary()["complete"] and summary("stackfuse.db.old")["samples"] == 3


@needs_root
@pytest.mark.parametrize("action, place", [("rm work/stackfuse.*", "work"), ("mv work b", "b")])
def test_the_command_may_remove_the_recording_or_rename_its_folder(action, place):
    os.mkdir("work")
    stackfuse("record", "-o", "work/stackfuse.db", "-o", "work/a.folded", "sh", "-c",
              f"$0 150; {action}; $0 150", WORKLOADS / "chain")
    assert sorted(os.listdir(place)) == ["a.folded", "stackfuse.db"]
    figures = summary(f"{place}/stackfuse.db")
    assert figures["complete"] and figures["samples"] > 120


@needs_root
def test_a_killed_recording_takes_its_log_along_to_old():
    with started("sleep", 100) as target, recording("-p", target.pid):
        shutil.copytree(".", "killed")
    stackfuse("record", "true", cwd="killed")
    assert Path("killed/stackfuse.db.old-wal").exists()
    assert summary("killed/stackfuse.db.old")["recordings"][0]["target"] == f"PID {target.pid}"
    assert summary("killed/stackfuse.db")["recordings"][0]["target"] == "true"


@needs_root
def test_a_recording_needs_neither_the_program_nor_root():
    shutil.copy(WORKLOADS / "chain", "program")
    stackfuse("record", "./program", 100)
    os.remove("program")
    result = shell(f'setpriv --reuid {STRANGER} --regid {STRANGER} --clear-groups /dev/fd/3 '
                   'report - --format folded <stackfuse.db 3<"$0"')
    assert ";main;outer;leaf" in result.stdout
