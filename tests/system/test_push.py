"""What an agent sends to Pyroscope and over OTLP, and what it does when a server fails."""
import email.utils
import os
import re
import signal
import time
from pathlib import Path

import pytest

from containers import container_host
from fleet import CLOSE, HANG, History, Server, agent, in_turn, pushing, refusal
from gpu_harness import needs_cuda, serving
from harness import WORKLOADS, folded, needs_root, run, started, wait_until
from recordings import SECOND, TRUNCATED, alter

pytestmark = needs_root


def three_services():
    """Returns the stacks. Each service takes a request."""
    with History() as history:
        for count, name in enumerate("abc", 1):
            history.sample("main", name, count=count, id=name, container=name)
    return {("app", "main", name): count for count, name in enumerate("abc", 1)}


def test_every_metric_arrives_with_its_stacks_and_labels():
    cart = dict(id="c" * 64, container="app", pod="cart-0", namespace="shop", rank="3",
                comm="python")
    with History() as history:
        history.sample(("native", "main", "/src/main.c", 7), ("inlined", "inner", "/src/a.h", 20),
                       ("python", "step", "/w/t.py", 3), ("kernel", "ksys_read"), count=5, **cart)
        history.sample(TRUNCATED, "read", pid=11, unit="cron.service")
        history.sample("tiny", pid=12, id="ab" * 32)
        history.sample("solve", pid=13, job="42")
        history.sample("plain", pid=14)
        history.wait("main", ("mark", "[blocked]"), weight_ns=900, **cart)
        history.operation("gemm", 700, history.launch("main", p=0.5, ranges=["epoch"], **cart),
                          **cart)
        history.operation("gemm", 600, history.launch(p=0.5, ranges=["epoch"], **cart), **cart)
        history.operation("stray", 11, **cart)
        for label in ("cost-centre", "7"), ("__name__", "forged"), ("pod", "fallback"):
            history.add("labels", *label)
    with Server() as pyroscope, Server() as otlp:
        with agent("--pyroscope", pyroscope.url + "/prefix/", "--interval", "1s",
                   "--otlp", otlp.url + "/v1development/profiles") as running:
            running.catch_up()
            assert running.metric("push_sent_events_total", protocol="otlp") == 13
            assert running.metric("push_up") == 2 and not running.dropped()

    for server in pyroscope, otlp:
        assert server.stacks() == {
            ("python", "main", "inner", "step (t.py)", "ksys_read"): 5, ("app", "tiny"): 1,
            ("app", "[truncated]", "read"): 1, ("app", "solve"): 1, ("app", "plain"): 1}
        assert server.stacks("gpu") == {("python", "epoch", "main", "gemm"): 1300,
                                        ("python", "[no launch stack]", "stray"): 11}
        assert server.stacks("off_cpu") == {("python", "main", "[blocked]"): 900}
        assert all(0 <= each["start"] - history.start_ns - SECOND < SECOND // 10
                   and each["duration"] == SECOND for each in server.profiles)
    assert {(each["labels"]["__name__"], each["type"]) for each in pyroscope.profiles} == {
        ("process_cpu", "cpu:nanoseconds:cpu:nanoseconds"),
        ("gpu", "gpu:nanoseconds:gpu:nanoseconds"),
        ("off_cpu", "off_cpu:nanoseconds:off_cpu:nanoseconds")}
    assert {(each["type"], each["period"]) for each in otlp.profiles} == {
        ("samples:count:cpu:nanoseconds", 10**7), ("gpu:nanoseconds:gpu:nanoseconds", 1),
        ("off_cpu:nanoseconds::", 0)}
    assert [each["labels"]["service_name"] for each in pyroscope.profiles[:5]] == [
        "shop/app", "cron.service", "ab" * 6, "slurm", "host"]
    assert pyroscope.profiles[0]["labels"] == dict(
        __name__="process_cpu", service_name="shop/app", host="alpha", namespace="shop",
        pod="cart-0", container="app", rank="3", cost_centre="7")
    assert otlp.profiles[0]["labels"] == {
        "service.name": "shop/app", "host.name": "alpha", "k8s.namespace.name": "shop",
        "k8s.pod.name": "cart-0", "container.name": "app", "rank": "3", "cost_centre": "7"}
    details = otlp.profiles[0]["details"]
    assert details["main"] == ["/src/main.c", 7, "/home/USERNAME/my work/app", {
        "process.executable.build_id.gnu": "abcd", "profile.frame.type": "native"}]
    assert details["step (t.py)"] == ["/w/t.py", 3, "", {"profile.frame.type": "cpython"}]
    Path("cpu.pb.gz").write_bytes(bytes.fromhex(pyroscope.profiles[0]["pprof"]))
    assert "50ms ksys_read step (t.py) inner (inline) main python" in " ".join(
        run("go", "tool", "pprof", "-traces", "cpu.pb.gz").stdout.split())


