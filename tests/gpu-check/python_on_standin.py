"""Runs a script on a PyTorch for the CPU that has been made to drive the stand-in.

Each module's forward pass launches one kernel, and torch.profiler takes CUPTI over as the real one
is expected to.
"""
import ctypes
import json
import runpy
import sys

import torch

KERNEL_NS = 50000

ctypes.CDLL("libcupti.so.13")
driver = ctypes.CDLL("libcuda.so.1")
runtime = ctypes.CDLL("libcudart.so.13")
kernel = ctypes.c_void_p()
driver.cuModuleGetFunction(ctypes.byref(kernel), None, b"_Z5layerm")
duration = ctypes.c_uint64(KERNEL_NS)
arguments = (ctypes.c_void_p * 1)(ctypes.addressof(duration))


def launch(*_):
    assert driver.cuInit(0) == 0
    assert driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, arguments, None) == 0
    Profile.launches += 1


class Profile(torch.profiler.profile):
    launches = 0

    def __init__(self, activities):
        assert activities == [torch.profiler.ProfilerActivity.CUDA]
        super().__init__(activities=[torch.profiler.ProfilerActivity.CPU])

    def __enter__(self):
        Profile.launches = 0
        driver.standin_begin_takeover()
        return super().__enter__()

    def __exit__(self, *error):
        driver.standin_end_takeover()
        super().__exit__(*error)

    def export_chrome_trace(self, path):
        super().export_chrome_trace(path)
        with open(path) as file:
            trace = json.load(file)
        microseconds = KERNEL_NS / 1000
        trace["traceEvents"] += [{"ph": "X", "cat": "kernel", "name": "layer", "ts": 100 * index,
                                  "dur": microseconds} for index in range(Profile.launches)]
        with open(path, "w") as file:
            json.dump(trace, file)


torch.set_num_threads(1)
torch.nn.modules.module.register_module_forward_hook(launch)
torch.nn.Module.cuda = torch.Tensor.cuda = lambda self: self
torch.cuda.synchronize = lambda: runtime.cudaDeviceSynchronize()
torch.profiler.profile = Profile
if sys.argv[-1] == "device":
    torch.cuda.is_available = lambda: True
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
