"""Spins under a chain of functions that are all different. Usage: ladder.py DEPTH MILLISECONDS

Every third is in another file, as in a framework's stacks.
"""
import sys
import time

depth, end = int(sys.argv[1]), time.process_time() + int(sys.argv[2]) / 1000


def rung0():
    while time.process_time() < end:
        for _ in range(2000):
            pass


for number in range(1, depth + 1):
    file = sys.intern(f"/opt/site-packages/framework/layers/module{number // 3}.py")
    exec(compile(f"def rung{number}(): rung{number - 1}()", file, "exec"))
globals()[f"rung{depth}"]()