def test_a_live_profile_arrives_whole_through_rotation_an_outage_and_a_kill():
    with Server() as pyroscope, Server(listening=False) as otlp, \
            started(WORKLOADS / "chain", "600000") as work:
        options = "--pyroscope", pyroscope.url, "--otlp", otlp.url, "--rotate", "1s", "-F", "499"
        with agent(*options, target=work) as running:
            wait_until(lambda: len(list(Path("history").glob("*.db"))) > 2 and pyroscope.profiles)
            wait_until(lambda: running.metric("push_up", protocol="otlp") == 0)
            pyroscope.script = lambda request: refusal(503, Retry_After=600)
            wait_until(lambda: running.metric("push_up") == 0)
            running.kill()
        pyroscope.script = in_turn()
        otlp.listen()
        with agent(*options) as running:
            now = time.time()
            wait_until(lambda: min(running.series("push_cursor_timestamp_seconds").values()) > now)
            running.stop()
    recorded = folded("history")
    assert recorded.weight("main", "outer", "leaf") > 0
    for server in pyroscope, otlp:
        assert server.stacks().total() == recorded.total()
        assert server.stacks().weight("chain", "outer", "leaf") == recorded.weight("outer", "leaf")


def test_a_real_container_is_pushed_and_totalled_under_its_names():
    names = dict(namespace="shop", pod="cart-0", container="web")
    with container_host() as host, \
            pushing("pyroscope", server := Server(), "-F", "99", target=host.target) as running:
        wait_until(lambda: running.get("/healthz")[0] == 200)
        with host.run("web", "/app/chain", "600000", manager="containerd", pod="shop/cart-0"):
            wait_until(lambda: server.stacks(labels={"service_name": "shop/web", **names})
                       .weight("chain", "main", "outer", "leaf"), timeout=60)
            wait_until(lambda: running.metric("cpu_seconds_total", **names))
        running.stop()


@needs_cuda
def test_live_gpu_work_and_waits_reach_both_servers_and_the_metrics():
    with Server() as pyroscope, Server() as otlp, serving() as work:
        with agent("--pyroscope", pyroscope.url, "--otlp", otlp.url, "--wait",
                   target=work) as running:
            work.wait_until_traced()
            work("kernels=10 sync sleep=100")
            wait_until(lambda: running.metric("gpu_seconds_total") == 10_000 / SECOND)
            wait_until(lambda: running.metric("wait_seconds_total") > 0)
            for server in pyroscope, otlp:
                wait_until(lambda: server.stacks("gpu").total() == 10_000)
                assert server.stacks("gpu").weight("gpu-steps", "step_kernels", "plain") == 10_000
                wait_until(lambda: server.stacks("off_cpu").weight("gpu-steps", "main"))
            assert not running.dropped()
            running.stop()


