"""The agent's history: rotation, limits and mishaps, and what it lets go of."""
import contextlib
import errno
import os
import shutil
import sys
import time
from pathlib import Path

import pytest

from agents import running_agent
from containers import container_host
from gpu_harness import PLAIN, needs_cuda, serving
from harness import (ROOT, STACKFUSE, WORKLOADS, folded, needs_root, run, stackfuse, started,
                     wait_until)
from programs import await_ready, query
from recordings import EPOCH, SECOND, Recording

pytestmark = needs_root
CHAIN = WORKLOADS / "chain"


def files():
    return sorted(Path("history").glob("*.db"))


def column(statement):
    return [value for path in files() for value, in query(statement, path=path)]


def wait_for_rotation():
    newest = files()[-1]
    wait_until(lambda: files()[-1] > newest)


@contextlib.contextmanager
def shell(*wrapper):
    """Yields its PID, and a function that runs a script in it and returns once that is done."""
    with started(*wrapper, "sh", "-e", stderr=None) as process:
        def do(script):
            print(f"{script}\necho done", file=process.stdin, flush=True)
            assert process.stdout.readline() == "done\n"

        do(":")
        yield process.pid, do


def test_rotation_loses_and_doubles_no_sample(monkeypatch):
    monkeypatch.setenv("MALLOC_PERTURB_", "85")  # what a turn has freed must not be used again
    with shell() as (pid, do), running_agent("-p", pid, "-F", 997, "--rotate", "1s",
                                             "--stats", "--buffer-size", 64) as agent:
        do(f"{CHAIN} 60000 & a=$!; {sys.executable} {ROOT}/tests/workloads/python/ladder.py 3 60000"
           " & b=$!")
        wait_until(lambda: agent.stacks().weight("rung1 (module0.py)_[p]"))
        wait_for_rotation()
        wait_for_rotation()
        do("kill $a $b; wait")
        agent.stop()
    total = agent.summary()
    assert total["samples"] == agent.samples_taken() and total["gaps"] == []
    assert total["complete"]
    assert sorted(os.listdir("history")) == [path.name for path in files()]
    parts = [folded(path) for path in files()]
    assert sum(parts, type(parts[0])()) == agent.stacks()
    # Each file names its own frames, and unwinding goes on after the rules are forgotten.
    for chain in ("_start", "main", "outer", "leaf"), ("_start", "rung1 (module0.py)_[p]"):
        assert sum(part.weight(*chain) > 0 for part in parts) >= 2


@needs_cuda
def test_rotation_loses_and_doubles_no_gpu_work():
    with serving() as server, running_agent("-p", server.pid, "--rotate", "1s") as agent:
        server.wait_until_traced()
        last, launched = int(files()[-1].name.split("-")[1]) + 2, 0
        while len(files()) < last or not launched:
            server("kernels=5 sleep=20")
            launched += 5
        server("sync sleep=250")
        wait_until(lambda: agent.stacks("--metric", "gpu").weight() >= launched * 1000)
        agent.stop()
    stacks = agent.stacks("--metric", "gpu")
    assert stacks.weight() == stacks.weight("main", PLAIN) == launched * 1000


def test_kill_keeps_all_that_was_committed_and_leaves_a_gap():
    with shell() as (pid, do):
        with running_agent("-p", pid, "-F", 499) as agent:
            do(f"{CHAIN} 100")
            agent.wait_stored()
            before, ends = agent.stacks(), set()

            def commits_came_a_second_apart():
                ends.add(end_ns := agent.stored_until_ns())
                return any(0 < end_ns - other < 1.2 * SECOND for other in ends)

            wait_until(commits_came_a_second_apart, timeout=60)
            agent.kill()
        killed_ns = time.time_ns()
        shutil.copytree("history", "backup", ignore=shutil.ignore_patterns("*-shm"))
        assert run("unshare", "-m", "sh", "-ec", 'mount -n --bind -o ro backup backup; "$@"', "sh",
                   STACKFUSE, "report", "backup", "--format", "folded"
                   ).stdout == agent.report("--format", "folded")
        assert before.weight("main", "leaf") and not before - agent.stacks()
        # A file that is being read is not tidied until the next one begins.
        logs = list(Path("history").glob("*-wal"))
        with running_agent("-p", pid, "-F", 499,
                           unread_until=lambda: not any(map(Path.exists, logs))) as agent:
            agent.stop()
    assert not before - agent.stacks()
    gap, = agent.summary()["gaps"]
    assert max(ends) <= gap["start_ns"] < killed_ns < gap["start_ns"] + gap["duration_ns"]
    assert "Nothing was recorded for" in agent.report()
    assert sorted(os.listdir("history")) == [path.name for path in files()]


def test_full_disk_is_survived_and_what_it_cost_is_counted():
    os.mkdir("disk")
    with shell("unshare", "-m") as (pid, do):
        do("mount -t tmpfs -o size=4m none disk")
        with running_agent("-p", pid, "-F", 499, "--stats", folder="disk/history",
                           wrapper=("nsenter", "-t", pid, "-m", f"--wd=/proc/{pid}/cwd")) as agent:
            do(f"{CHAIN} 100")
            agent.wait_stored()
            before = agent.stacks()
            with open(f"/proc/{pid}/cwd/disk/filler", "wb", buffering=0) as filler:
                def fill():
                    with pytest.raises(OSError) as failure:
                        while True:
                            filler.write(bytes(4096))
                    assert failure.value.errno == errno.ENOSPC

                wait_until(lambda: fill() or do(f"{WORKLOADS}/stacks paths 200") or
                           "No space left" in agent.log(), timeout=90)
                fill()
                do(f"{CHAIN} 100")
                assert before.weight("main", "leaf") and not before - agent.stacks()
                filler.truncate(0)
            agent.wait_stored()
            do(f"{WORKLOADS}/stacks split 100")
            agent.stop()
        total = agent.summary()
        assert not before - agent.stacks() and agent.stacks().weight("main", "split")
    assert total["gaps"] and "again." in agent.log()
    assert total["samples"] + total["losses"].get("not_stored", 0) == agent.samples_taken()


