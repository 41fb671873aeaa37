"""Every device operation is recorded, under the stack that launched it."""
import itertools
import re

import pytest

from gpu_harness import (PLAIN, STANDIN, STEPS, assert_all_work_is_recorded, by_name, counts,
                         environment, gpu_stacks, losses, needs_cuda, record, rows, serving, totals)
from harness import needs_root, stackfuse

pytestmark = [needs_root, needs_cuda]

EVERYTHING = "apis=2 graphs=4 threads=50 sync"
KERNEL = "work<128>_[g]"
COPIES = ["Memcpy HtoD (Pageable -> Device)_[g]", "Memcpy DtoH (Device -> Pageable)_[g]"]
PEER_COPY = "Memcpy PtoP (Device -> Device)_[g]"
MEMSET = "Memset (Device)_[g]"
APIS = [
    ("cudaLaunchKernel", KERNEL), ("__cudaLaunchKernel", KERNEL), ("cudaLaunchKernelExC", KERNEL),
    ("cudaLaunchCooperativeKernel", KERNEL), ("cudaGraphLaunch", KERNEL), ("cudaMemcpy", COPIES),
    ("cudaMemcpyAsync", COPIES), ("cudaMemcpyPeerAsync", PEER_COPY), ("cudaMemset", MEMSET),
    ("cudaMemsetAsync", MEMSET), ("cuLaunchKernel", KERNEL), ("cuLaunchKernelEx", KERNEL),
    ("cuLaunchCooperativeKernel", KERNEL), ("cuGraphLaunch", KERNEL), ("cuMemcpyAsync", COPIES),
    ("cuMemcpyPeerAsync", PEER_COPY), ("cuMemsetD8Async", MEMSET),
]


def test_kernel_stands_under_its_whole_launch_stack():
    record("kernels=100 sync")
    [(stack, weight)] = gpu_stacks().items()
    assert stack[:2] == ("gpu-steps", "_start") and "main" in stack
    assert (stack[-3:], weight) == (("step_kernels", "cudaLaunchKernel", PLAIN), 100_000)


def test_text_report_has_devices_and_top_kernels():
    record("kernels=100 rare=2 sync")
    lines = [" ".join(line.split()) for line in stackfuse("report").stdout.splitlines()]
    assert any(re.search(r"% 200 .s 102 Stand-in GPU", line) for line in lines), lines
    assert any(re.search(r"50.0% 100 .s 2 50.0 .s 50.0 .s rare$", line) for line in lines), lines


def test_each_launch_call_shows_its_work():
    record("apis sync")
    stacks = gpu_stacks()
    for (number, (api, work)), variant in itertools.product(enumerate(APIS), (0, 1)):
        leaf = work[variant] if work is COPIES else work
        names = [api + suffix for suffix in (("_ptsz", "_ptds") if variant else ("",))]
        expected = 1000 * (number + 1) + 500 * variant
        if api == "cudaMemcpyPeerAsync":
            names, expected = [api], 2000 * (number + 1) + 500
        assert sum(weight for stack, weight in stacks.items() if stack[-3] == "step_apis"
                   and stack[-2] in names and stack[-1] == leaf) == expected, (api, stacks)
    assert rows("SELECT count(*) FROM gpu_operations WHERE bytes = duration_ns") == [(16,)]
    assert rows("SELECT count(DISTINCT stream) FROM gpu_operations") == [(len(APIS),)]


@pytest.mark.parametrize("modes, folder", [
    ("real_walker", ""), ("nested_ids=1,chevrons=1", ""), ("nested_ids=2,chevrons=211", ""),
    ("early_records,nested_ids=1", ""), ("one_symbol_pointer,null_symbol_every=2,id_stride=17", ""),
    ("fail_every=7,empty_every=1", ""), ("", "cupti11"), ("", "cupti12"), ("cuda=12090", "cupti12"),
])
def test_every_operation_is_recorded_under_its_launch(modes, folder):
    record(EVERYTHING, modes, cupti=STANDIN / folder)
    assert_all_work_is_recorded()
    stacks = gpu_stacks()
    callers = ("step_apis", "step_graphs", "run_worker")
    assert sum(map(stacks.weight, callers)) == counts()["produced_ns"]
    assert stacks.weight("step_graphs", "node_[g]") == stacks.weight("node_[g]") > 0
    assert ("real_walker" in modes) == (counts()["checked_buffers"] > 0)


