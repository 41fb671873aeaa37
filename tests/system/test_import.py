"""Other tools' profiles: how they are recognised, how else they are spelled, and their limits."""
import gzip
import json
import subprocess
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest

from harness import STACKFUSE, folded, run, stackfuse, summary
from imports import FOLDED, PERF, PPROF, TRACE, Pprof, heap_profile, span, stacks_of, trace
from recordings import Recording

INPUTS = {
    "folded": (FOLDED.encode(), {"main;parse;read_[k]": 3, "main;draw": 4}),
    "perf": (PERF.encode(), {"app;main;parse;do_syscall_64_[k]": 250000,
                             "app;main;Canvas::draw": 250000}),
    "pprof": (PPROF, {"main;list::grow;push_[i]": 4096, "main": 16}),
    "trace": (TRACE.encode(),
              {"py;step (train.py)_[p];aten::mm;cudaLaunchKernel;void gemm<8>_[g]": 50000}),
}

SPELLINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "utf-16-bare": lambda text: text.encode("utf-16-le"),
    "utf-16-gzip": lambda text: gzip.compress(text.encode("utf-16")),
    "padded": lambda text: ("\n\n" + text.replace("\n", " \n") + "\n\n").encode(),
    "unended": lambda text: text.rstrip().encode(),
    "spaces": lambda text: text.expandtabs().encode(),
    "members": lambda text: b"".join(gzip.compress(part.encode())
                                     for part in (text[:9], text[9:])) + bytes(100),
}


def refusal(contents, *options):
    Path("input").write_bytes(contents.encode() if isinstance(contents, str) else contents)
    result = stackfuse("report", "input", *options, status=1)
    assert not result.stdout
    return result.stderr


def folded_text(contents, *options):
    Path("input").write_text(contents)
    return stackfuse("report", "input", "--format", "folded", *options)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("kind", INPUTS)
def test_content_tells_the_format_in_a_file_and_in_a_pipe(kind, pack):
    contents, expected = INPUTS[kind]
    assert stacks_of(pack(contents)) == expected
    piped = subprocess.run([STACKFUSE, "report", "-", "--format", "folded"], input=pack(contents),
                           capture_output=True, check=True, timeout=60)
    assert piped.stdout.decode() == "".join(f"{s} {w}\n" for s, w in sorted(expected.items()))


def test_a_gzipped_recording_is_read():
    with Recording() as recording:
        recording.sample("main", count=3)
    assert stacks_of(gzip.compress(Path("stackfuse.db").read_bytes())) == {"app;main": 3}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("kind", ["folded", "perf", "trace"])
def test_other_spellings_read_as_the_clean_file_does(kind, spelling):
    contents, expected = INPUTS[kind]
    assert stacks_of(SPELLINGS[spelling](contents.decode())) == expected
    assert not summary("input")["losses"]


def test_characters_survive_the_seams_of_a_long_utf16_file():
    name = "é" + "\U0001f525" * 500
    assert stacks_of((f"{name};xy 1\n" * 2000).encode("utf-16")) == {f"{name};xy": 2000}


@pytest.mark.parametrize("kind", INPUTS)
def test_every_report_works_on_an_import_and_on_its_copy(kind):
    contents, expected = INPUTS[kind]
    Path("input").write_bytes(contents)
    stackfuse("report", "input", "-oa.db", "-oa.svg", "-oa.txt", "-oa.pb.gz", "-oa.html")
    assert folded("a.db") == folded("input") == folded("a.pb.gz")
    assert summary("a.db")["imported_metrics"] == summary("input")["imported_metrics"]
    assert folded("input", "a.db").total() == 2 * sum(expected.values())
    drawn = " ".join(node.text or "" for node in ElementTree.parse("a.svg").findall(".//{*}text"))
    for text in Path("a.txt").read_text(), drawn:
        assert " Hz" not in text and "1970" not in text
        assert max(expected, key=len).split(";")[1].removesuffix("_[p]") in text
    if kind in ("perf", "trace"):
        assert json.loads(stackfuse("report", "input", "--format", "trace").stdout)["traceEvents"]


def test_filters_and_shapes_apply_to_imports():
    assert stacks_of(PERF, "--from", "1s", "--by", "pid,thread") == {
        "pid 70;app (70);app;main;Canvas::draw": 250000}
    assert stacks_of(FOLDED, "--ignore", "draw", "--reverse") == {"read_[k];parse;main": 3}
    assert "Filters removed 57.1% of 7 samples." in folded_text(FOLDED, "--ignore", "draw").stderr
    assert "need times" in refusal(FOLDED, "--from", "1s")
    assert 'no metric "heat".\nIt has: alloc_space, alloc_objects.' in refusal(
        PPROF, "--metric", "heat")


