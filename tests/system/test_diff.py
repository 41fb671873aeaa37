"""`stackfuse diff` on runs whose differences are known."""
import json
import random
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import needs_root, public_file, stackfuse
from programs import build
from recordings import Recording, alter

REGRESSION = 3


def write_runs(folder, *runs):
    Path(folder).mkdir(exist_ok=True)
    for number, stacks in enumerate(runs):
        Path(folder, f"{number}.folded").write_text(
            "".join(f"{stack} {round(weight)}\n" for stack, weight in stacks.items()))


def steady(folder, stacks, count=3):
    write_runs(folder, *[stacks] * count)


def figures(*arguments, sides=("old", "new"), status=0):
    result = json.loads(stackfuse("diff", *sides, "--format", "summary", "--top", "all", *arguments,
                                  status=status).stdout)
    result["functions"] = {function["name"]: function for function in result["functions"]}
    return result


def gate(*arguments, limit="10%"):
    return stackfuse("diff", "old", "new", "--fail-above", limit, *arguments, status=None)


def noisy_run(draw, slower=1.0):
    """60 functions, each off by 8% or so, on a machine whose speed is off by 10% or so."""
    speed = draw.lognormvariate(0, 0.1)
    weights = {f"main;phase{i % 6};f{i}": 300 * speed * draw.lognormvariate(0, 0.08) *
               (slower if i % 6 == 0 else 1) for i in range(60)}
    return {stack: draw.gauss(weight, weight**0.5) for stack, weight in weights.items()}


@pytest.fixture
def hot_grew():
    steady("old", {"main;hot;leaf": 40_000, "main;hot": 10_000, "main;cold": 50_000})
    steady("new", {"main;hot;leaf": 50_000, "main;hot": 10_000, "main;cold": 50_000})


def test_self_and_total_as_shares_and_as_weights(hot_grew):
    hot = figures()["functions"]["hot"]
    assert (hot["total"]["before"], hot["total"]["after"]) == pytest.approx((0.5, 6 / 11))
    assert (hot["self"]["before"], hot["self"]["after"]) == pytest.approx((0.1, 1 / 11))
    result = figures("--absolute")
    assert result["whole"]["change"] == pytest.approx(0.1)
    assert {(name, weight): round(function[weight]["change"], 2)
            for name, function in result["functions"].items() for weight in ("self", "total")
            if function[weight]["stands_out"]} == {
        ("main", "total"): 0.1, ("hot", "total"): 0.2, ("leaf", "total"): 0.25,
        ("leaf", "self"): 0.25}


def test_the_table(hot_grew):
    text = stackfuse("diff", "old", "new").stdout
    assert re.search(r"40.00% +45.45% +\+13.6% +±[\d.]+% +more +leaf", text)
    assert re.search(r"50.00% +45.45% +-9.1% +±[\d.]+% +less +cold", text)
    assert "by total" in text and "by self" in text and "see --absolute" in text
    assert "by total" not in stackfuse("diff", "old", "new", "--self").stdout


def test_identical_noisy_runs_pass_and_a_planted_regression_fails():
    draw = random.Random(5)
    false_alarms = naive_alarms = caught = 0
    for _ in range(40):
        for folder in "old", "new":
            write_runs(folder, *(noisy_run(draw) for _ in range(5)))
        result = figures("--fail-above", "10%", status=None)
        false_alarms += not result["gate"]["passed"]
        naive_alarms += any(f["total"]["change"] > 0.1 for f in result["functions"].values())
        write_runs("new", *(noisy_run(draw, 1.2) for _ in range(5)))
        caught += gate("--focus", "phase0").returncode == REGRESSION
    assert naive_alarms >= 30 and false_alarms <= 1 and caught >= 39


def test_a_change_within_the_spread_between_runs_does_not_count():
    def runs(*weights):
        return ({"main;a": weight * 10**4, "main;b": 10**7} for weight in weights)
    write_runs("old", *runs(70, 100, 130))
    write_runs("new", *runs(90, 120, 150))
    assert "within the noise" in gate("--absolute").stdout
    result = gate("--focus", "^a$")
    assert result.returncode == 0 and "could pass unseen" in result.stdout
    write_runs("old", *runs(99, 100, 101))
    write_runs("new", *runs(119, 120, 121))
    assert gate("--absolute").returncode == REGRESSION


@pytest.mark.parametrize("scale, status", [(1, 0), (1000, REGRESSION)])
def test_a_few_samples_prove_nothing_however_alike_the_runs(scale, status):
    steady("old", {"main;a": 10 * scale, "main;b": 90 * scale})
    steady("new", {"main;a": 15 * scale, "main;b": 90 * scale})
    assert gate().returncode == gate("--focus", "^a$").returncode == status


