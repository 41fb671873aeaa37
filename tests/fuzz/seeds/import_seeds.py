"""Seeds for the readers of other tools' formats: the system tests' inputs, and odder ones."""
import gzip
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "system"))
import imports as samples  # noqa: E402
from imports import kernel, launch, span  # noqa: E402


def labelled_pprof():
    profile = samples.heap_profile()
    profile.fields += [(9, 1767189312000000000), (10, 5000), (14, profile.text("alloc_objects"))]
    for path in "/lib/a.so", "[python]", "[kernel.kallsyms]":
        mapping = profile.add(3, (2, 4096), (5, profile.text(path)), (6, profile.text("ab12")))
        stack = profile.location(mapping=mapping), profile.location("f (a.c)", mapping=mapping)
        profile.sample(stack, 1, -1, pid=1, tid="2", process="p", thread="t", rank="0", host="h")
    return bytes(profile)


SEEDS = {
    "folded": [samples.FOLDED,
               "# a\n// b\na;b_[j];c 1 2.50\r\nd 1e-3\ne 4000000000000000000\nf -1"],
    "perf_script": [
        samples.PERF,
        "# ========\n# hostname : h\n    cc1 5 K 1.000000001: 3 cpu/a=1/u:  4010 f+0x1 (/a)\n"
        "x 5 1.200000: PERF_RECORD_LOST lost 12\npool 3    12          7 a:b: c=1\n",
        "java 1/2\n\t1 La;::b->Lc;::d (/tmp/perf-1.map)\n\t2 _ZN1a1bEv (inlined)\n"
        "  a.c:3 (inlined)\n\t3 a::_$LT$T$GT$::h0123456789abcdef (/a (deleted))\n"
        "\t4 f(int) const [clone .1] (/a.ko)\n"],
    "pprof": [samples.PPROF, labelled_pprof(), bytes(samples.Pprof("n/1e-3 x").sample([], 5))],
    "kineto": [
        samples.TRACE,
        samples.trace(span("user_annotation", "ProfilerStep#1", 5, 30), span("cpu_op", "a", 0, 10),
                      span("python_function", "<built-in f at 0x1>", 8.25, 9),
                      launch(9, 1, "cudaGraphLaunch"), kernel("_Z1kv", 20, 1, 1),
                      span("gpu_memcpy", "Memcpy", 30, 1, tid="stream 7", bytes=8),
                      {"ph": "M", "name": "thread_name", "pid": 9, "tid": 1,
                       "args": {"name": "thread 1 (t)"}},
                      baseTimeNanoseconds=10**18, distributedInfo={"rank": 1}, host_name="h",
                      deviceProperties=[{"id": 0, "name": "A"}]),
        '[{"ph": "X", "ts": inf}, {"ph": "X", "name": "\\ud83d\\udd25", "ts": -1, "dur": 1e2}'],
}


def seeds():
    for target, texts in SEEDS.items():
        for seed in texts:
            contents = seed.encode() if isinstance(seed, str) else seed
            yield target, contents
            yield "any", contents
            yield "any", gzip.compress(contents, 0, mtime=0)
            if isinstance(seed, str):
                yield "any", (seed + "\U0001f525").encode("utf-16")
