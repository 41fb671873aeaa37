"""Planted causes of idle time on a real runtime, and the demo that shows one."""
import shutil
from pathlib import Path

import pytest

from gpu_harness import gpu_stacks, losses, rows
from harness import BUILD, ROOT, folded, needs_root, run, summary
from opencl_harness import environment, needs_opencl, record

pytestmark = [needs_root, needs_opencl]


def top_cause():
    return summary()["idle"]["causes"][0]


@pytest.mark.parametrize("cause", ["preprocess", "poll", "take_lock", "read_results"])
def test_planted_cause_comes_out_on_top(cause):
    printed = record("/usr/bin/python3", ROOT / "tests/workloads/opencl/planted.py", cause,
                     options=["--wait", "-F", "999"], layers=()).stdout
    [(copying_ns,)] = rows("SELECT total(duration_ns) FROM gpu_operations WHERE kind = 'copy'")
    assert f"{cause} (planted.py)" in top_cause()["stack"]
    found_ns = folded("--metric", "gpu-idle").weight(f"{cause} (planted.py)_[p]")
    assert found_ns == pytest.approx(int(printed) - copying_ns, rel=0.1)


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
