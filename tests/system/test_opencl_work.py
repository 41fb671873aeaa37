"""What the OpenCL layer records, against the runtime's own times."""
import os
import re
import statistics
from collections import Counter

import pytest

from gpu_harness import STANDIN, by_name, counts, gpu_stacks, losses, needs_cuda, rows, totals
from harness import BUILD, needs_root, recording, run, stackfuse
from opencl_harness import (LAYER, STEPS, WITNESS, assert_all_work_is_recorded, environment,
                            needs_opencl, record, record_steps, serving, witnessed)

pytestmark = [needs_root, needs_opencl]

OUT_OF_ORDER, PROFILING = 1, 2
# One round of `transfers`: each operation's function, less "clEnqueue", its kind and its bytes.
TRANSFERS = {
    "plain": ("Task", "kernel", 0),
    "Native kernel": ("NativeKernel", "kernel", 0),
    "Write buffer": ("WriteBuffer", "copy", 1000),
    "Copy buffer": ("CopyBuffer", "copy", 2000),
    "Fill buffer": ("FillBuffer", "memset", 3000),
    "Read buffer": ("ReadBuffer", "copy", 4000),
    "Write buffer rect": ("WriteBufferRect", "copy", 128),
    "Copy buffer rect": ("CopyBufferRect", "copy", 128),
    "Read buffer rect": ("ReadBufferRect", "copy", 128),
    "Map buffer": ("MapBuffer", "copy", 500),
    "Unmap": ("UnmapMemObject", "copy", 0),
    "Migrate": ("MigrateMemObjects", "copy", 0),
    "Write image": ("WriteImage", "copy", 256),
    "Fill image": ("FillImage", "memset", 256),
    "Copy image": ("CopyImage", "copy", 256),
    "Copy image to buffer": ("CopyImageToBuffer", "copy", 256),
    "Copy buffer to image": ("CopyBufferToImage", "copy", 256),
    "Read image": ("ReadImage", "copy", 256),
    "Map image": ("MapImage", "copy", 256),
    "Fill SVM": ("SVMMemFill", "memset", 100),
    "Copy SVM": ("SVMMemcpy", "copy", 200),
    "Map SVM": ("SVMMap", "copy", 300),
    "Unmap SVM": ("SVMUnmap", "copy", 0),
    "Migrate SVM": ("SVMMigrateMem", "copy", 0),
}
ROUND = len(TRANSFERS) + 1  # there are two unmaps


def test_every_kind_of_command_is_under_the_call_that_queued_it():
    printed = record_steps(f"queue={PROFILING} events transfers=4", layers=())
    assert totals() == (4 * ROUND, printed["events_ns"]) and losses() == {}
    assert set(rows("SELECT name, kind, coalesce(bytes, 0) FROM gpu_operations")) == {
        (name, kind, size) for name, (_, kind, size) in TRANSFERS.items()}
    stacks = gpu_stacks()
    assert stacks.weight("_start", "main", "step_transfers") == printed["events_ns"]
    assert all(stack[-3].startswith("use_") for stack in stacks)
    assert {stack[-2:] for stack in stacks} == {
        (f"clEnqueue{call}", f"{name}_[g]") for name, (call, _, _) in TRANSFERS.items()}


def test_every_kind_of_queue_with_and_without_events():
    steps = " ".join(f"{maker}={flags} events={events} kernels=20 transfers"
                     for maker in ("queue", "old_queue") for events in (0, 1)
                     for flags in (0, OUT_OF_ORDER, PROFILING, OUT_OF_ORDER | PROFILING))
    record_steps(steps)
    assert_all_work_is_recorded(16 * (20 + ROUND))
    assert rows("SELECT count(*) FROM operations GROUP BY stream") == [(20 + ROUND,)] * 16


def test_intels_unified_memory_is_recorded_though_it_bypasses_the_loader():
    record_steps("unified")
    assert_all_work_is_recorded(4)
    assert rows("SELECT name, bytes FROM gpu_operations ORDER BY 2") == [
        ("Fill USM", 1), ("Copy USM", 3), ("Fill USM", 4), ("Migrate USM", 8)]
    assert gpu_stacks().weight("step_unified", "clEnqueueMemcpyINTEL", "Copy USM_[g]") > 0


def test_recording_owns_up_to_an_extension_that_was_fetched_before_it_began():
    with serving("command_buffers kernels") as server, server.recorded() as recorder:
        server("poke poke")
    warning = "any that it queues with clEnqueueCommandBufferKHR, which bypasses"
    assert warning in recorder.messages and losses() == {"gpu_bypassed": 1}
    report = stackfuse("report").stdout
    assert warning in report and "if there was any, counts as idle" in report


def test_reused_handles_get_their_own_names_and_streams():
    record_steps("names=50")
    assert by_name() == {"plain": 50, "other": 50}
    assert rows("SELECT count(DISTINCT stream) FROM operations") == [(100,)]


def test_identical_devices_are_told_apart_and_shared_between_processes():
    record("sh", "-c", '"$0" devices=2; "$0" devices=2', STEPS, POCL_DEVICES="pthread pthread")
    assert rows("SELECT count(DISTINCT pid), sum(bytes) FROM gpu_operations"
                " WHERE device_name LIKE '%pthread%' OR device_name LIKE 'cpu%'"
                " GROUP BY device_uuid ORDER BY 2") == [(2, 2), (2, 4)]


