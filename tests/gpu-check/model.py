"""Trains a transformer for tools/gpu-check, and reports to it in lines of JSON.

  model.py SIZE device             says whether PyTorch has a GPU
  model.py SIZE plain              trains
  model.py SIZE profiled TRACE     does the same work, all of it under torch.profiler
  model.py SIZE interrupted TRACE  trains before, under and after torch.profiler
"""
import contextlib
import ctypes
import json
import os
import sys
import time

import torch

# The model's width, the length of its input, and the number of steps.
SIZES = {"full": (1024, 512, 30), "small": (32, 8, 4)}


def report(kind, **fields):
    print(json.dumps({"is": kind, **fields}), flush=True)


def mark(label):
    library = os.environ.get("CUDA_INJECTION64_PATH", "")
    if library.endswith("libobserver.so"):
        ctypes.CDLL(library).observer_mark(label.encode())


@contextlib.contextmanager
def profiled(trace):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        yield
    profile.export_chrome_trace(trace)


def train(width, length, steps):
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(width, 8, 4 * width, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 4).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    batch = torch.randn(8, length, width).cuda()
    times_ns = []
    for _ in range(steps):
        start_ns = time.monotonic_ns()
        optimizer.zero_grad()
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        torch.cuda.synchronize()
        times_ns.append(time.monotonic_ns() - start_ns)
    report("trained", step_ns=sorted(times_ns)[steps // 2], loss=loss.item())


def main(size, mode, trace=None):
    if mode == "device":
        report("torch", version=torch.__version__, has_gpu=torch.cuda.is_available())
    elif mode == "plain":
        train(*SIZES[size])
    elif mode == "profiled":
        with profiled(trace):
            train(*SIZES[size])
    else:
        train(*SIZES[size])
        mark("before")
        with profiled(trace):
            train(*SIZES[size])
        mark("during")
        train(*SIZES[size])
        mark("after")


if __name__ == "__main__":
    main(*sys.argv[1:])