@pytest.mark.parametrize("slower, status", [(1, 0), (1.2, REGRESSION)])
def test_a_focus_in_a_loop_is_judged_whatever_the_start_took(slower, status):
    for side, hot in ("old", 100), ("new", round(100 * slower)):
        Path(side).mkdir()
        for start in 1000, 4000, 9000:
            with Recording(f"{side}/{start}.db") as recording:
                recording.sample("main", "imports", count=start, at=0.1)
                for turn in range(40):
                    recording.sample("main", "hot", count=hot, at=1 + turn / 100)
                    recording.sample("main", "cold", count=100, at=1.005 + turn / 100)
    result = gate("--focus", "hot")
    assert result.returncode == status and "between its turns" in result.stdout


def test_the_gate_judges_the_focus_as_a_whole_against_the_rest(hot_grew):
    result = gate("--focus", "hot")
    assert result.returncode == REGRESSION and "+20.0%" in result.stderr
    assert gate("--focus", "hot", limit="20%").returncode == 0
    assert gate("--focus", "cold").returncode == 0
    assert gate("--focus", "main", limit="5").returncode == REGRESSION
    misspelt = gate("--focus", "hott")
    assert misspelt.returncode == 1 and "matches no stack" in misspelt.stderr


def test_a_large_share_neither_hides_a_regression_nor_makes_one():
    steady("old", {"main;a": 50_000, "main;b": 40_000, "main;c": 10_000})
    steady("new", {"main;a": 60_000, "main;b": 40_000, "main;c": 10_000})
    assert "a: total +9.1%" in gate().stderr
    steady("old", {"main;a": 90_000, "main;c": 10_000})
    steady("new", {"main;a": 90_000, "main;c": 7_000})
    assert gate().returncode == 0


def test_a_slower_machine_fails_only_the_absolute_gate():
    steady("old", {"main;a": 10_000, "main;b": 30_000})
    steady("new", {"main;a": 13_000, "main;b": 39_000})
    assert gate().returncode == gate("--focus", "^a$").returncode == 0
    assert gate("--absolute").returncode == REGRESSION


def test_new_gone_and_tiny_functions():
    steady("old", {"main;same": 10**6, "main;gone": 50_000, "main;tiny": 1000})
    steady("new", {"main;same": 10**6, "main;fresh": 50_000, "main;tiny": 3000})
    functions = figures("--fail-above", "10%", status=REGRESSION)["functions"]
    assert [name for name, function in functions.items() if function["regression"]] == ["fresh"]
    assert (functions["fresh"]["self"]["change"], functions["gone"]["self"]["change"]) == (None, -1)
    assert figures("--min-share", "0.1%")["functions"]["tiny"]["self"]["stands_out"]


def test_single_runs_get_an_assumed_noise():
    steady("old", {"main;a": 10**5, "main;b": 10**6}, 1)
    steady("new", {"main;a": 1.15 * 10**5, "main;b": 10**6}, 1)
    result = gate("--focus", "^a$")
    assert result.returncode == 0 and "With one run a side" in result.stdout
    assert gate("--focus", "^a$", "--noise", "1%").returncode == REGRESSION


def test_two_column_folded_stacks():
    write_runs("old", {"m;a": 10, "m;gone": 10}, {"m;a": 15, "m;gone": 15})
    write_runs("new", {"m;a": 50})

    def lines(*options):
        return stackfuse("diff", "old", "new", "--format", "folded", *options).stdout.splitlines()
    assert lines("--absolute") == ["m;a 12.5 50", "m;gone 12.5 0"]
    assert lines() == ["m;a 25 50", "m;gone 25 0"]
    assert lines("--reverse") == ["a;m 25 50", "gone;m 25 0"]


def test_folded_stacks_match_those_of_inferno():
    folder = public_file("data/formats/folded/inferno-diff")
    ours = stackfuse("diff", folder / "before.txt", folder / "after.txt", "--absolute", "--format",
                     "folded").stdout
    assert ours.splitlines() == sorted((folder / "expected/default.txt").read_text().splitlines())