@pytest.mark.parametrize("shift_ns", [0, 10**15])
def test_device_times_are_on_the_hosts_clock(shift_ns):
    printed = record_steps("kernels clocks kernels=300 transfers=5", options=["--gpu-stacks", "4"],
                           WITNESS_SHIFT_NS=str(shift_ns))
    assert_all_work_is_recorded(301 + 5 * ROUND)
    found = rows("SELECT o.start_ns, o.duration_ns, l.start_ns, l.duration_ns, f.name"
                 " FROM operations o, launches l, frames f"
                 " WHERE l.id = o.launch AND f.id = o.frame ORDER BY o.start_ns")
    true_starts = sorted(start + printed["monotonic_lead_ns"] for _, start, _ in witnessed())
    errors = [abs(row[0] - start) for row, start in zip(found, true_starts)]
    # NTP may slew one of the host's clocks against the other by 500 ppm.
    slew_ns = (true_starts[-1] - true_starts[1]) / 2000
    assert statistics.median(errors) < 20_000 + slew_ns
    for start, duration, called, call_duration, name in found:
        assert call_duration > 0 and start >= called - 1000
        if name == "Read buffer":
            assert start + duration <= called + call_duration + 20_000


def test_clpeak():
    record("clpeak", "--kernel-latency")
    assert_all_work_is_recorded(20_002)
    assert gpu_stacks().weight("__libc_start_main", "clEnqueueNDRangeKernel") == totals()[1]


def test_pyopencl_with_a_very_long_kernel_name():
    name = "k" * 150
    script = f"""
import pyopencl as cl
def drive():
    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    kernel = cl.Program(context, "kernel void {name}() {{}}").build().{name}
    events = [kernel(queue, (1,), None) for _ in range(50)]
    queue.finish()
    print(sum(event.profile.end - event.profile.start for event in events))
drive()
"""
    total_ns = int(record("/usr/bin/python3", "-c", script, layers=()).stdout)
    assert totals() == (50, total_ns) and by_name() == {name: 50}
    assert sum(weight for stack, weight in gpu_stacks().items()
               if re.search(r";drive\b.*;clEnqueueNDRangeKernel;", ";".join(stack))) == total_ns


def test_the_program_gets_the_same_answers():
    bare = run(STEPS, "answers", env=environment()).stdout
    assert "read_time(event) = -7" in bare and "read_time(event) = 0" in bare
    assert run(STEPS, "answers", env=environment(LAYER)).stdout == bare
    assert record(STEPS, "answers", layers=()).stdout == bare
    assert by_name() == {"Native kernel": 20} and losses() == {"gpu_no_work": 1}


@needs_cuda
def test_process_with_both_shims():
    """Both number their launches from 1."""
    script = f"""
import ctypes, numpy, pyopencl as cl
cuda = ctypes.CDLL("{STANDIN}/libcudart.so.13")
queue = cl.CommandQueue(cl.create_some_context(interactive=False))
buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 8)
memset = (ctypes.c_uint64 * 16)(3, 0, 1000)  # a struct standin_operation: kind, name, duration
def on_cuda():
    cuda.standin_describe(memset, ctypes.c_size_t(1))
    assert cuda.cudaMemset(ctypes.c_void_p(4096), 0, ctypes.c_size_t(8)) == 0
def on_opencl():
    cl.enqueue_copy(queue, buffer, numpy.zeros(1))
for _ in range(100):
    on_cuda(), on_opencl()
cuda.cudaDeviceSynchronize()
"""
    record("/usr/bin/python3", "-c", script, LD_LIBRARY_PATH=str(STANDIN),
           STANDIN_REPORT=os.path.abspath("counts.json"))
    assert sorted(by_name().values()) == [100, 100] and losses() == {}
    found = Counter()
    for stack, weight in gpu_stacks().items():
        found[re.search(r"on_cuda|on_opencl", str(stack))[0], stack[-2]] += weight
    assert found == {
        ("on_cuda", "cudaMemset"): counts()["produced_ns"],
        ("on_opencl", "clEnqueueWriteBuffer"): sum(end - start for _, start, end in witnessed())}


def test_env_keeps_the_users_layers_and_adds_ours_once():
    script = 'eval "$("$0" env)"; eval "$("$0" env)"; printenv OPENCL_LAYERS'
    for layers in (), ("it's mine.so", WITNESS):
        printed = run("sh", "-c", script, BUILD / "stackfuse", env=environment(*layers)).stdout
        assert printed == ":".join(map(str, (*layers, LAYER))) + "\n"


def test_no_gpu_leaves_the_layer_out():
    result = record("sh", "-c", '"$0" kernels; printenv OPENCL_LAYERS', STEPS, options=["--no-gpu"])
    assert result.stdout == f"{WITNESS}\n" and "OpenCL" not in result.stderr
    assert totals() == (0, 0) and witnessed() == []


def test_opencl_without_the_layer_is_reported():
    with serving(layers=()) as server:
        with recording("-p", server.pid, "-o", "stackfuse.db") as recorder:
            server("kernels")
        doctor = stackfuse("doctor", "-p", server.pid, status=None).stdout
    warning = f"PID {server.pid} uses OpenCL without the layer"
    assert warning in recorder.messages and warning in doctor
    assert f"the OpenCL layer is {LAYER}" in doctor
    assert "without the layer" in record("env", "OPENCL_LAYERS=", STEPS, "devices").stderr


def test_no_warning_for_the_layer_or_for_a_loader_that_is_never_used():
    script = '"$0" devices; OPENCL_LAYERS= "$0"'
    assert "without the layer" not in record("sh", "-c", script, STEPS).stderr
    with serving("devices") as server:
        doctor = stackfuse("doctor", "-p", server.pid, status=None).stdout
    assert "has the OpenCL layer" in doctor and "has the CUDA shim" not in doctor
