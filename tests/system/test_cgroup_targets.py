"""What --cgroup, --container and --pod take in, and how cgroups and state on disk become names."""
import contextlib
import os
import secrets

import pytest

from agents import running_agent
from containers import IMAGE, LAYOUTS, container_host, write_json
from gpu_harness import needs_cuda, serving
from harness import folded, needs_root, recording, stackfuse, started, summary, wait_until
from programs import CHAIN, assert_whole, await_ready, order, query

pytestmark = needs_root
OPTIONS = ("-F", 499, "-o", "stackfuse.db", "--no-dwarf")


@pytest.fixture
def host():
    with container_host() as made:
        yield made


@pytest.fixture
def spinner():
    """Starts a process that spins when it is told to, in the cgroup given."""
    with contextlib.ExitStack() as stack:
        def start(host=None, path=""):
            process = stack.enter_context(started(CHAIN, "wait"))
            await_ready(process)
            if host:
                host.enter(path, process.pid)
            return process
        yield start


def spinning_pids():
    return {pid for pid, in query("SELECT pid FROM cpu_samples JOIN stack_frames USING (stack) "
                                  "WHERE name = 'outer' GROUP BY pid HAVING count(*) >= 30")}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_cgroup_takes_in_late_tasks_and_late_children_and_lets_go_of_leavers(layout, spinner):
    with container_host(layout) as host:
        resident, leaver = spinner(host, "job"), spinner(host, "job/early")
        late, neighbour = spinner(), spinner(host, "job2")
        with recording("--cgroup", f"{host.cgroup}/job", *OPTIONS, wrapper=host.wrapper):
            host.enter("job/late/deeper", late.pid)
            host.enter("job2", leaver.pid)
            for process in resident, leaver, late, neighbour:
                order(process)
    assert spinning_pids() == {resident.pid, late.pid}
    assert not folded("--pid", neighbour.pid)
    assert not folded("--pid", leaver.pid).through("outer")
    assert_whole(folded("--pid", late.pid), "chain", "_start", "main", "leaf", least=30)


@pytest.mark.skipif("v1" not in LAYOUTS, reason="this machine has no cgroup v1")
def test_folder_stands_for_its_own_hierarchy_alone(spinner):
    with container_host("hybrid") as host:
        inside, outside = spinner(), spinner()
        folder = host.mounts["pids"] / host.cgroup[1:]
        host.enter("a", outside.pid)
        (folder / "cgroup.procs").write_text(str(outside.pid))
        (folder / "a/cgroup.procs").write_text(str(inside.pid))
        with recording("--cgroup", folder / "a", *OPTIONS):
            order(inside), order(outside)
    assert spinning_pids() == {inside.pid}


def test_each_kind_of_place_is_named_and_a_move_is_followed(host, spinner):
    pod = dict(pod="cart", namespace="shop")
    places = []
    for manager in "docker", "podman", "containerd", "cri-o":
        id, path = host.announce(f"of-{manager}", manager, pod="shop/cart")
        places.append((path, dict(id=id, name=f"of-{manager}", image=IMAGE, runtime=manager,
                                  **(pod if manager in ("containerd", "cri-o") else {}))))
    places += [("system.slice/slurmstepd.scope/job_42/step_0/user/task_0", dict(job="42")),
               ("system.slice/cron.service", dict(unit="cron.service")),
               (f"docker/{'5' * 64}", dict(id="5" * 64, runtime="docker"))]
    process = spinner(host)
    with recording(*host.target, *OPTIONS):
        for path, _ in places:
            host.enter(path, process.pid)
            order(process)
    keys = "id", "name", "image", "runtime", "pod", "namespace", "job", "unit"
    found = [each for each in summary()["containers"] if each["samples"] >= 30]
    assert sorted([each[key] for key in keys] for each in found) == sorted(
        [names.get(key, "") for key in keys] for _, names in places)


@pytest.mark.parametrize("usual, actual", [
    ("run", "run/k3s"), ("run", "run/k0s"), ("run", "var/snap/microk8s/common/run"),
    ("var/lib/docker", "var/snap/docker/common/var-lib-docker"), ("var/lib/docker", "data/docker")])
def test_state_is_found_in_the_other_places_that_it_is_kept(host, usual, actual):
    id, path = host.announce("web", "containerd" if usual == "run" else "docker")
    host.make(path)
    write_json(host.root / "etc/docker/daemon.json", {"data-root": "/data/docker"})
    (host.root / usual).rename("state")
    os.renames("state", host.root / actual)
    # With a namesake, the refusal lists it, and nothing need be recorded.
    host.make(host.announce("web", "podman")[1])
    assert id[:12] in stackfuse("record", "--container", "web", *host.options, "-d", "1ms",
                                status=125).stderr


