"""The shim as a file that is loaded into other people's programs. None of this needs root."""
import re
from pathlib import Path

import pytest

from gpu_harness import (SHIM, STEPS, build_setting, counts, cupti_release, needs_cuda, serving,
                         with_shim)
from harness import ROOT, conda_env, run, wait_until

pytestmark = needs_cuda

SOURCES = ROOT / "tests/workloads/gpu"
# CUDA 11.8's records are Kernel8, Memcpy5, MemcpyPtoP4 and Memset4. Later headers keep them.
OLDEST = {"Kernel": 8, "Memcpy": 5, "MemcpyPtoP": 4, "Memset": 4}


def test_exports_only_its_entry_points():
    symbols = run("nm", "-D", "--defined-only", "--format=just-symbols", SHIM).stdout
    assert symbols.split() == ["InitializeInjection", "InitializeInjectionNvtx2"]


def test_needs_only_libc_and_is_never_unloaded():
    dynamic = run("readelf", "-d", SHIM).stdout
    assert set(re.findall(r"NEEDED.*\[(.*)\]", dynamic)) <= {
        "libc.so.6", "libpthread.so.0", "libdl.so.2"}
    assert "NODELETE" in dynamic and "STATIC_TLS" not in dynamic


def test_runs_on_glibc_2_28():
    sysroot = conda_env("glibc-2.28", "sysroot_linux-64=2.28") / "x86_64-conda-linux-gnu/sysroot"
    run("gcc", f"--sysroot={sysroot}", f"-B{sysroot}/usr/lib64", f"-L{sysroot}/lib64", "-isystem",
        build_setting("CUDA_INCLUDE_DIR"), SOURCES / "driverless.c", "-ohost", "-ldl", "-pthread")
    result = run(sysroot / "lib64/ld-2.28.so", "--library-path", sysroot / "lib64", "./host",
                 env=with_shim())
    assert result.stdout == "entry 1\nlevel 1\n"


@pytest.mark.parametrize("release", ["12.1", "12.4", "12.9", "toolkit", "13.2"])
def test_layouts_agree_with_the_real_headers(release):
    headers = Path(build_setting("CUPTI_INCLUDE_DIR"))
    if release != "toolkit":
        headers = cupti_release(release) / "targets/x86_64-linux/include"
    text = "".join(path.read_text() for path in headers.glob("cupti_activity*.h"))
    records = [f"{kind}({name})" for name, kind, version
               in re.findall(rf"}} (CUpti_Activity({'|'.join(OLDEST)})(\d+));", text)
               if int(version) >= OLDEST[kind]]
    assert {f"{kind}(CUpti_Activity{kind}{n})" for kind, n in OLDEST.items()} < set(records)
    run("gcc", "-fsyntax-only", "-D_GNU_SOURCE", f"-DRECORDS={' '.join(records)}", "-I", ROOT,
        "-I", ROOT / "user", "-isystem", headers, "-isystem", build_setting("CUDA_INCLUDE_DIR"),
        SOURCES / "layout_check.c", *(ROOT / "user/shim/cuda").glob("*.c"))


def test_leaves_cupti_untouched_without_a_collector():
    result = run(STEPS, "apis", "ranges", "sleep=250", "forks", "reset", env=with_shim())
    assert (counts()["injections"], counts()["cupti_touched"]) == (2, 0)
    assert result.stdout + result.stderr == ""


def test_opens_nothing_and_has_one_thread():
    with serving("ranges") as server:
        process = Path(f"/proc/{server.pid}")

        def names():
            return sorted((task / "comm").read_text() for task in (process / "task").iterdir())

        # The thread names itself when it first gets a CPU.
        wait_until(lambda: "stackfuse-shim\n" in names())
        assert names() == ["gpu-steps\n", "stackfuse-shim\n"]
        assert sorted(path.name for path in (process / "fd").iterdir()) == ["0", "1", "2"]


def test_takes_none_of_the_programs_signals():
    run(STEPS, "init", "blocked_signal=50", env=with_shim())


def test_gives_up_waiting_for_a_collector_that_never_comes():
    run(STEPS, "kernels", env=with_shim(STACKFUSE_WAIT_MS="100"), timeout=20)
    assert counts()["cupti_touched"] == 0
