"""Python threads that are stuck in known ways: hangs.py LIBRARY mutexes|gil|busy|crowd [COUNT]."""
import ctypes
import os
import sys
import threading

# A call through the first lets go of the GIL, and one through the second keeps it.
releasing, keeping = ctypes.CDLL(sys.argv[1]), ctypes.PyDLL(sys.argv[1])
releasing.lock_address.restype = ctypes.c_void_p
together = threading.Barrier(3)


def announce(name, lock):
    releasing.announce(name, ctypes.c_void_p(releasing.lock_address(lock)))
    together.wait()


def debit():
    releasing.take_lock(0)
    announce(b"debit", 1)
    releasing.take_lock(1)


def credit():
    releasing.take_lock(1)
    announce(b"credit", 0)
    releasing.take_lock(0)


def lock_then_gil():
    releasing.take_lock(0)
    announce(b"needs-gil", 0)
    while True:
        os.sched_yield()
        sum(range(1000))


def gil_then_lock():
    announce(b"has-gil", 0)
    os.read(0, 1)
    keeping.take_lock(0)


def count():
    announce(b"counter", 0)
    while True:
        sum(range(1000))


def idle(depth):
    return idle(depth - 1) if depth else threading.Event().wait()


if sys.argv[2] == "crowd":
    for _ in range(int(sys.argv[3]) - 1):
        threading.Thread(target=idle, args=[10]).start()
else:
    for body in {"mutexes": (debit, credit), "gil": (lock_then_gil, gil_then_lock),
                 "busy": (count, count)}[sys.argv[2]]:
        threading.Thread(target=body).start()
    together.wait()
os.write(1, b"ready\n")
idle(0)