def test_the_picture_marks_only_what_stands_out():
    name = "<b>&]]></script>"
    steady("old", {f"main;{name}": 20_000, "main;same": 30_000, "main;gone": 10_000})
    steady("new", {f"main;{name}": 30_000, "main;same": 30_001})
    stackfuse("diff", "old", "new", "--absolute", "-o", "out.svg")
    frames = {group[2].text: (group[1].get("fill"), float(group[1].get("width")), group[0].text)
              for group in ElementTree.parse("out.svg").find("{*}g[@id='frames']")}
    assert set(frames) == {"all", "main", f"▲{name}", "same", "▼gone"}
    colours = (bytes.fromhex(frames[key][0][1:]) for key in (f"▲{name}", "▼gone", "same"))
    red, _, blue = zip(*colours)
    assert red[0] > blue[0] and red[1] < blue[1] and red[2] == blue[2]
    assert frames["▼gone"][1] == pytest.approx(frames["all"][1] / 12, abs=1)
    assert "20,000 samples → 30,000 samples: +50.0%, beyond the noise" in frames[f"▲{name}"][2]


def record_two(rates=(100, 100), names=("app", "app")):
    for path, rate, comm, gpu_ns in zip(("old.db", "new.db"), rates, names, (1000, 2000)):
        with Recording(path, rate=rate) as recording:
            recording.sample("main", "work", count=rate, comm=comm)
            recording.sample("main", "work", count=rate // 20, comm="other", pid=20)
            recording.operation("gemm", gpu_ns, recording.launch("main"))
            recording.add("losses", "ring_full", "samples", "samples met a full ring", rate)
    return "old.db", "new.db"


def test_rates_metrics_filters_and_losses():
    sides = record_two(rates=(100, 500))
    result = figures("--absolute", "--comm", "app", sides=sides)
    assert result["functions"]["work"]["self"]["change"] == 0
    assert {"After: 500 samples met a full ring.", "Before: filters removed 4.8%."} < set(
        result["notes"])
    gemm = figures("--absolute", "--metric", "gpu", sides=sides)["functions"]["gemm"]["self"]
    assert (gemm["before"], gemm["after"], gemm["stands_out"]) == (1000, 2000, True)


def test_two_builds_with_two_names_share_a_tree():
    result = stackfuse("diff", *record_two(names=("app-v1", "app-v2")), "--format", "folded")
    assert result.stdout == "app-v1;main;work 100 100\nother;main;work 5 5\n"
    assert "app-v1 is compared with app-v2" in result.stderr


def test_a_damaged_or_empty_run_never_passes():
    sides = record_two()
    alter("UPDATE samples SET stack = 999 WHERE id = 1", "new.db")
    assert "is damaged" in stackfuse("diff", *sides, status=1).stdout
    alter("DELETE FROM samples", "new.db")
    assert "new.db" in stackfuse("diff", *sides, status=1).stderr


def test_ways_to_name_runs(hot_grew):
    old, new = (sorted(Path(folder).iterdir()) for folder in ("old", "new"))
    expected = figures()
    assert figures(sides=("--before", *old, old[0], "--after", *new)) == expected
    assert figures(sides=(*old, "--after", "new/")) == expected
    stackfuse("diff", "old", "new", "--top", "all", "-o", "out.json")
    assert json.loads(Path("out.json").read_text())["whole"] == expected["whole"]
    assert "will not be written over" in stackfuse("diff", "old", "new", "-o", old[0],
                                                   status=1).stderr


@pytest.mark.parametrize("arguments, cause", [
    ("old", "two files"), ("old new old", "--before"), ("old --before new", "two files"),
    ("old new --fail-above 0.1", "percentage"), ("old new --fail-above -5%", "percentage"),
    ("old new --fail-above nan", "percentage"), ("old new -o x.db", "a comparison is written"),
    ("old new --format trace", "a comparison is written"), ("- -", "standard input"),
])
def test_wrong_usage(hot_grew, arguments, cause):
    assert cause in stackfuse("diff", *arguments.split(), status=2).stderr


@needs_root
def test_real_runs_pass_when_identical_and_fail_when_slower():
    """The workload counts its CPU time, and the margins are many times the sampling noise."""
    build("phases", "phases.c")
    for folder, slow_ms in ("old", 100), ("same", 100), ("new", 250):
        Path(folder).mkdir()
        for number in range(3):
            stackfuse("record", "-F", 1999, "-o", f"{folder}/{number}.db", "--", "./phases", 150,
                      slow_ms)
    stackfuse("diff", "old", "same", "--fail-above", "20%")
    stackfuse("diff", "old", "new", "--fail-above", "20%", "--focus", "^second$", status=REGRESSION)


def test_sides_with_long_paths_are_told_apart():
    Path("é" * 40).mkdir()
    sides = ["é" * 40 + "/" + side for side in ("old", "newer")]
    for side in sides:
        steady(side, {"main": 100}, count=1)
    picture = stackfuse("diff", *sides, "--format", "svg").stdout
    assert re.search(r"…é+/old/0\.folded → …é+/newer/0\.folded", picture)
