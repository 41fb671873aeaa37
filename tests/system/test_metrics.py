"""The agent's /metrics and /healthz."""
import contextlib
import os
import re
import shutil
import signal
import socket
import time
from pathlib import Path

import pytest

import agents
from containers import container_host
from fleet import History, Server, agent, pushing
from harness import ROOT, STACKFUSE, WORKLOADS, folded, needs_root, run, started, wait_until
from packages import CACHE, apt_download, apt_names

pytestmark = needs_root
ENDED = 503, "the target has ended\n"
HOSTILE = 'a"} 1\nforged{x="\\'


def promtool():
    """Debian's package is only unpacked, because installing it would start a server."""
    program = Path(shutil.which("promtool") or CACHE / "promtool")
    if not program.exists():
        if not shutil.which("apt-get"):
            pytest.skip("promtool is not installed")
        apt_download("promtool" if apt_names("^promtool$") else "prometheus")
        [package] = Path().glob("*.deb")
        run("dpkg-deb", "-x", package, "unpacked")
        CACHE.mkdir(parents=True, exist_ok=True)
        Path(shutil.move("unpacked/usr/bin/promtool", f"{program}.{os.getpid()}")).rename(program)
    return program


@pytest.fixture(scope="module", autouse=True)
def stalled(tmp_path_factory):
    """An agent of which only the server runs. Its ten seconds pass during the other tests."""
    with contextlib.ExitStack() as held:
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(tmp_path_factory.mktemp("stalled"))
            running = held.enter_context(agent())
        wait_until(lambda: running.get("/healthz")[0] == 200, timeout=60)
        stopped = [pid for pid, name in running.processes().items() if name != "stackfuse-fleet"]
        for pid in stopped:
            os.kill(pid, signal.SIGSTOP)
        yield running, stopped


def test_containers_are_totalled_within_bounds_and_their_names_stay_text():
    with pushing("otlp", Server(), "--max-series", "4") as running:
        running.catch_up()
        with History(sequence=1000, folder="made") as history:
            cart = dict(container="app", pod="cart-0", namespace="shop")
            history.sample("work", count=150, id="first", rank="0", **cart)
            history.sample("work", count=100, id="restarted", rank="1", **cart)
            history.operation("gemm", 1_500_000_001, id="first", **cart)
            history.wait("sleep", weight_ns=3 * 10**9, id="first", **cart)
            history.sample("work", id="hostile", container=HOSTILE)
            history.sample("work", count=2, job="42", unit="slurmstepd.scope")
            history.sample("work", count=3)
            for number in range(100):
                history.sample("work", id=number, container=f"c{number}")
            history.operation("gemm", 5, id="late", container="late")
        history.path.rename(Path("history", history.path.name))
        assert wait_until(lambda: running.series("cpu_seconds_total")) == {
            'namespace="shop",pod="cart-0",container="app"': 2.5,
            r'container="a\"} 1?forged{x=\"\\"': 0.01,
            'slurm_job="42",unit="slurmstepd.scope"': 0.02, "": 0.03, 'container="[other]"': 1}
        assert running.metric("gpu_seconds_total", pod="cart-0") == 1.500000001
        assert running.metric("wait_seconds_total", pod="cart-0") == 3
        page = running.get("/metrics")[1]
    run(promtool(), "check", "metrics", input=page)
    documented = (ROOT / "docs/fleet.md").read_text()
    assert not [name for name in re.findall(r"# TYPE stackfuse_(\w+)", page)
                if f"`{name}`" not in documented]
    assert 'stackfuse_losses_total{kind="samples",cause="ring_full"} 0\n' in page


