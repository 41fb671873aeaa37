"""Containers in filters, groups and each format."""
import json
import re
from pathlib import Path

import pytest

from harness import folded, run, stackfuse, summary
from recordings import Recording, alter

WEB, OLD_WEB, CART, TILL = (start.ljust(64, "0") for start in ("ab1", "ab2", "c", "d"))
HOSTILE = '</script>"a;b\x1b[2J'
COLUMNS = "container_id, name, image, runtime, pod, namespace, pod_uid, job, unit, cgroup"
# Each has one process, and as many samples as its PID.
PLACES = {
    1: dict(container_id=WEB, name="web", image="hub.test/team/nginx:1", cgroup="/docker/x"),
    2: dict(container_id=OLD_WEB, name="web"),
    4: dict(container_id=CART, name="app", pod="cart", namespace="shop", pod_uid="u-1"),
    8: dict(container_id=TILL, name="app", pod="cart", namespace="test", pod_uid="u-2"),
    16: dict(job="42"),
    32: dict(unit="cron.service"),
    64: dict(container_id="e" * 64, name=HOSTILE),
    128: dict(container_id="f" * 64, name="c"),
}


@pytest.fixture(autouse=True)
def node(in_empty_folder):
    with Recording() as recording:
        for pid in *PLACES, 256:
            recording.sample("main", f"work{pid}", count=pid, pid=pid)
        recording.operation("gemm", 5000, pid=4)
        database = recording.database
        database.executescript(f"CREATE TABLE containers(id INTEGER PRIMARY KEY, {COLUMNS});"
                               "ALTER TABLE threads ADD container")
        for pid, place in PLACES.items():
            row = recording.add("containers", None, *map(place.get, COLUMNS.split(", ")))
            database.execute("UPDATE threads SET container = ? WHERE tid = ?", (row, pid))
    alter("UPDATE processes SET inner_pid = 1")


@pytest.mark.parametrize("options, samples", [
    ("--container web", 3), ("--container ab2", 2), (f"--container {WEB}", 1),
    ("--container app", 12), ("--container shop/cart/app", 4), ("--container cron.service", 32),
    ("--container c", 128), ("--container web --container d", 11), ("--container we", 0),
    ("--pod cart", 12), ("--pod shop/cart", 4), ("--pod u-2", 8), ("--pod shop", 0),
    ("--pod test/cart --container app", 8), ("--container web --pid 2,4", 2)])
def test_filters_select_and_count_the_rest(options, samples):
    figures = summary(*options.split())
    assert (figures["samples"], figures["removed"]["samples"]) == (samples, 511 - samples)
    assert figures["gpu"]["total_ns"] == (5000 if samples & 4 else 0)


def test_start_of_several_ids_is_refused_with_them():
    messages = stackfuse("report", "--container", "ab", status=1).stderr
    assert WEB in messages and OLD_WEB in messages


def test_name_that_fits_only_an_id_is_told():
    assert 'No container is called "d", so test/cart/app was taken' in stackfuse(
        "report", "--container", "d").stdout
    assert summary("--container", "c", "--container", TILL[:12])["notes"] == []


def test_groups():
    roots = {stack[:2]: count for stack, count in folded("--by", "pod,container").items()}
    assert roots["shop/cart", "shop/cart/app"] == 4
    assert roots["[no pod]", "job 42"] == 16
    assert roots["[no pod]", "[no container]"] == 256
    assert folded("--container", "job 42").weight() == 16


def test_text_and_summary_list_them():
    text = stackfuse("report").stdout
    assert re.search(r" 1  web  ab1000000000  \[hub.test/team/nginx:1\]\n", text)
    assert re.search(r"Container\n +50.1% +256  \[no container\]\n", text) and "\x1b" not in text
    first, *rest = summary("--metric", "gpu")["containers"]
    assert (first["title"], first["id"], first["samples"], first["cpu_ns"], first["gpu_ns"]) == (
        "shop/cart/app", CART, 4, 40_000_000, 5000)
    assert len(rest) == len(PLACES) - 1


def test_a_lone_unit_is_not_worth_a_table():
    stackfuse("report", "--container", "cron.service", "-o", "one.db")
    assert "Container" not in stackfuse("report", "one.db").stdout
    assert [each["unit"] for each in summary("one.db")["containers"]] == ["cron.service"]


def test_pprof_and_trace_name_them():
    stackfuse("report", "--pod", "shop/cart", "-o", "a.pb.gz", "-o", "a.json")
    raw = run("go", "tool", "pprof", "-raw", "a.pb.gz").stdout
    for label in ("container:[app]", f"container_id:[{CART}]", "pod:[cart]", "namespace:[shop]",
                  "inner_pid:[1]"):
        assert label in raw
    events = json.loads(Path("a.json").read_text())["traceEvents"]
    assert {"app (shop/cart/app)", "Card GPU-0 for app 4 (shop/cart/app)"} <= {
        event["args"]["name"] for event in events if event["name"] == "process_name"}


def test_copy_keeps_only_what_passed_and_redacts_it():
    stackfuse("report", "--container", "ab1", "--redact", "-o", "copy.db")
    [web] = summary("copy.db")["containers"]
    assert (web["name"], web["image"], web["cgroup"]) == ("web", "nginx:1", "")
    assert b"cron.service" not in Path("copy.db").read_bytes()


def test_diff_takes_the_filter():
    Path("other.db").write_bytes(Path("stackfuse.db").read_bytes())
    text = stackfuse("diff", "stackfuse.db", "other.db", "--container", "web", "--format",
                     "folded").stdout
    assert set(re.findall(r"work\d+", text)) == {"work1", "work2"}