def test_work_stays_with_its_thread_even_without_a_stack():
    record("threads=3000 churn=1100 sync", options=["--gpu-stacks", "4"])
    assert_all_work_is_recorded()
    assert rows("SELECT count(*) FROM gpu_operations WHERE stack = 0")[0][0] > 12000
    assert rows("SELECT count(DISTINCT tid), sum(name != thread_name) FROM gpu_operations") == [
        (1104, 0)]


def test_flood_before_the_devices_are_known_keeps_its_launches():
    record("pace=60000 sync", "overlap", options=["--gpu-stacks", "4"])
    assert_all_work_is_recorded()


def test_processes_share_a_device_by_its_uuid():
    script = f"{STEPS} apis sync & STANDIN_MODES=first_gpu=1 {STEPS} apis sync; wait"
    stackfuse("record", "-o", "stackfuse.db", "--", "sh", "-c", script, env=environment())
    assert rows("SELECT device_uuid, device_name, count(DISTINCT pid) FROM gpu_operations "
                "GROUP BY 1") == [
        (f"GPU-57a9d190-0102-0304-0506-0708090a0b0{number}", "Stand-in GPU", users)
        for number, users in enumerate((1, 2, 1))]


def test_many_long_and_hostile_names():
    record("names=3000 sync")
    assert_all_work_is_recorded()
    leaves = {stack[-1]: weight for stack, weight in gpu_stacks().items()}
    assert all(leaves.pop(f"k{number}_[g]") == 1 + number for number in range(3000))
    assert leaves.pop("a:b??[2J?_[g]") == 9
    assert [(name[:1000], weight) for name, weight in leaves.items()] == [("x" * 1000, 7)]


def test_work_with_no_launch_is_kept():
    record("kernels=10 unlaunched=3 sync", "zero_id_every=5")
    assert_all_work_is_recorded(gpu_no_launch=5, gpu_no_work=2)
    assert gpu_stacks().weight("[no launch stack]") == 3 * 700 + 2 * 1000


def test_dropped_and_untimed_records_are_counted():
    record("kernels=1000 sync", "drop_every=10,zero_time_every=7,reversed_time_every=13")
    truth = counts()
    assert totals() == (900, truth["delivered_ns"])
    assert losses() == {"gpu_dropped": 100, "gpu_no_work": 100,
                        "gpu_untimed": truth["untimed_operations"]}


def test_device_reset_loses_nothing():
    record("kernels=10 sync reset rare sync")
    assert_all_work_is_recorded()


def test_long_kernel_holds_back_only_its_own_buffer():
    record("long_kernel=700 rate=20000 pace=10000 sync")
    assert_all_work_is_recorded()
    assert gpu_stacks().weight("step_long_kernel", "long_[g]") == 700_000_000


def test_unfinished_work_stops_at_the_limit_and_the_rest_is_counted():
    with serving(modes="overlap") as server, server.recorded():
        truth = server("backlog=400000 memory sleep=300")
    assert truth["shim_bytes"] < 66 << 20
    assert losses()["gpu_dropped"] == truth["dropped_operations"] > 50_000


@pytest.mark.parametrize("modes, wrapper", [
    ("clock_offset_ns=-86400000000000,clock_drift_ppm=500", ()),
    ("clock_step_after=2,clock_step_ns=3600000000000", ()),
    ("clock_step_after=2,clock_step_ns=-3600000000000", ()),
    ("", ("unshare", "--time", "--fork", "--monotonic=100000")),
])
def test_device_times_line_up_with_cpu_samples(modes, wrapper):
    record("kernels spin=150 apis sync spin=150 rare sync", modes, wrapper=wrapper)
    assert_all_work_is_recorded()
    [(first, last)] = rows("SELECT min(offset_ns), max(offset_ns) FROM cpu_samples JOIN "
                           "stack_frames USING (stack) WHERE stack_frames.name = 'step_spin'")
    [(before, after, soonest)] = rows("SELECT min(offset_ns), max(offset_ns), "
                                      "min(offset_ns - launch_offset_ns) FROM gpu_operations")
    [(end,)] = rows("SELECT end_ns - start_ns FROM recording")
    assert 0 < before < first and last < after < end
    assert soonest > 4000


