"""Keeps an OpenCL device idle in four ways, each on a thread of its own.

For each it prints the function, the thread's ID, and the nanoseconds that were lost.
"""
import threading
import time

import pyopencl as cl

STEPS, STALL, LEAD = 20, 0.03, 4

queue = cl.CommandQueue(cl.create_some_context(interactive=False))
buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 4 << 16)
kernel = cl.Program(queue.context, """
kernel void compute(global float *out) { out[get_global_id(0)] = sin((float)get_global_id(0)); }
""").build().compute
table_lock = threading.Lock()


def spin(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        sum(range(1000))


def preprocess(seconds):
    spin(seconds)


def poll(seconds):
    time.sleep(seconds)


def take_lock(seconds):
    with table_lock:
        pass


def read_results(seconds):
    """One value at a time, waiting for each."""
    value, end = bytearray(4), time.monotonic() + seconds
    while time.monotonic() < end:
        cl.enqueue_copy(queue, value, buffer)


def log_progress():
    """A lesser cause, which must not come out on top."""
    spin(STALL / 20)


def work():
    kernel(queue, (1 << 16,), None, buffer)
    queue.finish()


def main(cause):
    began, stalled = time.monotonic(), 0
    work()
    for _ in range(STEPS):
        log_progress()
        # A starved machine stretches all else, so the cause keeps ahead of that.
        seconds = max(STALL, LEAD * (time.monotonic() - began - stalled) - stalled)
        if cause is take_lock:
            table_lock.acquire()
            threading.Timer(seconds, table_lock.release).start()
        start = time.monotonic()
        cause(seconds)
        stalled += time.monotonic() - start
        work()
    print(cause.__name__, threading.get_native_id(), round(stalled * 1e9))


work()
for planted in preprocess, poll, take_lock, read_results:
    thread = threading.Thread(target=main, args=[planted])
    thread.start()
    thread.join()