def test_an_import_merges_with_a_recording_and_keeps_its_own_metric():
    with Recording() as recording:
        recording.sample("main", count=3)
    Path("input").write_text(FOLDED)
    stackfuse("report", "input", "stackfuse.db", "-o", "both.db")
    assert folded("both.db") == {("app", "main"): 3}
    assert folded("both.db", "--metric", "samples") == folded("input")
    assert "--metric also takes: samples." in stackfuse("report", "both.db").stdout
    Path("input").write_bytes(bytes(Pprof("cpu/nanoseconds").sample([], 8)))
    assert "also takes: cpu/nanoseconds." in stackfuse("report", "input", "stackfuse.db").stdout
    assert folded("input", "stackfuse.db", "--metric", "cpu/nanoseconds").total() == 8


def test_fractional_weights_are_summed_exactly():
    lines = "a 1\na 0.1\na\t.2\nb 6.\nc 1e3\nd 2.50E-2\ne 0\nf 0.1234567896\n"
    expected = "a 1.3\nb 6\nc 1000\nd 0.025\nf 0.12345679\n"
    assert folded_text(lines).stdout == expected
    stackfuse("report", "input", "-oa.db", "-oa.pb.gz")
    for copy in "a.db", "a.pb.gz":
        assert stackfuse("report", copy, "--format", "folded").stdout == expected
    assert summary("input")["imported_metrics"][0]["total"] == 1007.44845679
    assert run("sqlite3", "a.db", "SELECT weight FROM imported_samples WHERE function = 'd'"
               ).stdout == "0.025\n"


def test_decimals_give_way_to_a_large_total():
    assert folded_text("a 0.123456789\nb 4000000000000000\n").stdout == (
        "a 0.123\nb 4000000000000000\n")
    assert "2^62" in refusal(f"a {2**61}\n" * 3)


def test_names_that_end_in_a_number_stay_names():
    result = folded_text("pool;worker 12 5\npool;worker 12;run 2\n# 3 stacks\n\n// x 1\n")
    assert (result.stdout, result.stderr) == ("pool;worker_12 5\npool;worker_12;run 2\n", "")
    assert "differential" in folded_text("a;b 31 56\na 6 2\n").stderr


def test_names_with_semicolons_stay_one_frame():
    text = "t 1 1.000000: cycles:\n\t1 La/B;::run (/tmp/perf-1.map)\n\t2 f<[u8; 32]>+0x1 (/a)\n"
    assert stacks_of(text) == {"t;f<[u8: 32]>;La/B:::run_[j]": 1}
    assert [row["name"] for row in summary("input")["functions"]] == ["La/B;::run", "f<[u8; 32]>"]
    assert stacks_of(bytes(Pprof("n/count").sample([], 1, thread="a\nb 2"))) == {
        "a?b 2;[no stack]": 1}


def test_bad_lines_are_numbered_counted_and_skipped():
    result = folded_text("a;b 1\nno weight\n\na;c -2\na;d 1e40\n" + "12V.43\n" * 20 + "a;b 2\n")
    assert result.stdout == "a;b 3\n"
    for words in "input:2: skipped", "input:4: skipped: its weight is negative", "input:5: ":
        assert words in result.stderr
    assert result.stderr.count(": skipped") == 10
    assert summary("input")["losses"] == {"import_bad_line": 23}


@pytest.mark.parametrize("line, root, weight, metric", [
    ("t 12 [000] 5.000001: 7 cycles:", "t (12)", 7, "cycles"),
    ("pool 3 io 11/12 5.000001: cycles:u:", "pool 3 io (12)", 1, "cycles"),
    ("worker 3    12 5.000001000:          7 cpu/event=0x3c/pp:", "worker 3 (12)", 7,
     "cpu/event=0x3c/"),
    ("pool 3    12 cycles:", "pool 3 (12)", 1, "cycles"),
    ("pool 3    12          7 cycles:", "pool 3 (12)", 7, "cycles"),
    ("1.5: x [2] 12 [001] 5.000001: cycles:", "1.5: x [2] (12)", 1, "cycles"),
    ("#hash 12 5.000001: cycles:", "#hash (12)", 1, "cycles"),
    ("             add    12 [003]     5.000001: sched:sched_switch: prev_comm=a ==> b = 120",
     "add (12)", 1, "sched:sched_switch"),
    (":-1    -1 [001] 5.000001: 7 cycles:", "[no thread]", 7, "cycles"),
])
def test_perf_headers_of_any_shape(line, root, weight, metric):
    sample = line + "\n\t4a f(int) (x) (/my lib (old)/a b.so)\n\t4b [unknown] (/a b.so (deleted))"
    [(stack, total)] = stacks_of(f"{sample}\n\n{sample}", "--by", "thread").items()
    assert (stack.split(";")[0], stack.split(";")[2:], total) == (
        root, ["[a b.so (deleted)]", "f(int) (x)"], 2 * weight)
    figures = summary("input")
    assert (figures["metric"], figures["functions"][0]["module"]) == (metric, "a b.so")


def test_perf_samples_without_call_chains_events_and_records():
    text = ("     cc1 5 1.000000: 3 cycles:  ffffffff81 clear_page+0x7 ([kernel.kallsyms])\n"
            "     cc1 5 1.100000: PERF_RECORD_COMM exec: as:5/5\n"
            "      as 5 1.200000: PERF_RECORD_LOST lost 12\n"
            "      as 5 1.300000: 9 page-faults:  4010 main (/as)\n"
            "      as 5 1.400000: 4 cycles:\n")
    assert stacks_of(text) == {"cc1;clear_page_[k]": 3, "as;[no stack]": 4}
    assert stacks_of(text, "--metric", "page-faults") == {"as;main": 9}
    assert summary("input")["losses"] == {"import_source_lost": 12}