def old_file(sequence, age, megabytes=0):
    start = int(time.time()) - age
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(start))
    path = Path(f"history/stackfuse-{sequence:08}-{stamp}-10s.db")
    with Recording(path, start=start - EPOCH // SECOND) as recording:
        recording.database.execute(f"CREATE TABLE padding AS SELECT zeroblob({megabytes << 20})")
    return path


@pytest.mark.parametrize("limit", [("--retain", "150m"), ("--max-size", "8M")], ids=["age", "size"])
def test_oldest_files_go_and_nothing_else(limit):
    os.mkdir("history", 0o700)
    old = [old_file(i + 1, (4 - i) * 3600, megabytes=2) for i in range(4)]
    others = [shutil.copy(old[0], f"history/{name}") for name in ("mine.db", f"{old[0].name}.x")]
    with started("sleep", 600) as idle:
        stackfuse("agent", "--dir", "history", "-p", idle.pid, "-d", "10ms", *limit)
    assert [path for path in old if path.exists()] == old[2:]
    assert all(map(os.path.exists, others))


def test_deleted_history_is_begun_again_and_a_second_agent_is_refused():
    with started("sleep", 600) as idle, running_agent("-p", idle.pid) as agent:
        assert "another agent" in stackfuse("agent", "--dir", "history", "-p", idle.pid,
                                            status=1).stderr
        files()[0].unlink()
        wait_until(files)
        agent.stop()
    assert agent.summary()["complete"]


def open_paths(agent):
    paths = []
    for pid in agent.pids():
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                paths.append(os.readlink(link))
        paths += Path(f"/proc/{pid}/maps").read_text().splitlines()
    return "\n".join(paths)


def test_short_programs_on_a_private_mount_are_named_and_then_let_go():
    """Each is deleted long before the agent's next second, and only a wake-up gets it opened."""
    os.mkdir("private")
    with shell() as (pid, do), running_agent("-p", pid, "-F", 499) as agent:
        do(f"""unshare -m sh -ec 'mount -t tmpfs none private
            for i in $(seq 10); do
                cp {CHAIN} private/brief; private/brief 50; rm private/brief
            done'""")
        agent.wait_stored()
        stacks = agent.stacks("--comm", "brief")
        assert stacks.weight("main", "outer", "leaf") > stacks.weight() / 2
        wait_until(lambda: "private/brief" not in open_paths(agent))


def test_container_that_has_gone_is_found_by_name_in_each_of_its_files():
    with container_host() as host, running_agent(*host.target, "-F", 499, "--rotate",
                                                 "1s") as agent:
        with host.run("web", "/app/chain", "wait", manager="docker") as web:
            for _ in range(2):
                await_ready(web)
                print(file=web.stdin, flush=True)
                wait_for_rotation()
            await_ready(web)
        with host.run("db", "/app/chain", "wait", manager="docker") as db:
            await_ready(db)
            print(file=db.stdin, flush=True)
            await_ready(db)
            agent.wait_stored()
        agent.stop()
    web, db = (agent.stacks("--from", "-10m", "--container", name).weight("main", "leaf")
               for name in ("web", "db"))
    assert web and db and web + db == agent.stacks().weight("main", "leaf")


def test_commands_are_cut_only_when_short_processes_abound():
    command = f"{CHAIN} {'0' * 200}8"
    with shell() as (pid, do), running_agent("-p", pid, "-F", 997) as agent:
        do(f"for i in $(seq 60); do {command}; done")
        agent.stop()
    stored = [text for text in column("SELECT command FROM processes ORDER BY id")
              if text and text.startswith(command[:40])]
    assert stored[:10] == [command] * 10 and set(stored) == {command, command[:48] + "…"}


@pytest.mark.parametrize("options, has_lines", [((), False), (("--dwarf",), True)])
def test_lines_are_read_only_on_request(options, has_lines):
    run("gcc", "-O2", "-g", "-D_GNU_SOURCE", "-o", "chain", ROOT / "tests/workloads/chain.c")
    with started("./chain", 60000) as target, running_agent("-p", target.pid, "-F", 499,
                                                            *options) as agent:
        wait_until(lambda: agent.stacks().weight("main", "leaf"))
        agent.stop()
    assert any(column("SELECT line FROM frames")) == has_lines


@pytest.mark.parametrize("words, cause", [
    ("--rotate 10ms", "1s to 7d"), ("--retain soon", "12h or 30d"), ("--max-size 1K", "4M or more"),
    ("--max-size 1GG", "4M or more"), ("history", "a folder follows --dir")])
def test_wrong_usage_is_explained(words, cause):
    assert cause in stackfuse("agent", "--dir", "history", "-p", os.getpid(), *words.split(),
                              status=2).stderr
    assert not os.listdir()