def test_sampled_stacks_keep_the_budget_the_total_and_the_rare_kernel():
    record("rate=40000 pace=40000 rare=2 pace=20000 sync", options=["--gpu-stacks", "256"])
    assert_all_work_is_recorded()
    [(taken, seconds)] = rows("SELECT sum(stack > 0), (max(start_ns) - min(start_ns)) / 1e9 "
                              "FROM launches")
    assert 256 * 4.5 < taken < 256 * (4 + 2 + seconds)
    stacks = gpu_stacks()
    assert stacks.weight("step_rare", "rare_[g]") == 100_000
    assert stacks.weight("step_pace", "launch_common") == 60000 * 300


def test_threads_that_launch_from_one_site_share_a_class():
    record("crowd=16 sync")
    assert rows("SELECT count(DISTINCT thread), count(DISTINCT class) FROM launches") == [(16, 4)]


def test_calls_are_timed_unless_they_launch_a_kernel_and_have_no_stack():
    record("apis=50 sync", options=["--gpu-stacks", "4"])
    # A call that may have been long is timed too.
    assert rows("SELECT launches.stack > 0, kind = 'kernel' AND NOT graph, "
                "min(launches.duration_ns > 0) FROM launches JOIN "
                "(SELECT launch, kind, graph FROM gpu_operations) ON launch = launches.id "
                "GROUP BY 1, 2 ORDER BY 1, 2") == [(0, 0, 1), (0, 1, 0), (1, 0, 1), (1, 1, 1)]


def test_all_takes_every_stack():
    record("rate=10000 pace=6000 sync", options=["--gpu-stacks", "all"])
    assert rows("SELECT count(*) FROM launches WHERE stack AND probability = 1") == [(6000,)]


def test_estimate_follows_sites_of_very_different_sizes():
    record("rate=37000 sites=50000 sync", "overlap")
    stacks = gpu_stacks()
    exact = {"site_huge": 50 * 4001000, "site_large": 1000 * 201000, "site_small": 5000 * 31000,
             "site_also_small": 2500 * 27000, "site_tiny": 41450 * 1400}
    assert stacks.total() == sum(exact.values())
    assert sum(abs(stacks.weight(site) - ns) for site, ns in exact.items()) / 2 < (
        0.05 * stacks.total())


def ranges_by_kernel():
    return {stack[-1][:-4]: [frame[:-4] for frame in stack if frame.endswith("_[n]")]
            for stack in gpu_stacks()}


@pytest.mark.parametrize("stacks", ["all", "4"])
def test_nvtx_ranges_become_frames(stacks):
    record("ranges=300 sync", options=["--gpu-stacks", stacks])
    assert_all_work_is_recorded()
    assert ranges_by_kernel() == {
        "in_step_forward": ["step", "forward"], "in_step_request": ["step", "request"],
        "in_request": ["request"], "in_elsewhere": ["elsewhere"], "in_nothing": [],
        "in_wide_and_domain": ["größe 😀", "NCCL:AllReduce"], "in_domain": ["NCCL:AllReduce"]}
    assert rows("SELECT count(*) FROM (SELECT DISTINCT name, ranges FROM gpu_operations)") == [(7,)]


def test_ranges_past_the_limit_are_counted_and_still_nest():
    record("init deep_ranges=100 sync")
    assert ranges_by_kernel() == {"deep": ["level"] * 64, "shallow": ["level"]}
    assert losses() == {"gpu_range": 36}


def test_no_gpu_leaves_the_shim_out():
    messages = record("kernels spin=50 sync", options=["--no-gpu"])
    assert (counts()["injections"], by_name()) == (0, {})
    assert "shim" not in messages
