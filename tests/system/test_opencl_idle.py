"""Planted causes of idle time on a real runtime, and the demo that shows one."""
import shutil
from pathlib import Path

import pytest

from gpu_harness import gpu_stacks, losses, rows
from harness import BUILD, ROOT, folded, needs_root, run, summary
from opencl_harness import environment, needs_opencl, record

pytestmark = [needs_root, needs_opencl]


def top_cause(*filters):
    return summary(*filters)["idle"]["causes"][0]


def test_each_planted_cause_comes_out_on_top():
    printed = record("/usr/bin/python3", ROOT / "tests/workloads/opencl/planted.py",
                     options=["--wait", "-F", "999"], layers=()).stdout
    planted = [line.split() for line in printed.splitlines()]
    assert [line[0] for line in planted] == ["preprocess", "poll", "take_lock", "read_results"]
    stacks = folded("--metric", "gpu-idle")
    for cause, tid, stalled_ns in planted:
        [(copying_ns,)] = rows("SELECT total(duration_ns) FROM gpu_operations"
                               f" WHERE kind = 'copy' AND tid = {tid}")
        assert f"{cause} (planted.py)" in top_cause("--tid", tid)["stack"]
        assert stacks.weight(f"{cause} (planted.py)_[p]") == pytest.approx(
            int(stalled_ns) - copying_ns, rel=0.1), cause


def test_demo_shows_whole_stacks_and_the_stall():
    """In a copy whose tools/build does nothing, since other tests are using the build."""
    for folder in "tools", "examples":
        shutil.copytree(ROOT / folder, folder)
    Path("tools/build").write_text("#!/bin/sh\n")
    result = run("tools/demo", env=environment(STACKFUSE_BUILD=str(BUILD)))
    assert "fix_exposure (denoise.py)" in top_cause()["stack"]
    assert top_cause()["part"] == "host_late" and "host late: " in result.stderr
    stacks = gpu_stacks()
    assert stacks.weight("_start", "Py_RunMain", "Denoiser.denoise (denoise.py)_[p]",
                         "clEnqueueNDRangeKernel", "smooth_[g]") == stacks.weight("smooth_[g]") > 0
    assert losses() == {} and Path("stackfuse.html").exists()