def test_live_totals_agree_with_the_history_across_rotations():
    with started(WORKLOADS / "chain", "wait") as work, started("sleep", "600") as idle:
        with agent("-p", idle.pid, "-F", "500", "--rotate", "1s", target=work) as running:
            wait_until(lambda: running.get("/healthz") == (200, "ok\n"))
            for files in 2, 3:
                print(file=work.stdin, flush=True)
                wait_until(lambda: len(list(Path("history").glob("*.db"))) >= files)
            work.stdin.close()
            work.wait(60)
            agents.Agent(running.process, "history", ()).wait_stored()
            wait_until(lambda: round(running.metric("cpu_seconds_total") * 500)
                       == running.metric("samples_total") == folded("history").total() > 0)

            # Nothing runs now, which is no fault.
            assert running.get("/healthz")[0] == 200 and running.metric("healthy") == 1
            memory = sum(int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
                             [1]) << 10 for pid in running.processes())
            assert memory / 2 < running.metric("agent_memory_bytes") < memory * 2
            wait_until(lambda: running.metric("agent_cpu_seconds_total") > 0)
            assert running.metric("history_bytes") > 0
            running.stop()


def test_slow_and_rude_clients_keep_nobody_out():
    with agent() as running, contextlib.ExitStack() as held:
        def connect(data):
            client = held.enter_context(socket.create_connection(("127.0.0.1", running.port), 30))
            with contextlib.suppress(ConnectionError):
                client.sendall(data)
            return client

        service = running.pid_of("stackfuse-fleet")
        slow = [connect(b"GET /metrics HTTP/1.1\r\nHost: ") for _ in range(200)]
        for data in (b"\x16\x03\x01" + bytes(range(256)), b"GET /" + b"a" * 10**6,
                     b"GET /metrics HTTP/1.1\r\n" + b"A: b\r\n" * 10**5,
                     b"POST /metrics HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\nx",
                     b"GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n" * 100):
            connect(data)
        assert "stackfuse_build_info" in running.get("/metrics")[1]
        for client in slow[:150]:
            client.settimeout(5)  # within the idle limit, and it was closed before that answer
            with contextlib.suppress(ConnectionError):
                assert client.recv(1) == b""
        assert running.get("/../etc/passwd")[0] == 404
        assert running.get("/metrics", "DELETE")[0] == 405
        assert running.get("/metrics?x=1", "HEAD") == (200, "")
        assert len(os.listdir(f"/proc/{service}/fd")) < 50
        status = Path(f"/proc/{service}/status").read_text()
        assert int(re.search(r"CapPrm:\s*(\w+)", status)[1], 16) in (0, 2, 4)  # CAP_DAC_*
        running.stop()


def test_an_address_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, started("sleep", "600") as idle:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        result = run(STACKFUSE, "agent", "--dir", "history", "-p", idle.pid, "--listen", address,
                     status=1)
    assert f"cannot listen on {address}: Address already in use" in result.stderr


def test_closed_standard_streams_are_not_taken_by_its_own_descriptors():
    with started("sleep", "600") as idle, started(
            "sh", "-c", 'exec "$@" <&- >&- 2>&-', "-", STACKFUSE, "agent", "--dir", "history",
            "-p", idle.pid) as process:
        wait_until(lambda: list(Path().glob("history/*.db")), timeout=60)
        assert {os.readlink(f"/proc/{process.pid}/fd/{fd}") for fd in range(3)} == {"/dev/null"}


def test_health_fails_once_the_target_has_ended():
    with started("sleep", "600") as target, agent(target=target) as running:
        wait_until(lambda: running.get("/healthz")[0] == 200, timeout=60)
        target.kill()
        target.wait()
        wait_until(lambda: running.get("/healthz") == ENDED, timeout=60)


def test_health_fails_while_the_targets_cgroup_is_gone():
    with container_host() as host:
        host.make("job")
        with agent(target=("--cgroup", f"{host.cgroup}/job")) as running:
            wait_until(lambda: running.get("/healthz")[0] == 200, timeout=60)
            host.remove("job")
            wait_until(lambda: running.get("/healthz") == ENDED, timeout=60)


def test_health_fails_while_recording_stands_still(stalled):
    running, stopped = stalled
    wait_until(lambda: time.sleep(0.2) or running.get("/healthz")[0] != 200, timeout=60)
    assert running.get("/healthz") == (503, "recording has stopped\n")
    wait_until(lambda: running.series("healthy") == {"": 0})
    for pid in reversed(stopped):
        os.kill(pid, signal.SIGCONT)
    wait_until(lambda: running.get("/healthz")[0] == 200, timeout=60)
    running.stop()
