"""Real containers: their names, their files and their PIDs, from outside and from within."""
import ctypes
import os
import select
import struct
from pathlib import Path

import pytest

from containers import IMAGE, LAYOUTS, container_host
from gpu_harness import SHIM, STANDIN, STEPS, Server, gpu_stacks, losses, needs_cuda
from harness import STACKFUSE, folded, needs_root, recording, summary, wait_until
from programs import CHAIN, assert_whole, await_ready, build, order, query

pytestmark = needs_root
OPTIONS = ("-F", 499, "-o", "stackfuse.db", "--no-dwarf")
IN_UNMOUNT = 0x2000


@pytest.fixture
def host():
    with container_host() as made:
        yield made


def await_stored(name):
    """A starved recorder could otherwise come too late for the container's state and files."""
    wait_until(lambda: query("SELECT 1 FROM cpu_samples WHERE container_name = ? AND "
                             "process_name IN ('x', 'chain')", name))


@pytest.mark.parametrize("layout, runtime", [*((each, "runc") for each in LAYOUTS), ("v2", "crun")])
def test_container_is_recorded_by_name_without_its_neighbour(layout, runtime):
    with container_host(layout) as host, \
            host.run("web", "/app/chain", "wait", runtime=runtime) as web, \
            host.run("web2", "/app/chain", "wait", runtime=runtime) as neighbour:
        await_ready(web), await_ready(neighbour)
        with recording("--container", "web", *host.options, *OPTIONS, wrapper=host.wrapper):
            order(web), order(neighbour)
    assert_whole(folded("--container", "web"), "chain", "_start", "main", "outer", "leaf", least=30)
    assert query("SELECT DISTINCT pid, container_name, image FROM cpu_samples") == [
        (web.host_pid, "web", IMAGE)]
    assert query("SELECT inner_pid FROM processes WHERE pid = ?", web.host_pid) == [(1,)]
    assert query("SELECT runtime FROM containers") == [(runtime,)]


def test_two_images_with_different_programs_at_one_path_keep_their_names_after_they_end(host):
    programs = {name: build(f"{name}.exe", "chain.c", f"-DLEAF={name}", "-Wl,--build-id=none")
                for name in ("alpha", "omega")}
    with recording(*host.target, *OPTIONS):
        with host.run("alpha", "/app/x", "wait", files={"/app/x": programs["alpha"]}) as alpha, \
                host.run("omega", "/app/x", "wait", files={"/app/x": programs["omega"]}) as omega:
            await_ready(alpha), await_ready(omega)
            order(alpha), order(omega)
            await_stored("omega")
    assert not os.listdir(host.root / "run/runc")
    for name, other in ("alpha", "omega"), ("omega", "alpha"):
        assert_whole(folded("--container", name), "x", "_start", "main", name, least=30)
        assert not folded("--container", name).through(other)


def test_pid_namespace_within_a_container_and_its_waits(host):
    with host.run("web", "unshare", "--pid", "--fork", "/app/chain", "wait", manager="docker",
                  capabilities=["SYS_ADMIN"]) as web:
        await_ready(web)
        children = Path(f"/proc/{web.host_pid}/task/{web.host_pid}/children").read_text()
        with recording("--container", web.id[:8], "--wait", *host.options, *OPTIONS):
            order(web)
    assert_whole(folded("--pid", children.strip()), "chain", "_start", "leaf", least=30)
    assert {(web.host_pid, 1), (int(children), 1)} <= set(query(
        "SELECT pid, inner_pid FROM processes"))
    assert set(query("SELECT pid, container_name, container_id FROM thread_waits")) == {
        (pid, "web", web.id) for pid in (web.host_pid, int(children))}


POWERS = ["BPF", "PERFMON", "SYS_PTRACE", "DAC_READ_SEARCH", "CHECKPOINT_RESTORE", "SYSLOG"]


