"""Prints the median time of a training script's step(). Usage: timed_steps.py SCRIPT STEPS"""
import runpy
import statistics
import sys
import timeit

script, steps = sys.argv[1], int(sys.argv[2])
sys.argv = [script, "20"]
step = runpy.run_path(script)["step"]
# Each timing spans many samples, so the median leaves out stalls but not the profiler.
print("step:", statistics.median(timeit.repeat(step, "gc.enable()", number=5, repeat=steps // 5,
                                               globals={"gc": sys.modules["gc"]})) / 5)
