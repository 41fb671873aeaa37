"""How `record` treats its command, its user and its terminal."""
import contextlib
import os
import pty
import resource
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import (BUILD, STACKFUSE, folded, needs_root, recording, run, stackfuse, started,
                     summary, wait_until)
from programs import CHAIN, TASKS, assert_whole, await_ready, order, query

pytestmark = needs_root
NOBODY = 65534


@pytest.fixture
def open_folder(monkeypatch):
    """A folder that anyone can use, with copies of the programs."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        shutil.copy(STACKFUSE, folder)
        shutil.copy(CHAIN, folder)
        monkeypatch.chdir(folder)
        yield Path(folder)


def as_nobody(*capabilities):
    granted = ",".join(f"+{name}" for name in capabilities) or "-all"
    return (shutil.which("setpriv"), f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups",
            f"--inh-caps={granted}", f"--ambient-caps={granted}")


def test_default_outputs_are_a_recording_and_a_picture():
    result = stackfuse("record", CHAIN, 200)
    assert sorted(os.listdir()) == ["stackfuse.db", "stackfuse.html"]
    assert result.stdout == "" and "leaf" in result.stderr and "stackfuse.html" in result.stderr
    assert summary()["rate_hz"] == 499


@pytest.mark.parametrize("script, status", [("exit 0", 0), ("exit 7", 7), ("kill -9 $$", 137)])
def test_exit_status_is_the_commands(script, status):
    stackfuse("record", "--", "sh", "-c", script, status=status)
    assert summary()["complete"]


@pytest.mark.parametrize("command, status", [("./absent", 127), ("/etc/passwd", 126)])
def test_command_that_cannot_run_leaves_the_last_recording(command, status):
    for _ in range(2):
        stackfuse("record", CHAIN, 50)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert command in stackfuse("record", "--", command, status=status).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("arguments, words", [
    ([], "nothing to record"), (["-F", "0", "true"], "-F"), (["-d", "soon", "true"], "soon"),
    (["-p", "1,x"], "1,x"), (["-a", "-p", "1"], "together"), (["--label", "x", "true"], "KEY"),
    (["--colour", "true"], "--colour"), (["-F"], "needs a value"), (["-p", ""], "process IDs"),
    (["--user", "no such user", "true"], "no such user"), (["--gpu-stacks", "0", "true"], "all"),
])
def test_wrong_usage_is_named(arguments, words):
    assert words in stackfuse("record", *arguments, status=2).stderr
    assert not os.listdir()


@pytest.mark.parametrize("subcommand", ["record", "doctor", "env"])
def test_help_has_examples(subcommand):
    assert f"stackfuse {subcommand}" in stackfuse(subcommand, "--help").stdout.split("Examples:")[1]


def test_missing_pid_is_named():
    assert "no process with PID 4194400" in stackfuse("record", "-p", 4194400, status=125).stderr
    assert not os.listdir()


def test_output_is_checked_before_the_command_runs():
    result = stackfuse("record", "-o", "absent/a.svg", "--", "touch", "ran", status=125)
    assert "absent" in result.stderr and not os.listdir()


def test_command_inherits_streams_signals_and_limits_untouched():
    def prepare():
        resource.setrlimit(resource.RLIMIT_NOFILE,
                           (300, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    for command in (["cat"], ["ls", "/proc/self/fd"], ["nice"], ["cat", "/proc/self/limits"],
                    ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]):
        alone = run(*command, input="text", preexec_fn=prepare).stdout
        assert stackfuse("record", "--", *command, input="text", preexec_fn=prepare).stdout == alone


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signal_finishes_the_files_and_spares_a_target_that_is_not_ours(number):
    with started(CHAIN, "wait") as target:
        await_ready(target)
        with recording("-p", target.pid) as recorder:
            order(target)
            recorder.send_signal(number)
            recorder.wait(30)
        assert target.poll() is None
    assert summary()["complete"] and Path("stackfuse.html").read_text().endswith("</html>\n")


def test_signal_is_passed_on_to_the_command():
    with started(STACKFUSE, "record", "--", CHAIN, "wait") as recorder:
        await_ready(recorder)
        order(recorder)
        recorder.terminate()
        assert recorder.wait(30) == 128 + signal.SIGTERM
    assert_whole(folded(), "main", "leaf")


@pytest.mark.parametrize("name", ["QUIT", "USR1", "USR2"])
def test_signal_for_the_command_alone_is_passed_on_and_recording_goes_on(name):
    script = f"trap 'exec {CHAIN} 200' {name}; echo ready; while :; do sleep 0.05; done"
    with started(STACKFUSE, "record", "--", "sh", "-c", script) as recorder:
        await_ready(recorder)
        recorder.send_signal(signal.Signals[f"SIG{name}"])
        assert recorder.wait(30) == 0
    assert_whole(folded(), "main", "leaf")


def test_process_that_has_ended_is_refused():
    with started("true") as zombie:
        os.waitid(os.P_PID, zombie.pid, os.WEXITED | os.WNOWAIT)
        assert "already ended" in stackfuse("record", "-p", zombie.pid, status=125).stderr


def test_duration_ends_the_recording_but_not_the_command():
    command = ("sh", "-c", "read _; exit 3")
    with started(STACKFUSE, "record", "-d", "300ms", "--", *command) as recorder:
        wait_until(Path("stackfuse.html").exists)
        assert recorder.poll() is None and summary()["duration_ns"] >= 3e8
        recorder.stdin.close()
        assert recorder.wait(30) == 3


def test_kill_ends_the_command_with_the_duration():
    stackfuse("record", "-d", "0.2", "--kill", "--", "sleep", 100, status=128 + signal.SIGTERM)


def test_command_beside_another_target_only_sets_the_duration():
    with started(shutil.copy(CHAIN, "./target"), 100000) as target:
        stackfuse("record", "-p", target.pid, "--", CHAIN, 300)
    assert {stack[0] for stack in folded()} == {"target"}


def test_delay_leaves_the_start_out():
    first, second = (shutil.copy(CHAIN, name) for name in ("./first", "./second"))
    stackfuse("record", "--delay", "1500ms", "--", "sh", "-c", f"{first} 30; sleep 2; {second} 150")
    assert {stack[0] for stack in folded().through("leaf")} == {"second"}


def test_recording_that_ends_within_its_delay_says_why_it_is_empty():
    stackfuse("record", "--delay", "1h", "--", CHAIN, 50)
    assert summary()["samples"] == 0 and "--delay" in " ".join(summary()["notes"])


def test_labels_are_stored():
    stackfuse("record", "--label", "job=a=b", "--label", "note='; --", "true")
    assert summary()["labels"] == {"job": "a=b", "note": "'; --"}


def test_terminal_shows_progress_and_its_interrupt_finishes_the_files():
    with started(CHAIN, 100000) as target:
        pid, terminal = pty.fork()
        if pid == 0:
            os.execve(STACKFUSE, ["stackfuse", "record", "-p", str(target.pid)], {"TERM": "xterm"})
        shown = b""
        while shown.count(b" samples, 0 lost") < 2:
            shown += os.read(terminal, 1000)
        os.write(terminal, b"\x03")
        assert os.waitpid(pid, 0)[1] == 0
        os.close(terminal)
    assert summary()["complete"]


def test_under_sudo_the_caller_runs_the_command_and_owns_the_files(open_folder):
    caller = {"SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY), "SUDO_USER": "nobody"}
    result = stackfuse("record", "--", "id", "-u", env={**os.environ, **caller})
    assert int(result.stdout) == NOBODY
    assert {path.stat().st_uid for path in open_folder.glob("stackfuse.*")} == {NOBODY}
    run(*as_nobody(), "./stackfuse", "report")
    assert stackfuse("record", "--user", "root", "id", "-u", env={**os.environ, **caller}
                     ).stdout == "0\n"


def test_user_option_drops_every_group_of_root():
    assert stackfuse("record", "--user", "nobody", "id", "-G").stdout == f"{NOBODY}\n"


def with_sudoers(rule):
    """Runs what follows where sudo has only this rule, in a mount namespace of its own."""
    Path("sudoers").write_text(f"Defaults !fqdn, !syslog\n{rule}\n")
    os.chmod("sudoers", 0o440)
    return "unshare", "-m", "sh", "-c", 'mount --bind sudoers /etc/sudoers && exec "$@"', "-"


def test_without_privileges_only_the_collector_goes_through_sudo(open_folder):
    result = run(*with_sudoers("nobody ALL=(root) NOPASSWD: ALL"), *as_nobody(), "./stackfuse",
                 "record", "--", "sh", "-c", "./chain 200; echo $(id -u) $MINE; exit 4",
                 env={**os.environ, "MINE": "kept"}, status=4, start_new_session=True)
    assert result.stdout == f"{NOBODY} kept\n"
    assert {path.stat().st_uid for path in open_folder.glob("stackfuse.*")} == {NOBODY}
    assert_whole(folded(), "main", "leaf")


def test_through_sudo_a_thread_id_and_a_picture_alone_work_too(open_folder):
    wrapper = (*with_sudoers("nobody ALL=(root) NOPASSWD: ALL"), *as_nobody())
    with started(TASKS, "old") as target:
        await_ready(target)
        tid = max(set(map(int, os.listdir(f"/proc/{target.pid}/task"))) - {target.pid})
        with recording("-p", tid, "-o", "a.folded", wrapper=wrapper, program="./stackfuse"):
            order(target)
    assert "tasks;" in Path("a.folded").read_text()


def test_through_sudo_the_recording_is_written_with_the_callers_rights(open_folder):
    """Without CAP_DAC_OVERRIDE root is a stranger there, as it is on NFS."""
    os.chown(".", NOBODY, NOBODY)
    wrapper = with_sudoers("nobody ALL=(root) NOPASSWD: ALL")
    os.chmod(".", 0o755)
    run(*wrapper, "setpriv", "--bounding-set=-dac_override", *as_nobody(), "./stackfuse", "record",
        "./chain", 200, start_new_session=True)
    assert_whole(folded(), "main", "leaf")


def test_link_put_in_the_recordings_place_is_not_followed(open_folder):
    """The sudo here runs between the making of the file and the collector's opening it."""
    Path("victim").touch()
    os.chmod("victim", 0o666)
    os.mkdir("bin")
    Path("bin/sudo").write_text('#!/bin/sh\nln -sf victim stackfuse.db; exec /usr/bin/sudo "$@"\n')
    os.chmod("bin/sudo", 0o755)
    run(*with_sudoers("nobody ALL=(root) NOPASSWD: ALL"), *as_nobody(), "./stackfuse", "record",
        "true", env={"PATH": f"{open_folder}/bin:/usr/bin"}, status=125, start_new_session=True)
    assert not Path("victim").read_bytes()


