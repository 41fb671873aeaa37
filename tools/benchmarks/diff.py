"""Whether `stackfuse diff` passes identical runs of train.py, and fails a planted regression."""
import itertools
import json
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from .common import STACKFUSE, TRAIN, Figure, execute, torch_python

RUNS = 5
STEPS = 400
FOCUS = ("--focus", r"^forward \(train")
TRAINING_ONLY = ("--ignore", "importlib|Py_FinalizeEx")

# Every fifth forward pass runs twice, which makes the function 20% slower.
PLANT = """calls = iter(range(1 << 30))


def forward():
    if next(calls) % 5 == 0:
        model(batch).square().mean()
"""


def record_by_turns() -> tuple[list[str], list[str]]:
    """Returns twice RUNS identical runs, and RUNS slower ones."""
    planted = Path("planted/train.py")
    planted.parent.mkdir()
    planted.write_text(TRAIN.read_text().replace("def forward():\n", PLANT))
    for turn in range(RUNS):
        for name, script in ("a", TRAIN), ("b", TRAIN), ("slow", planted):
            execute(STACKFUSE, "record", "-o", f"{name}{turn}.db", "--", torch_python(), script,
                    STEPS)
    return ([f"{name}{turn}.db" for name in "ab" for turn in range(RUNS)],
            [f"slow{turn}.db" for turn in range(RUNS)])


def compare(before: Sequence[str], after: Sequence[str], options: Sequence[str]) -> Any:
    return json.loads(subprocess.run(
        [str(STACKFUSE), "diff", "--before", *before, "--after", *after, "--fail-above", "10%",
         "--format", "summary", *options], capture_output=True, timeout=600).stdout)


def run() -> Iterator[Figure]:
    if not TRAIN.exists():
        yield Figure("`diff` on train.py", "", "train.py is absent", None)
        return
    same, slow = record_by_turns()
    splits = list(itertools.combinations(same, RUNS))[::12]
    for name, options in (("`--focus forward`", FOCUS), ("all functions", ()),
                          ("all functions, without start and exit", TRAINING_ONLY)):
        failed = sum(not compare(before, [path for path in same if path not in before],
                                 options)["gate"]["passed"] for before in splits)
        caught = sum(not compare(before, slow, options)["gate"]["passed"] for before in splits)
        yield Figure(f"`diff --fail-above 10%`, {name}: identical runs that fail", "none",
                     f"{failed} of {len(splits)} splits", not failed)
        yield Figure(f"`diff --fail-above 10%`, {name}: a 20% slower forward pass fails",
                     "at least 90%", f"{caught} of {len(splits)} splits",
                     caught >= 0.9 * len(splits))
