"""Usage: planted.py CAUSE. Keeps an OpenCL device idle, and prints for how many nanoseconds."""
import sys
import threading
import time

import pyopencl as cl

STEPS, STALL = 20, 0.03

queue = cl.CommandQueue(cl.create_some_context(interactive=False))
buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 4 << 16)
kernel = cl.Program(queue.context, """
kernel void compute(global float *out) { out[get_global_id(0)] = sin((float)get_global_id(0)); }
""").build().compute
table_lock = threading.Lock()


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(1000))


def preprocess():
    spin(STALL)


def poll():
    time.sleep(STALL)


def take_lock():
    with table_lock:
        pass


def read_results():
    """One value at a time, waiting for each."""
    value = bytearray(4)
    for i in range(1000):
        cl.enqueue_copy(queue, value, buffer)


def log_progress():
    """A lesser cause, which must not come out on top."""
    spin(STALL / 10)


def main(cause):
    stalled_ns = 0
    for step in range(STEPS + 1):
        kernel(queue, (1 << 16,), None, buffer)
        queue.finish()
        if step == STEPS:
            return stalled_ns
        log_progress()
        if cause is take_lock:
            table_lock.acquire()
            threading.Timer(STALL, table_lock.release).start()
        start_ns = time.monotonic_ns()
        cause()
        stalled_ns += time.monotonic_ns() - start_ns


print(main(globals()[sys.argv[1]]))
