"""When there can be no GPU data, the program runs on, so does the CPU profile, and we say why."""
import json
import os
import shutil
from pathlib import Path

import pytest

from gpu_harness import (SHIM, STANDIN, STEPS, assert_all_work_is_recorded, build_setting, by_name,
                         counts, cupti_release, environment, losses, needs_cuda, record, rows,
                         serving, totals)
from harness import folded, needs_root, recording, stackfuse, wait_until

pytestmark = [needs_root, needs_cuda]

WORK = "kernels=10 spin=250 kernels=10 sync"


def assert_told_once(messages, cause):
    assert cause in messages
    [(note,)] = rows("SELECT text FROM notes WHERE text LIKE '%GPU work%'")
    assert cause in note
    assert cause in " ".join(stackfuse("report").stdout.split())
    assert folded("--metric", "cpu").weight("step_spin") > 30


@pytest.mark.parametrize("modes, folder, cause", [
    ("refuse", "", "Rival Profiler holds CUPTI"),
    ("refuse=12", "cupti11", "another profiler or debugger holds CUPTI"),
    ("refuse=35", "", "cuptiSubscribe returned CUPTI_ERROR_INSUFFICIENT_PRIVILEGES"),
    ("takeover_after=5", "", "has taken CUPTI over"),
    ("fatal_after=5", "", "CUPTI shut itself down: it gave no reason"),
    ("fatal_after=5,fatal_message", "", "the stand-in was told to fail"),
])
def test_cupti_is_refused_or_lost(modes, folder, cause):
    assert_told_once(record(WORK, modes, cupti=STANDIN / folder), cause)
    assert (counts()["produced_operations"], counts()["enabled_callbacks"]) == (20, 0)


def test_client_that_took_over_keeps_its_records_when_we_leave():
    with serving() as server:
        with server.recorded() as recorder:
            server("kernels=5 sync reset takeover kernels=5 sleep=300")
        assert "has taken CUPTI over" in recorder.messages
        assert by_name() == {"plain": 5}
        after = server("sleep=400")
        assert after["enabled_kinds"] and not after["forced_flushes"]


def wait_for_refusal():
    wait_until(lambda: "holds CUPTI" in stackfuse("report", status=None).stdout)


def test_slot_that_has_come_free_is_taken_next_time():
    with serving(modes="refuse") as server:
        with recording("-p", server.pid, "-o", "stackfuse.db") as recorder:
            wait_for_refusal()
        assert "holds CUPTI" in recorder.messages
        server("set:refuse=0 sleep=900")
        with server.recorded() as recorder:
            server("kernels sync")
        assert "CUPTI" not in recorder.messages and totals() == (1, 1000)


def test_flush_at_exit_comes_before_the_handlers_of_a_cupti_that_started_late():
    with serving(modes="refuse") as server:
        with recording("-p", server.pid, "-o", "stackfuse.db"):
            wait_for_refusal()
        server("set:refuse=0 last_words sleep=900")
        with server.recorded():
            server("kernels sync sleep=200")
            server.process.stdin.close()
            assert json.loads(server.process.stdout.readline())["forced_flushes"] == 1


def test_missing_cupti_is_named():
    assert_told_once(record(WORK, STACKFUSE_CUPTI="/no/libcupti.so"), "cannot load /no/libcupti.so")


def test_cupti_is_found_in_a_wheel_beside_the_runtime():
    runtime, cupti = Path("nvidia/cuda_runtime/lib").resolve(), Path("nvidia/cuda_cupti/lib")
    for folder, library in ((runtime, "libcudart.so.13"), (cupti, "cupti12/libcupti.so.12")):
        folder.mkdir(parents=True)
        shutil.copy(STANDIN / library, folder)
    record("kernels sync", cupti=runtime)
    assert_all_work_is_recorded()


def real_cupti(release):
    if release == "toolkit":
        return build_setting("REAL_CUPTI")
    return str(cupti_release(release) / "lib/libcupti.so")


@pytest.mark.parametrize("release", ["12.1", "12.9", "toolkit"])
def test_real_cupti_without_a_real_driver_is_left_quietly(release):
    messages = record(WORK, wrapper=["sh", "-c", '"$@" >output 2>&1', "sh"],
                      STACKFUSE_CUPTI=real_cupti(release))
    assert_told_once(messages, "cuptiSubscribe returned CUPTI_ERROR_")
    assert Path("output").read_text() == ""


def test_real_cupti_is_not_called_with_no_driver_at_all():
    result = stackfuse("record", "-o", "stackfuse.db", "--", STEPS.with_name("gpu-driverless"),
                       env=dict(os.environ, STACKFUSE_CUPTI=real_cupti("13.2")))
    assert result.stdout == "entry 1\nlevel 1\n"
    assert "no CUDA driver is loaded" in result.stderr


def old_driver():
    """A folder whose driver lacks the function that came with CUDA 13."""
    os.mkdir("old")
    driver = (STANDIN / "libcuda.so.1").read_bytes()
    Path("old/libcuda.so.1").write_bytes(driver.replace(b"cuCtxGetDevice_v2", b"cuCtxGetDevice_v0"))
    return os.path.abspath("old")


def test_real_cupti_is_not_called_on_a_driver_that_is_too_old_for_it():
    messages = record(WORK, cupti=old_driver(), STACKFUSE_CUPTI=real_cupti("13.2"))
    assert_told_once(messages, "the driver is older")


def test_cupti_that_suits_an_old_driver_is_preferred():
    folder = old_driver()
    os.symlink(real_cupti("13.2"), f"{folder}/libcupti.so.13")
    record("kernels sync", cupti=f"{folder}:{STANDIN}/cupti12")
    assert_all_work_is_recorded()


def test_cuda_without_the_shim_gets_the_line_to_add():
    with serving(env=environment()) as server:
        with recording("-p", server.pid, "-o", "stackfuse.db") as recorder:
            server(WORK)
    assert_told_once(recorder.messages, f"CUDA_INJECTION64_PATH={SHIM}")


def test_shim_that_only_nvtx_has_loaded_does_not_hide_the_warning():
    with serving("push init", env=environment(NVTX_INJECTION64_PATH=str(SHIM))) as server:
        with recording("-p", server.pid, "-o", "stackfuse.db") as recorder:
            server(WORK)
    assert_told_once(recorder.messages, "CUDA_INJECTION64_PATH is not set")


def test_other_tool_in_the_drivers_variable_is_named_though_nvtx_loads_the_shim():
    other = str(STANDIN / "libnull-client.so")
    assert_told_once(record("push " + WORK, CUDA_INJECTION64_PATH=other), "names another tool")


def test_malformed_batches_are_counted_and_dropped():
    record("init", wrapper=["env", f"CUDA_INJECTION64_PATH={STEPS.parent}/faulty/{SHIM.name}"])
    assert totals() == (1, 123)
    assert losses() == {"gpu_batch_malformed": 2, "gpu_batch_unreadable": 2, "gpu_no_launch": 1}