def test_perf_source_lines_and_inlined_frames():
    text = ("t 1 1.000000: cycles:\n\t1 inner\n  a.h:3 (inlined)\n\t1 middle (inlined)\n"
            "\t1 outer (/a)\n  /src/a.c:9\n\t2 start (/a)\n  ??:0\n")
    assert stacks_of(text, "--lines") == {"t;start;outer (a.c:9);middle_[i];inner (a.h:3)_[i]": 1}
    assert not summary("input")["losses"]


def test_pprof_types_labels_and_addresses():
    profile = heap_profile()
    profile.fields.append((14, profile.text("alloc_objects")))
    mapping = profile.add(3, (2, 0x5000), (4, 0x100), (5, profile.text("/lib/libx.so")))
    bare = profile.location(mapping=mapping, address=0x5020), profile.location(address=0xabc)
    profile.sample(bare, 5, -8, pid=4, tid="6", comm="srv")
    assert stacks_of(bytes(profile), "--lines") == {
        "main (a.c:7);list::grow (a.c:7);push (a.c:7)_[i]": 2, "main (a.c:7)": 1,
        "srv;0xabc;libx.so+0x120": 5}
    assert folded("input", "--pid", "4", "--tid", "6").total() == 5
    assert summary("input")["losses"] == {"import_bad_weight": 1}


@pytest.mark.parametrize("contents, cause", [
    (b"PERFILE2h\0\0\0", "perf script -i"),
    (b"\x28\xb5\x2f\xfd\0", "other than gzip"),
    (b"\x7fELF\2\1\1" + bytes(99), "not a profile"),
    (b"# only a comment\n", "holds no samples"),
    (b'{"nodes": []}', "not a PyTorch trace"),
    (b'{"a": 1,\n oops}', "not valid JSON at line 2"),
    (PPROF[:-3], "damaged"),
    (gzip.compress(PPROF)[:-20], "cut short"),
    (bytes(Pprof("n/count").sample([77], 1)), "location that is missing"),
    (bytes(Pprof("n/count").sample([], 1, 2)), "2 values for 1 types"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_what_cannot_be_read_is_named(contents, cause):
    assert cause in refusal(contents)


def test_a_cut_gzip_file_gives_its_whole_lines():
    packed = gzip.compress("".join(f"main;f{n} 1000000\n" for n in range(9000)).encode())
    Path("input").write_bytes(packed[:len(packed) // 2])
    result = stackfuse("report", "input", "--format", "folded", status=1)
    assert "input is damaged: its gzipped data is cut short" in result.stderr
    assert "skipped" not in result.stderr
    weights = [line.split()[1] for line in result.stdout.splitlines()]
    assert 3000 < len(weights) < 6000 and set(weights) == {"1000000"}


def test_a_stack_past_the_depth_limit_keeps_its_leaf_end():
    [stack] = stacks_of("root;" + "deeper_and_deeper;" * 25000 + "leaf 1\n")
    frames = stack.split(";")
    assert (len(frames), frames[0], frames[-1]) == (20000, "[truncated]", "leaf")
    assert summary("input")["losses"] == {"import_too_deep": 1}


def repeated_inlines():
    profile = Pprof("n/count")
    deep = profile.location(*["f"] * 1000)
    for _ in range(1000):
        profile.sample([deep] * 9, 1)
    return bytes(profile)


@pytest.mark.parametrize("make, cause", [
    (lambda: "a;b 1\n" + "x" * 17 * 2**20, "input:2: the line is longer than the limit of 16 MiB"),
    (lambda: '{"traceEvents": ["' + "x" * 17 * 2**20, "longer than the limit of 16 MiB"),
    (lambda: '{"a": ' + "[" * 100000, "deeper than the limit of 200"),
    (lambda: gzip.compress(b"a;b 1\n") + gzip.compress((b" " * 2**16 + b"\n") * 64) * 500,
     "more than 500 times its size"),
    (lambda: "".join(f"t 1 1.000000: event{n}:\n" for n in range(2000)), "1000 metrics"),
    (repeated_inlines, "64 frames for each of its bytes"),
    (lambda: trace(*(span("cpu_op", "f", n, 9000) for n in range(9000))), "overlap"),
], ids=["line", "string", "nesting", "inflation", "metrics", "inlines", "overlaps"])
def test_past_a_limit_the_input_is_refused(make, cause):
    assert cause in refusal(make())


def test_a_name_that_demangles_without_end_is_shortened():
    """Each argument holds the one before it twice."""
    steps = "".join(f"S0_IS{n}_S{n}_E" for n in "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")
    symbol = f"_Z1fI1AIiiE{steps}Evv"
    assert stacks_of(f"t 1 1.000000: cycles:\n\t1 {symbol} (/a)\n") == {"t;f<...>": 1}
