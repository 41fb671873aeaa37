"""tools/gpu-check, on the stand-in: its answers follow the modes, and its comparisons can fail."""
import json
import os
import re
import shlex
from pathlib import Path

import pytest

from gpu_harness import STEPS
from harness import BUILD, ROOT, conda_env, needs_root, run

GPU_CHECK = ROOT / "tools/gpu-check"

pytestmark = pytest.mark.skipif(not (BUILD / "tests/gpu-check/measure").exists(),
                                reason="built without CUDA 13 and nvcc")


def check(*arguments, modes="", status=0, program=GPU_CHECK, **variables):
    environment = dict(os.environ, STANDIN_MODES=modes, **variables)
    return run(program, "--standin", "--quick", "-o", "out", *arguments, env=environment,
               status=status).stdout


@pytest.fixture
def with_torch():
    python = conda_env("torch", "python=3.12", "pytorch-cpu") / "bin/python"
    command = shlex.join([str(python), str(ROOT / "tests/gpu-check/python_on_standin.py")])
    Path("python").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    Path("python").chmod(0o755)
    return "--python=./python"


@pytest.mark.parametrize("question, modes, answer", [
    ("declining", "", "it unloads the library, and the program runs on"),
    ("chevrons", "chevrons=505", "  __cudaLaunchKernel (505)\n"),
    ("chevrons", "chevrons=211", "  cudaLaunchKernel (211)\n"),
    ("chevrons", "chevrons=1", "  __cudaLaunchKernel (505) around cudaLaunchKernel (211)\n"),
    ("nesting", "", "every callback: yes;"),
    ("nesting", "nested_ids=1", "only: no; the record has the id of cuLaunchKernel (307)\n"),
    ("nesting", "nested_ids=2", "only: no; the record has the id of __cudaLaunchKernel (505)\n"),
    ("graph-leak", "", "only: no; 20000 records of 20000, 0 without times, 0 MiB"),
    ("graph-leak", "zero_time_every=1000", "only: yes; 20000 records of 20000, 20 without times"),
    ("graph-leak", "drop_every=1000", "only: yes; 19980 records of 20000"),
    ("unloading", "", "  yes\n"),
    ("unloading", "early_records", "the record came before the module had gone"),
    ("exiting", "", "yes: it returned 0, with 10 timed records of 10"),
    ("exiting", "zero_time_every=2", "no: it returned 0, with 5 timed records of 10"),
    ("wrapping", "first_id=4292000000", "had 4294967295, then 1\n  400 of 400 records match"),
    ("wrapping", "zero_id_every=4", "300 of 400 records match a launch; 100 have id 0"),
])
def test_answer_follows_what_the_standin_does(question, modes, answer):
    report = check(question, modes=modes)
    assert answer in report and report.endswith("\n1 answered\n")
    assert "says nothing about real hardware" in report
    assert Path("out/report.txt").read_text() == report


@needs_root
def test_comparison_with_events_fails_when_work_is_missing():
    report = check("events", modes="drop_every=3", status=1)
    assert "site_graph differs" in report and "the counts differ" in report


@needs_root
def test_torch_model_is_compared_and_survives_its_own_profiler(with_torch):
    report = check("torch", "rival", "takeover", with_torch)
    assert re.search(r"operations: ([1-9]\d+) against \1\n", report)
    assert "under [no launch stack]: 0.0%" in report and report.endswith("1 answered, 2 passed\n")
    lines = {line.split(":")[0].strip(): line for line in report.splitlines()}
    assert " 0 kernel records" not in lines["before"] and "the usual clock" in lines["before"]
    assert " 0 kernel records" in lines["after"] and "another clock" in lines["after"]


@needs_root
@pytest.mark.parametrize("traced_us, fault", [([1.1] * 10, "times"), ([2] * 5, "counts")])
def test_comparison_with_torch_fails_on_a_trace_that_differs(traced_us, fault):
    trace = json.dumps([{"ph": "X", "cat": "kernel", "name": "plain", "ts": 0, "dur": duration}
                        for duration in traced_us])
    Path("python").write_text(f"""#!/bin/sh
        echo '{{"is": "torch", "has_gpu": true}}'
        [ "$3" != profiled ] || echo '{trace}' >"$4"
        exec {shlex.quote(str(STEPS))} kernels=10 sync""")
    Path("python").chmod(0o755)
    assert f"=> failed: the {fault} differ\n" in check("torch", "--python=./python", status=1)


def test_what_cannot_run_is_not_counted_as_passed():
    report = check("wrapping", "takeover", "chevrons", "--wrap-seconds=1",
                   "--python=/usr/bin/python3", modes="first_id=1", status=3)
    assert "raise --wrap-seconds" in report and "not run: no PyTorch" in report
    assert report.endswith("\n1 answered, 2 not run\n")


def test_refused_subscription_fails_the_check():
    assert "returned 39" in check("chevrons", modes="refuse", status=1)


def test_machine_without_a_gpu_is_told_what_is_missing():
    result = run(GPU_CHECK, "--standin", "-o", "out", status=1,
                 env=dict(os.environ, STANDIN_MODES="devices=0"))
    assert "CUDA does not work here" in result.stderr and "driver error 100" in result.stderr


def test_wrong_usage_is_refused():
    assert "no check called evnts" in run(GPU_CHECK, "evnts", status=2).stderr
    assert "No such file" in run(GPU_CHECK, "--pack", "absent/bundle", status=1).stderr
    unbuilt = dict(os.environ, STACKFUSE_BUILD="nowhere")
    assert "tools/build --tests" in run(GPU_CHECK, status=1, env=unbuilt).stderr


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle") / "a folder"
    folder.mkdir()
    run(GPU_CHECK, "--pack", "bundle.tar.gz", cwd=folder)
    run("tar", "xf", "bundle.tar.gz", cwd=folder)
    return folder / "stackfuse-gpu-check"


def test_bundle_is_small_and_runs_from_where_it_is_unpacked(bundle):
    assert sum(path.stat().st_size for path in bundle.rglob("*")) < 64 << 20
    check("chevrons", program=bundle / "tools/gpu-check", LD_DEBUG="libs", LD_DEBUG_OUTPUT="libs")
    loaded = "".join(path.read_text() for path in Path().glob("libs.*"))
    assert f"calling init: {bundle}" in loaded and f"calling init: {BUILD}" not in loaded
    loaded = run(bundle / "build/stackfuse", "--help", env={"LD_DEBUG": "libs"}).stderr
    assert re.findall(r"calling init: (.*/libc.so.6)", loaded)[-1].startswith(str(bundle))


@needs_root
def test_bundle_records_compares_and_measures(bundle):
    report = check("events", "attach", "overhead", program=bundle / "tools/gpu-check")
    assert re.search(r"([1-9]\d+) operations recorded, of \1\n", report)
    assert re.search(r"recording every stack: \d+ ns", report)
    assert report.endswith("\n1 measured, 2 passed\n")