def test_refusal_by_sudo_runs_nothing_and_leaves_nothing(open_folder):
    result = run(*with_sudoers(""), *as_nobody(), "./stackfuse", "record", "--", "touch", "ran",
                 status=125, start_new_session=True, stdin=subprocess.DEVNULL)
    assert "needs root" in result.stderr
    assert sorted(os.listdir()) == ["chain", "stackfuse", "sudoers"]


def test_without_privileges_or_sudo_the_missing_capability_is_named(open_folder):
    result = run(*as_nobody(), "./stackfuse", "record", "./chain", 1, status=125,
                 env={"PATH": "/x"})
    assert "CAP_BPF is missing" in result.stderr


def test_capabilities_do_instead_of_root(open_folder):
    run(*as_nobody("bpf", "perfmon"), "./stackfuse", "record", "./chain", 200, env={"PATH": "/x"})
    assert_whole(folded(), "_start", "main", "leaf")
    assert query("SELECT user FROM recording") == [("nobody",)]


def test_limit_on_locked_memory_is_named_once_it_is_used_up(open_folder):
    command = (*as_nobody("bpf", "perfmon"), shutil.which("prlimit"), "--memlock=0", "./stackfuse",
               "record", "-o", "%p.db", "./chain", "wait")
    with contextlib.ExitStack() as running:
        for count in range(40):
            recorder = running.enter_context(started(*command))
            if recorder.stdout.readline() != "ready\n":
                break
        assert count > 0 and recorder.wait(30) == 125
        assert "ulimit -l" in recorder.stderr.read()


def test_env_prints_what_a_shell_can_evaluate():
    shim = BUILD / "libstackfuse-cuda.so"
    if not shim.exists():
        pytest.skip("built without CUDA")
    os.mkdir("it's here")
    program, copy = (Path(shutil.copy(path, "it's here")).resolve() for path in (STACKFUSE, shim))
    script = 'eval "$("$0" env)"; printenv CUDA_INJECTION64_PATH NVTX_INJECTION64_PATH'
    assert run("sh", "-c", script, program).stdout == f"{copy}\n" * 2
    copy.unlink()
    assert shim.name in run(program, "env", status=1).stderr
