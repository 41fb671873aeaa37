"""Who is in scope, and whose a sample is, through fork, exec, threads and namespaces."""
import os
import re
import shlex
from pathlib import Path

from harness import (STACKFUSE, folded, needs_root, recording, run, stackfuse, started, summary,
                     wait_until)
from programs import (CHAIN, HOST, OWN_PIDS, TASKS, assert_whole, await_ready, build, build_plugin,
                      order, query, record)

pytestmark = needs_root


def test_very_short_processes_get_their_share():
    cpu_ms = int(stackfuse("record", "-F", 99, "--", TASKS, "many", 500).stdout)
    stacks, expected = folded(), cpu_ms * 0.099
    assert abs(stacks.weight() - stacks.weight("many") - expected) <= 0.35 * expected
    assert_whole(stacks, "_start", "main", "brief", least=100)


def test_fork_by_any_route_gives_the_child_its_own_identity():
    children = stackfuse("record", "-F", 999, "--", TASKS, "forks").stdout.split()
    assert len(set(children)) == 5
    for pid in children:
        stacks = folded("--pid", pid)
        assert_whole(stacks, "in_child")
        assert not stacks.through("in_parent")
        assert query("SELECT DISTINCT tid FROM cpu_samples WHERE pid = ?", pid) == [(int(pid),)]


def test_sample_inside_exec_has_the_name_that_goes_with_its_command_line():
    record("sh", "-c", "for i in $(seq 300); do /bin/true; done", options=("-F", 4999))
    assert folded().weight("sh", "load_elf_binary_[k]") > 10
    [(mixed,)] = query("SELECT count(*) FROM threads t JOIN processes p ON p.id = t.process "
                       "WHERE t.process_name = 'true' AND p.command LIKE 'sh %'")
    assert mixed == 0


def test_exec_from_a_thread_takes_over_the_process():
    stacks = record(TASKS, "exec")
    assert_whole(stacks, "tasks", "main", "in_parent")
    assert_whole(stacks, "exe", "_start", "main", "brief")
    assert len(query("SELECT DISTINCT pid FROM cpu_samples")) == 1


def test_work_is_the_threads_that_does_it_in_each_of_several_recordings():
    with started(TASKS, "handover") as target:
        await_ready(target)
        for turn in range(0, 6, 2):
            with recording("-p", target.pid, "-F", 999):
                tids = [int(order(target)[0]) for _ in range(2)]
            assert set(query("SELECT tid, thread_name FROM cpu_samples "
                             "WHERE function = 'moving_work'")) == {
                (tids[0], f"worker {turn}"), (tids[1], f"worker {turn + 1}")}
            assert_whole(folded(), "moving_work", least=120)


def test_pid_takes_in_old_and_new_descendants_and_nobody_else():
    old, new, stranger = (build(f"./{name}", "chain.c") for name in ("old", "new", "stranger"))
    with started("sh", "-c", f"{old} 100000 & echo ready; read _; {new} 150; echo ready; wait") \
            as target, started(stranger, 100000):
        await_ready(target)
        with recording("-p", target.pid):
            order(target)
            wait_until(lambda: folded().weight("old"))
    assert {stack[0] for stack in folded().through("leaf")} == {"old", "new"}


def test_thread_id_stands_for_its_process_and_the_recording_ends_with_it():
    with started(TASKS, "old") as target:
        await_ready(target)
        tid = max(set(map(int, os.listdir(f"/proc/{target.pid}/task"))) - {target.pid})
        with recording("-p", tid) as recorder:
            order(target)
            target.stdin.close()
            recorder.wait(30)
    assert query("SELECT DISTINCT pid FROM cpu_samples") == [(target.pid,)]


