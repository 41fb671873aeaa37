"""What is left of an import once it is cut to a span, converted, filtered or redacted."""
import base64
import gzip
import re
import zlib
from pathlib import Path

import pytest

from harness import stackfuse, summary
from imports import PERF, kernel, launch, span, stacks_of, trace

FILES = ["out.db", "out.html", "out.pb.gz", "out.json", "out.svg"]


def written(*arguments, files=FILES):
    """Each output's bytes, unpacked."""
    stackfuse(*arguments, *(word for name in files for word in ("-o", name)))
    for name in files:
        data = Path(name).read_bytes()
        parts = re.findall(rb'class="part" type="text/plain">([^<]*)', data)
        if parts:
            data = b"".join(zlib.decompress(base64.b64decode(part)) for part in parts)
        yield gzip.decompress(data) if name.endswith(".gz") else data


def test_span_of_time_takes_the_part_of_host_time_inside_it():
    text = trace(span("cpu_op", "main", 0, 10e6), span("cpu_op", "sleep", 1e6, 8e6))
    assert stacks_of(text, "--from", "3s", "--to", "5s") == {"py;main;sleep": 2e9}
    assert stacks_of(text, "--to", "2s") == {"py;main": 1e9, "py;main;sleep": 1e9}
    assert summary("input", "--from", "8s")["imported_metrics"][0]["removed"] == 8e9


@pytest.mark.parametrize("text", [
    "t 1 1.000000: cycles:\n\t1 RegExp:a(?:b) (/tmp/perf-1.map)\n\t2 f (/tmp/jitted-1-2.so)\n",
    "main;add(int) 1\nmain;add(float) 2\nmain;run::h67c9877e6f2a615c 3\n",
], ids=["jit", "overloads"])
def test_our_pprof_reads_back_the_same(text):
    before = stacks_of(text)
    stackfuse("report", "input", "-o", "out.pb.gz")
    assert stacks_of(Path("out.pb.gz").read_bytes()) == before


def test_redaction_covers_what_other_tools_put_in_names():
    name = "secret-host_9.17.pt.trace.json"
    Path(name).write_text(trace(
        kernel("gemm", 130, 50, 5), launch(120, 5), {"ph": "X", "cat": "kernel"},
        span("python_function", r"C:\Users\secret\train.py(12): step", 100, 40),
        {"ph": "M", "name": "thread_name", "pid": 9, "tid": 1, "args": {"name": "/secret/t"}}))
    for data in (*written("report", name, "--redact"),
                 *written("diff", name, name, "--redact", files=["out.html", "out.json"])):
        assert b"train.py" in data and b"secret" not in data
    assert stacks_of('process 7:"python a.py --key secret";f (secret/a.py:3);'
                     r"g (C:\secret dir\b.py:4);h (\\secret\c.py);La/B (I/O) 1", "--redact") == {
        "process 7;f (a.py:3);g (b.py:4);h (c.py);La/B (I/O)": 1}


def test_pictures_of_chosen_tasks_do_not_name_the_others():
    Path("input").write_text("# ========\n# cmdline : perf record sh -c app;secret\n" + PERF
                             + "secret 80/81 100.500000: 1 cpu-clock:ppp:\n\t1 f (/a)\n")
    for data in written("report", "input", "--pid", "70"):
        assert b"parse" in data and b"secret" not in data
