"""Idle time and the backward pass in six real traces. test_replay.py has their recordings."""
import gzip
import json
import re
from decimal import Decimal

import pytest

from gpu_harness import needs_cuda, rows
from harness import ROOT, folded, needs_root, public_file, stackfuse
from idling import HAND_OVER, PARTS, PUBLIC_IDLE, as_published, idle_stacks, parts, verdict


def trace(start):
    name = next(name for name in PUBLIC_IDLE if name.startswith(start))
    return public_file(f"data/gpu-traces/{name}.json.gz")


def split_by_definition(path):
    """The five parts, straight from the JSON."""
    events = [(event.get("cat"), int(event["ts"] * 1000), int((event["ts"] + event["dur"]) * 1000),
               event.get("args", {}).get("correlation"))
              for event in json.load(gzip.open(path), parse_float=Decimal)["traceEvents"]
              if event["ph"] == "X"]
    calls = {key: (start, end) for kind, start, end, key in events
             if kind in ("cuda_runtime", "cuda_driver")}
    work = sorted((start, calls.get(key, (2**64, 0)), end, key) for kind, start, end, key in events
                  if kind in ("kernel", "gpu_memcpy", "gpu_memset"))
    split, reached, begun = dict.fromkeys(PARTS, 0), work[0][0], set()
    for start, call, end, key in work:
        if start > reached and key not in calls:
            split["unknown"] += start - reached
        elif start > reached:
            entered, returned = (min(max(time, reached), start) for time in call)
            split["host_late"] += entered - reached
            split["in_call"] += returned - entered
            split["in_graph" if key in begun else "queued"] += start - returned
        begun.add(key)
        reached = max(reached, end)
    return split


@pytest.mark.parametrize("name", PUBLIC_IDLE)
def test_import_has_the_published_idle_time(name):
    idle = verdict(trace(name))
    assert as_published(idle) == PUBLIC_IDLE[name]
    assert parts(idle) == split_by_definition(trace(name))
    assert len({(cause["part"], cause["text"]) for cause in idle["causes"]}) == len(idle["causes"])


@needs_root
@needs_cuda
def test_replay_that_times_every_call_has_the_five_parts_of_the_import():
    stackfuse("record", "--gpu-stacks", "all", "-o", "x.db", "--", ROOT / "tools/replay",
              trace("a100"))
    idle = verdict("x.db")
    assert parts(idle) == parts(verdict(trace("a100")))
    assert round(idle["in_graph_ns"] / 1e6) == 194 and not idle["estimated_ns"]
    assert round(idle["communication_share"], 2) == 0.42


def test_host_bound_trace_blames_its_own_frames():
    late = idle_stacks(trace("b200"), "--lines").through("[host late]")
    in_layer = sum(weight for stack, weight in late.items()
                   if any(re.match(r"forward \(.*gpt_oss.py:130\)", frame) for frame in stack))
    assert late.total() == 63613365 and round(in_layer / late.total(), 2) == 0.46


def test_cause_in_a_layer_names_the_layer():
    assert re.match(r"nn.Module: Qwen2\w+ > .*forward \(modeling_qwen2.py\)",
                    verdict(trace("h100"))["causes"][0]["text"])


@pytest.mark.parametrize("name, share", [("a100", 0.60), ("v100-graphs", 0.53), ("v100-ns", 0.67)])
def test_autograd_threads_work_goes_under_the_thread_that_waits_for_it(name, share):
    stacks = folded("--metric", "gpu", trace(name))
    handed = stacks.through(HAND_OVER)
    assert round(handed.total() / stacks.total(), 2) == share
    assert handed.weight("## backward ##_[n]", HAND_OVER) > 0.99 * handed.total()
    stackfuse("report", trace(name), "-o", "stackfuse.db")
    assert handed.total() in [total for total, in rows(
        "SELECT sum(duration_ns) FROM gpu_operations WHERE launch GROUP BY tid")]
    assert not rows(f"SELECT * FROM frames WHERE name = '{HAND_OVER}'")