def test_profiler_in_a_container_records_its_own_namespace(host):
    with host.run("tool", "/app/stackfuse", "record", "-a", "-F", 499, "-o", "/out/stackfuse.db",
                  "--", "/app/chain", 200, files={"/app/stackfuse": STACKFUSE, "/app/chain": CHAIN},
                  binds={"/out": Path.cwd()}, capabilities=POWERS,
                  namespaces=("pid", "cgroup")) as tool:
        assert tool.wait(120) == 0, tool.stderr.read()
    assert_whole(folded(), "chain", "_start", "main", "leaf", least=30)
    assert set(query("SELECT pid = inner_pid FROM processes")) == {(1,)}


@pytest.mark.parametrize("shares_pids", [True, False])
def test_profiler_in_a_container_reaches_another_or_says_how(host, shares_pids):
    with host.run("web", "/app/chain", "wait", manager="containerd", pod="shop/cart") as web, \
            host.run("tool", "/app/stackfuse", "record", "--pod", "shop/cart", "--host-root",
                     "/host", "--cgroup", f"{host.cgroup}/kubepods", "-F", 499,
                     "-o", "/out/stackfuse.db", "--", "head", "-n1",
                     files={"/app/stackfuse": STACKFUSE}, capabilities=POWERS,
                     binds={"/out": Path.cwd(), "/host": host.root,
                            "/sys/fs/cgroup": "/sys/fs/cgroup"},
                     namespaces=("cgroup",) if shares_pids else ("pid",)) as tool:
        await_ready(web)
        messages = ""
        while "stackfuse: recording " not in messages:
            messages += (line := tool.stderr.readline())
            assert line, messages
        order(web)
        messages += tool.communicate("\n", 120)[1]
    assert ("--pid=host" not in messages) == shares_pids, messages
    if shares_pids:
        assert_whole(folded("--pod", "shop/cart"), "chain", "_start", "leaf", least=30)


@needs_cuda
def test_cuda_in_a_container_with_its_own_copy_of_the_shim(host):
    files = {f"/opt/cuda/{path.name}": path for path in STANDIN.glob("*.so*")}
    files |= {"/app/steps": STEPS, "/opt/stackfuse.so": SHIM}
    env = {"LD_LIBRARY_PATH": "/opt/cuda", "CUDA_INJECTION64_PATH": "/opt/stackfuse.so"}

    def trainer(name):
        return host.run(name, "/app/steps", "init", "serve", files=files, env=env, manager="cri-o",
                        pod="ml/train")

    def train(server):
        server.wait_until_traced()
        server("threads=50 sync")

    with trainer("early") as early:
        server = Server(early)
        with recording("--pod", "ml/train", *host.options, *OPTIONS), trainer("late") as late:
            train(server), train(Server(late))
            late.communicate(timeout=60)
    assert query("SELECT container_name, pod, image, pid, count(*) FROM gpu_operations "
                 "GROUP BY 1, 2, 3, 4") == [("early", "train", IMAGE, early.host_pid, 200),
                                            ("late", "train", IMAGE, late.host_pid, 200)]
    assert gpu_stacks("--container", "late").weight("run_worker") == 200_000
    assert losses() == {}


def test_ended_containers_file_systems_are_let_go_while_recording_goes_on(host):
    """The kernel says IN_UNMOUNT only when the last reference to a file system has gone."""
    libc = ctypes.CDLL(None)
    with open(libc.inotify_init1(os.O_CLOEXEC), "rb", buffering=0) as events, \
            recording(*host.target, *OPTIONS) as recorder:
        with host.run("web", "/app/chain", "wait") as web:
            await_ready(web), order(web)
            await_stored("web")
            watches = {libc.inotify_add_watch(events.fileno(), path.encode(), IN_UNMOUNT)
                       for path in (web.layer, f"/proc/{web.host_pid}/root")}
            assert len(watches - {-1}) == 2
        while watches:
            assert select.select([events], [], [], 30)[0], "a file system is still held"
            watches -= {watch for watch, mask, _, _ in struct.iter_unpack("iIII", events.read(4096))
                        if mask & IN_UNMOUNT}
        assert recorder.poll() is None
    assert_whole(folded("--container", "web"), "_start", "leaf", least=30)
    assert [each["name"] for each in summary()["containers"]] == ["web"]