def test_profiles_are_split_and_cut_to_fit_the_limits():
    with History() as history:
        history.sample("busy", count=50100)
        for number in range(17000):
            history.sample(f"a{number // 130}", f"b{number % 130}")
        for number in range(50):
            history.sample(f"{number}" + "x" * 60000, id="wide", container="é" * 3000)
        history.sample(*["deep"] * 1500, "leaf")
        for number in range(40):
            history.add("labels", f"{number}", "v" * 5000)
    with Server() as otlp, pushing("pyroscope", other := Server(), "--otlp", otlp.url) as running:
        running.catch_up()
    for stacks in otlp.stacks(), other.stacks():
        assert (stacks.total(), len(stacks), stacks["app", "busy"]) == (67151, 17052, 50100)
        assert stacks[("app", "[truncated]", *["deep"] * 997, "leaf")] == 1


@pytest.mark.parametrize("answer", [refusal(413), refusal(400, "the profile with labels '{}' "
                                                               "exceeds the size limit")])
def test_what_is_too_large_is_split_until_one_stack_is_left(answer):
    with History() as history:
        for number in range(40):
            history.sample(f"{number}" + "x" * (9000 if number == 33 else 200), count=2)
    server = Server(lambda request: answer if request.profiles[0]["size"] > 3000 else None)
    with pushing("pyroscope", server) as running:
        running.catch_up()
        assert running.dropped() == {"too_large": 2}
    assert sorted(server.stacks().values()) == [2] * 39


def test_series_are_bounded_and_make_way_once_idle():
    with History(age=1000, seconds=900) as history:
        for number in range(30):
            history.sample("old", pid=number + 1, comm=f"p{number}", id=number,
                           container=f"c{number}")
        for restart in range(5):
            history.sample("new", at=800, id=f"x{restart}", container="later")
    with pushing("pyroscope", server := Server(), "--max-series", "3", "--interval", "1s") as one:
        one.catch_up()
    assert {each["labels"]["container"] for each in server.profiles} == {
        "c0", "c1", "c2", "[other]", "later"}
    assert server.stacks(labels={"container": "[other]"}).total() == 27
    assert server.stacks(labels={"container": "later"}).total() == 5


def test_a_refused_request_is_repeated_after_a_growing_pause():
    stacks = three_services()
    limited = refusal(500, "push rate limit (4.0 MiB) exceeded while adding 1 B")
    server = Server(in_turn(None, refusal(503), refusal(503), limited, refusal(401)))
    with pushing("otlp", server) as running:
        running.catch_up()
        assert running.metric("push_failures_total") == 4 and not running.dropped()
    assert server.stacks() == stacks
    tries = server.requests[1:6]
    assert len({request.body for request in tries}) == 1 and tries[4].time - tries[3].time >= 0.4
    assert re.findall(r"cannot push: HTTP (\d+)|pushing again", running.log()) == [
        "503", "500", "401", ""]


def test_a_web_page_is_not_taken_for_a_receipt():
    stacks = three_services()
    server = Server(in_turn(refusal(200, "<h1>Sign in", Content_Type="text/html; charset=utf-8")))
    with pushing("pyroscope", server) as running:
        running.catch_up()
    assert server.stacks() == stacks and "HTTP 200, but with a web page" in running.log()


def test_a_slow_server_gets_fewer_and_wider_profiles():
    """Each interval of 100 ms would take it 200."""
    with History() as history:
        for tenth in range(20):
            history.sample("work", at=1 + tenth / 10)
    with pushing("pyroscope", server := Server(lambda _: time.sleep(0.2))) as running:
        running.catch_up()
    assert server.stacks().total() == 20 and len(server.requests) <= 5


@pytest.mark.parametrize("spell", [lambda: 1, lambda: email.utils.formatdate(time.time() + 2.5,
                                                                             usegmt=True)])
def test_retry_after_is_obeyed(spell):
    stacks = three_services()
    server = Server(lambda _: None if server.requests else refusal(429, Retry_After=spell()))
    with pushing("otlp", server) as running:
        running.catch_up()
    assert server.stacks() == stacks and server.requests[1].time - server.requests[0].time >= 1


