"""The viewer of other tools' profiles, and of comparisons."""
from pathlib import Path

import pytest

from harness import folded, public_file, stackfuse
from recordings import Recording


def test_folded_stacks_have_fractional_weights_and_no_tracks(viewer):
    Path("in.folded").write_text("main;a 1.5\nmain;b_[k] 4.25\nidle 0.25\n")
    assert viewer.report("in.folded").rows() == [
        [("all", 100)], [("idle", 4), ("main", 96)], [("a", 25), ("b", 71)]]
    assert viewer.texts("#lines .faint")[:2] == ["4.25", "4.25"]
    assert not viewer.texts("#tracks, #process, #thread")


def test_every_metric_of_a_pprof_file_can_be_chosen(viewer):
    with Recording() as recording:
        recording.sample("work", count=3)
        recording.operation("gemm", 5000, recording.launch("step"))
    stackfuse("report", "-o", "in.pb.gz")
    totals = set()
    for title in viewer.report("in.pb.gz").texts("#metrics button"):
        viewer.push(title, "#metrics button")
        totals.add((viewer.text("#shown"), viewer.rows()[-1][0][0]))
    assert {("3 samples", "work"), ("30.0 ms", "work"), ("5.00 µs", "gemm")} <= totals


def test_a_real_gpu_trace_has_its_streams_and_its_total(viewer):
    trace = public_file("data/gpu-traces/a100-graphs-nccl-5streams.json.gz")
    stacks = folded(trace, "--metric", "gpu")
    nccl = sum(weight for stack, weight in stacks.items() if "ncclKernel" in stack[-1])
    viewer.report(trace, "--metric", "gpu")
    viewer.evaluate("document.getElementById('tracks').style.height = '500px'")
    assert sum(box.text.startswith("stream ") for box in viewer.drawn("tracks")) == 6
    assert "--metric" not in viewer.text("#caveats")
    assert viewer.search("ncclKernel") == f"{nccl / stacks.total():.1%} match"


def direction(box):
    red, _, blue = bytes.fromhex(box.fill[1:])
    return "more" if red > blue + 50 else "less" if blue > red + 50 else "same"


@pytest.fixture
def compare(viewer):
    """Three runs a side. `leaf` doubles, `old` goes, and `shaky` differs from run to run."""
    for side, leaf, old, shaky in ("old", 20, 10, (2, 10, 18)), ("new", 40, 0, (6, 14, 22)):
        Path(side).mkdir()
        for run in range(3):
            Path(side, f"{run}.folded").write_text(
                f"main;hot;leaf {leaf}000\nmain;hot 10000\nmain;cold 50000\n"
                f"main;old {old}000\nmain;shaky {shaky[run]}000\n")

    def compare(*arguments):
        stackfuse("diff", "old", "new", "-o", "view.html", *arguments)
        return viewer.open()
    return compare


def test_a_comparison_colours_what_stands_out_and_keeps_what_is_gone(compare):
    viewer = compare("--absolute")
    assert viewer.rows()[2] == [("cold", 47), ("hot", 37), ("old", 5), ("shaky", 11)]
    assert [direction(viewer.box(name)) for name in ("cold", "hot", "leaf", "old", "shaky")] == [
        "same", "more", "more", "less", "same"]
    assert ["+100.0%", "20,000", "40,000", "leaf"] in viewer.table()[:2]
    assert ["gone", "10,000", "0", "old"] in viewer.table()
    viewer.point(viewer.box("shaky"))
    assert viewer.text("#tip .total") == "total +40.0% (10,000 → 14,000, may be noise)"
    assert viewer.search("hot") == "30,000 → 50,000 match"


def test_a_comparison_switches_between_self_and_total_and_share_and_absolute(compare):
    viewer = compare("--absolute")
    viewer.push("Self")
    assert [direction(viewer.box(name)) for name in ("hot", "leaf")] == ["same", "more"]
    viewer.push("Share")
    assert ["−12.3%", "50.00%", "43.86%", "cold"] in viewer.table()
    assert direction(viewer.box("cold")) == "less" and "noise too" in viewer.text("#shown")
    viewer.open(viewer.evaluate("location.hash"))
    assert viewer.texts(".switch [aria-pressed=true]")[-2:] == ["Share", "Self"]
    viewer.push("Leaf first")
    assert direction(viewer.box("leaf")) == "more"


def test_a_comparison_shows_the_gates_verdict_and_refuses_to_be_reversed(compare, viewer):
    stackfuse("diff", "old", "new", "-o", "view.html", "--fail-above", "10%", status=3)
    assert viewer.open().text("#caveats").startswith("Past the limit of 10%")
    assert "Leaf first" in stackfuse("diff", "old", "new", "-o", "a.html", "--reverse",
                                     status=1).stderr