def test_all_sees_nested_namespaces_under_its_own_ids_and_not_itself():
    near, far, stranger = (build(f"./{name}", "chain.c") for name in ("near", "far", "stranger"))
    with started(stranger, 100000):
        run(*OWN_PIDS, STACKFUSE, "record", "-a", "-F", 999, "--", "sh", "-c",
            f"{near} 150; {shlex.join(OWN_PIDS)} {far} 150")
    stacks = folded()
    assert_whole(stacks.through("near"), "_start", "main", "leaf")
    assert_whole(stacks.through("far"), "_start", "main", "leaf")
    assert not stacks.through("stranger") and not stacks.through("recorder_step")
    [(pid, inner_pid)] = query("SELECT pid, inner_pid FROM processes WHERE command = './far 150'")
    assert inner_pid == 1 < pid < 20


def test_profiler_is_sampled_only_when_asked():
    for option, expected in ("--self", True), ("-g", False):
        run(*OWN_PIDS, STACKFUSE, "record", "-a", "-F", 9973, option, "--", CHAIN, 300)
        assert bool(query("SELECT 1 FROM cpu_samples WHERE pid = 1")) == expected


def test_reused_pid_is_a_new_process():
    for name in "ab":
        build(name, "chain.c", "-no-pie", f"-DLEAF=leaf_{name}")
    script = "for p in a b; do echo 499 > /proc/sys/kernel/ns_last_pid; ./$p 100; done"
    run(*OWN_PIDS, STACKFUSE, "record", "-F", 999, "--", "sh", "-c", script)
    stacks = folded("--pid", 500)
    assert_whole(stacks, "a", "main", "leaf_a")
    assert_whole(stacks, "b", "main", "leaf_b")


def test_time_namespace_changes_nothing():
    for offset in 100000, -5:
        run("unshare", "--time", "--fork", f"--monotonic={offset}", STACKFUSE, "record", "--",
            CHAIN, 300)
        assert_whole(folded(), "main", "leaf")
        [(first, last)] = query("SELECT min(offset_ns), max(offset_ns) FROM cpu_samples")
        assert 0 <= first < last <= summary()["duration_ns"] < 4e9


def test_rank_is_kept_and_the_rest_of_the_environment_is_not():
    stackfuse("record", "--", "env", "RANK=3", "TOKEN=s3cr3t-value", CHAIN, 300)
    assert query("SELECT DISTINCT rank FROM cpu_samples WHERE function = 'leaf'") == [("3",)]
    stackfuse("record", "--", CHAIN, 100, env={**os.environ, "TOKEN": "s3cr3t-value"})
    assert b"s3cr3t" not in Path("stackfuse.db").read_bytes()


def files_held(pid):
    links = [os.path.realpath(path) for path in Path(f"/proc/{pid}/fd").iterdir()]
    return Path(f"/proc/{pid}/maps").read_text() + "\n".join(links)


def test_file_is_let_go_soon_after_its_last_user():
    plugin, program = (Path(path).resolve() for path in (build_plugin("a.so", "leaf_a"),
                                                         build("brief", "chain.c")))
    script = f"echo ready; read _; {program} 100; exec {HOST} {plugin} 100 wait unload wait wait"
    with started("sh", "-c", script) as target:
        await_ready(target)
        with recording("-p", target.pid) as recorder:
            order(target)
            wait_until(lambda: str(plugin) in files_held(recorder.pid))
            order(target)
            wait_until(lambda: not any(str(path) in files_held(recorder.pid)
                                       for path in (plugin, program)))
    assert folded().weight("leaf_a") and folded().weight("leaf")


def test_churn_of_programs_leaves_descriptors_and_memory_flat():
    def footprint(pid):
        anonymous = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
        return len(os.listdir(f"/proc/{pid}/fd")), int(anonymous[1])

    script = (f"while echo ready; read _; do for i in $(seq 700); do cp {CHAIN} p$i; ./p$i 0; "
              "done; rm p*; done")
    with started("sh", "-c", script) as target:
        await_ready(target)
        with recording("-p", target.pid, "-F", 99) as recorder:
            idle, _ = footprint(recorder.pid)
            sizes = []
            for _ in range(2):
                order(target)
                wait_until(lambda: footprint(recorder.pid)[0] <= idle + 5)
                sizes.append(footprint(recorder.pid)[1])
    assert sizes[1] <= sizes[0] + 4096