def test_name_that_is_written_late_reaches_earlier_samples(host, spinner):
    id = "7" * 64
    process = spinner(host, f"system.slice/docker-{id}.scope")
    with recording(*host.target, *OPTIONS):
        order(process)
        wait_until(spinning_pids)
        host.announce("slow", id=id)
        wait_until(lambda: query("SELECT 1 FROM containers WHERE name = 'slow'"))
    assert query("SELECT DISTINCT container_name FROM cpu_samples") == [("slow",)]


def test_pod_takes_in_a_later_container_and_recording_ends_with_it(host, spinner):
    _, path = host.announce("app", "containerd", pod="shop/cart")
    first = spinner(host, path)
    other = spinner(host, host.announce("app", "containerd", pod="test/cart")[1])
    with recording("--pod", "shop/cart", *host.options, *OPTIONS) as recorder:
        later = spinner(host, host.announce("sidecar", "containerd", pod="shop/cart")[1])
        for process in first, other, later:
            order(process)
        wait_until(lambda: len(spinning_pids()) == 2)
        host.remove(os.path.dirname(path))
        assert recorder.wait(60) == 0
    assert spinning_pids() == {first.pid, later.pid}
    assert_whole(folded("--container", "shop/cart/sidecar"), "_start", "leaf", least=30)


def test_target_that_is_ambiguous_or_absent_is_refused_with_the_candidates(host):
    for space, id in ("shop", "ab1"), ("test", "ab2"):
        host.make(host.announce("app", "cri-o", pod=f"{space}/cart", id=id.ljust(64, "0"))[1])

    def refusal(*target):
        return stackfuse("record", *target, *host.options, "-d", "1ms", status=125).stderr

    for target in ("--container", "app"), ("--container", "ab"):
        assert all(text in refusal(*target) for text in (
            "could be any of", "ab1000000000  shop/cart/app", "ab2000000000  test/cart/app"))
    assert all(text in refusal("--pod", "cart") for text in ("2 pods", "shop/cart", "test/cart"))
    assert 'no running container is called "nobody"' in refusal("--container", "nobody")
    assert "there is no cgroup" in refusal("--cgroup", f"{host.cgroup}/absent")
    assert "there is no cgroup" in refusal("--cgroup", host.root)
    assert not os.path.exists("stackfuse.db")


def test_bad_state_costs_only_the_name_and_a_nested_cgroup_cannot_take_anothers(host, spinner):
    ids = [digit * 64 for digit in "12345"]
    paths = [host.announce("web", id=id)[1] for id in ids]
    states = [host.root / f"var/lib/docker/containers/{id}/config.v2.json" for id in ids]
    states[0].write_text("[" * 1_000_000)
    states[1].unlink(), os.mkfifo(states[1])
    write_json(host.root.parent / "outside.json", {"Name": "/outside"})
    states[2].unlink(), states[2].symlink_to(host.root.parent / "outside.json")
    write_json(states[3], {"Name": "/a\x1b[2J\nb", "Config": []})
    paths[4] = f"{host.announce('tenant')[1]}/{paths[4]}"
    process = spinner(host)
    with recording(*host.target, *OPTIONS):
        for path in paths:
            host.enter(path, process.pid)
            order(process)
    assert sorted(each["title"] for each in summary()["containers"]) == [
        *(id[:12] for id in ids[:3]), "a?[2J?b", "tenant"]


def test_agent_follows_a_container_that_is_made_anew(host, spinner):
    """While it is away, its name must not be taken for the start of another's ID."""
    def spins_in_history(id, process):
        return order(process) or agent.stacks("--container", id).weight("leaf") >= 30

    name = secrets.token_hex(6)
    host.make(host.announce("other", id=name.ljust(64, "0"))[1])
    old_id, path = host.announce(name)
    old = spinner(host, path)
    with running_agent("--container", name, "-F", 499, *host.options) as agent:
        wait_until(lambda: spins_in_history(old_id, old), 60)
        host.remove(path)
        wait_until(lambda: "The target has ended" in agent.log(), 60)
        new_id, path = host.announce(name)
        new = spinner(host, path)
        wait_until(lambda: spins_in_history(new_id, new), 60)
        agent.stop()
    assert {each["id"] for each in agent.summary("--container", name)["containers"]} == {
        old_id, new_id}


@needs_cuda
def test_idle_cuda_process_that_is_moved_in_is_traced(host):
    """At any higher rate, a sample would soon make it known."""
    with serving() as server, recording(*host.target, *OPTIONS, "-F", 1):
        host.enter("slurm/uid_0/job_7/step_0", server.pid)
        server.wait_until_traced()
        server("kernels sync")
    assert query("SELECT name, job FROM gpu_operations") == [("plain", "7")]