@pytest.mark.parametrize("protocol, answers, words", [
    ("pyroscope", [refusal(400, "invalid \x1b[2J labels")], "invalid  [2J labels"),
    ("pyroscope", [refusal(429, "Maximum active series limit exceeded")], "series limit"),
    ("pyroscope", [refusal(500, "x" * 10**6)] * 6, "HTTP 500"),
    ("otlp", [refusal(500)], "HTTP 500"),
    ("otlp", [refusal(200, "\n\x08\x08\x01\x12\x04full")], "full"),
])
def test_a_rejected_profile_is_counted_and_holds_up_no_other(protocol, answers, words):
    stacks = three_services()
    with pushing(protocol, server := Server(in_turn(None, *answers))) as running:
        running.catch_up()
        assert running.dropped() == {"rejected": stacks.pop(("app", "main", "b"))}
    assert server.stacks() == stacks
    assert words in running.log().partition("gave up 2 events so far as rejected")[2]


def test_a_request_with_no_answer_is_not_repeated_and_costs_no_other():
    stacks = three_services()
    with pushing("pyroscope", server := Server(in_turn(None, CLOSE, CLOSE, CLOSE))) as running:
        running.catch_up()
        assert running.dropped() == {"unconfirmed": 2}
    assert server.stacks() == stacks
    assert [len(request.profiles) for request in server.requests] == [1, 1, 0, 0, 0, 1]


def test_a_hung_server_is_given_up_on():
    three_services()
    with pushing("otlp", Server(lambda _: HANG), "--push-timeout", "500ms") as running:
        wait_until(running.dropped)
        failures = running.metric("push_failures_total")
        wait_until(lambda: running.metric("push_failures_total") > failures)
        assert running.dropped() == {"unconfirmed": 1}


def test_a_hung_server_holds_up_neither_recording_nor_stopping_and_nothing_doubles():
    stacks = three_services()
    with Server(in_turn(None, HANG)) as server:
        with agent("--otlp", server.url) as running:
            wait_until(lambda: len(server.profiles) == 2 and running.get("/healthz")[0] == 200)
            running.stop()
        with agent("--otlp", server.url) as running:
            running.catch_up()
            assert running.dropped() == {"unconfirmed": 2}
    assert server.stacks() == stacks


def test_history_that_is_too_old_deleted_or_damaged_is_counted():
    for sequence, age in (1, 5000), (2, 500), (3, 400), (4, 300), (5, 250):
        with History(sequence, age) as history:
            history.sample(f"file{sequence}", count=sequence * 10)
        if sequence == 3:
            history.path.unlink()
        if sequence == 4:
            history.path.write_bytes(b"not a recording" * 100)
    alter("UPDATE stacks SET parent = id; DELETE FROM threads", history.path)
    with pushing("pyroscope", server := Server()) as running:
        running.catch_up()
        assert running.dropped() == {"too_old": 10}
        assert 190 <= running.metric("push_missed_seconds_total", cause="deleted") < 220
        assert 50 <= running.metric("push_missed_seconds_total", cause="unreadable") < 80
    assert server.stacks() == {("app", "file2"): 20, ("[unknown]", "[truncated]"): 50}


@pytest.mark.parametrize("cursor", [b"", b"StkFcur1" + bytes(112)])
def test_without_a_cursor_earlier_history_is_not_sent(cursor):
    three_services()
    Path("history/otlp.cursor").write_bytes(cursor)
    with pushing("otlp", server := Server()) as running:
        running.catch_up()
    assert not server.requests and ("the cursor is damaged" in running.log()) == bool(cursor)


def test_pushing_resumes_after_its_process_crashes_and_never_ends_unseen():
    stacks = three_services()
    with pushing("otlp", server := Server(in_turn(None, refusal(503, Retry_After=600)))) as running:
        wait_until(lambda: running.metric("push_up") == 0)
        os.kill(running.pid_of("stackfuse-fleet"), signal.SIGKILL)
        wait_until(lambda: server.stacks() == stacks)
        os.kill(running.pid_of("stackfuse-keep"), signal.SIGKILL)
        assert running.process.wait(60) == 1
    assert "It starts again" in running.log() and "stackfuse-keep was killed" in running.log()
