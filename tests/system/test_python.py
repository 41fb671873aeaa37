"""Python frames among native ones, on every release of CPython."""
import contextlib
from pathlib import Path
from typing import NamedTuple

import pytest

from harness import ROOT, Stacks, folded, needs_root, run, summary
from programs import assert_whole, build, query, record
from pythons import (EVERY, FOLDER, at_line, frame, frames, interpreter, python_losses, python_part,
                     record_shapes, setting)

SHAPES = ("plain calls_c rare threads native_thread generator coroutine fork deep foreign "
          "long_table").split()
LEAST = 15


class Recorded(NamedTuple):
    qualifies: bool
    path: Path
    stacks: Stacks
    lines: Stacks

    def assert_exactly(self, *names):
        """Samples in spin under the last of these have just these Python frames, and are whole."""
        found = {stack: weight for stack, weight in self.stacks.items()
                 if python_part(stack)[-2:] == (names[-1], "spin")}
        assert sum(found.values()) >= LEAST
        assert {python_part(stack) for stack in found} == {(*names, "spin")}
        assert not any("[truncated]" in stack for stack in found)

    def method(self, name):
        return name if self.qualifies else name.split(".")[-1]


@pytest.fixture(scope="module")
def bridge(tmp_path_factory):
    return build(tmp_path_factory.mktemp("bridge") / "libbridge.so", "python/bridge.c", "-shared",
                 "-fPIC", "-fsemantic-interposition")


@pytest.fixture(scope="module", params=EVERY)
def recorded(request, bridge, tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("python")):
        stacks = record_shapes(interpreter(request.param), 60, *SHAPES, BRIDGE=str(bridge))
        return Recorded(request.param not in ("3.9", "3.10"), Path("stackfuse.db").resolve(),
                        stacks, folded("--lines"))


@needs_root
class TestStacks:
    def test_frames_have_qualified_names_files_and_lines(self, recorded):
        init, step, inner = map(recorded.method,
                                ("Model.__init__", "Model.step", "Model.step.<locals>.inner"))
        recorded.assert_exactly("<module>", "plain", init, step, inner)
        assert_whole(recorded.lines, "_start", at_line("<module>", "main"),
                     at_line("plain", "plain"), at_line(init, "init"), at_line(step, "step"),
                     at_line(inner, "inner"), least=LEAST)
        assert query("SELECT DISTINCT file FROM stack_frames WHERE name = 'plain'",
                     path=recorded.path) == [(str(FOLDER / "shapes.py"),)]

    def test_python_and_c_that_call_each_other_keep_their_order(self, recorded):
        calls_c = frame("calls_c")
        assert_whole(recorded.stacks, calls_c, "c_middle",
                     frame(recorded.method("calls_c.<locals>.<lambda>")), calls_c, "c_middle",
                     frame("called_back"), least=LEAST)

    def test_no_evaluation_frame_is_left_hot_or_cold(self, recorded):
        operator = frame(recorded.method("Matrix.__imatmul__"))
        assert_whole(recorded.stacks, "Py_RunMain", frame("rare"), operator, least=LEAST)
        assert all(stack.index(operator) - stack.index(frame("rare")) > 1
                   for stack in recorded.stacks.through(operator))
        left = sum(weight for stack, weight in recorded.stacks.items()
                   if any(name.startswith("_PyEval_EvalFrameDefault") for name in stack))
        assert left <= sum(python_losses(summary(recorded.path)).values())

    def test_each_thread_has_its_own_frames_with_or_without_the_gil(self, recorded):
        start = [recorded.method(f"Thread.{name}")
                 for name in ("_bootstrap", "_bootstrap_inner", "run")]
        recorded.assert_exactly(*start, "left")
        # In a free-threaded build the thread runs a copy of the bytecode.
        assert recorded.lines.weight(at_line("left", "left")) >= LEAST
        released = recorded.stacks.through(frame("released"), "c_leaf")
        assert released.weight() >= LEAST
        assert {python_part(stack) for stack in released} == {(*start, "right", "released")}

    def test_native_thread_has_frames_only_while_it_visits(self, recorded):
        recorded.assert_exactly("visitor")
        assert_whole(recorded.stacks, "c_thread", "c_middle", frame("visitor"), least=LEAST)
        between = recorded.stacks.through("c_thread", "c_leaf")
        assert between and not any(map(python_part, between))

    def test_generators_and_coroutines_are_under_what_resumed_them(self, recorded):
        recorded.assert_exactly("<module>", "generator", "relay", "produce")
        assert_whole(recorded.stacks.through(frame("spin")), *frames("<module> coroutine"),
                     frame(recorded.method("Handle._run"), "events.py"), *frames("serve fetch"),
                     least=LEAST)

    def test_forked_worker_has_frames(self, recorded):
        recorded.assert_exactly("<module>", "fork", "worker")

    def test_600_frames_are_all_there(self, recorded):
        deep = recorded.stacks.through(*frames("descend spin"))
        assert deep.weight() >= LEAST
        assert set(map(python_part, deep)) == {("<module>", "deep", *["descend"] * 600, "spin")}

    def test_names_may_be_any_unicode(self, recorded):
        assert_whole(recorded.stacks, frame("<module>", "🐍.py"), *frames("größe 计算"), least=LEAST)
        assert query("SELECT 1 FROM frames WHERE file = '/données/🐍.py'", path=recorded.path)

    def test_last_line_of_a_long_module_is_right(self, recorded):
        assert recorded.lines.weight(frame("<module>", "long.py:10000")) >= LEAST


@needs_root
def test_thread_that_was_known_to_have_no_state_gets_frames_when_it_makes_one(bridge):
    stacks = record_shapes(interpreter("debian"), 100, "old_native_thread", BRIDGE=str(bridge))
    assert stacks.weight("c_thread", "c_leaf") > 3
    assert stacks.weight("c_thread", "c_middle", *frames("visitor spin")) > 50
    assert "python_no_state" not in summary()["losses"]


@needs_root
@pytest.mark.parametrize("name", ["3.9", "debian", "3.12", "3.15"])
def test_samples_between_evaluations_are_right_or_counted(name):
    caller = ("<module>", "churn", "through_c")
    stacks = record_shapes(interpreter(name), 300, "churn", options=("-F", 4999))
    wrong = sum(weight for stack, weight in stacks.items()
                if {"tiny", "count_up"} & set(python_part(stack))
                and python_part(stack)[:-1] != caller)
    losses = python_losses(summary())
    losses.pop("python_early", None)
    assert stacks.weight(frame("through_c")) > 500
    assert wrong <= sum(losses.values()) <= stacks.weight() / 200, losses


@pytest.mark.parametrize("name, flags", [*((name, []) for name in EVERY),
                                         ("3.15", ["-DPy_GIL_DISABLED=1"])], ids=[*EVERY, "3.15t"])
def test_layout_agrees_with_the_headers(name, flags):
    headers = setting(interpreter(name), "INCLUDEPY")
    run("gcc", *flags, f"-I{ROOT}", f"-I{ROOT}/user", f"-I{headers}",
        f"-I{headers}/internal/mimalloc", FOLDER / "layout_check.c",
        ROOT / "user/process/python_release.c", "-o", "check")
    result = run("./check", status=None)
    assert (result.stdout, result.returncode) == ("", 0)


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    path = tmp_path_factory.mktemp("decoder") / "decoder.so"
    run("gcc", "-shared", "-fPIC", "-D_GNU_SOURCE", f"-I{ROOT}/user",
        ROOT / "user/unwind/python_text.c", ROOT / "user/base/array.c", "-o", path)
    return path


@pytest.mark.parametrize("name", ["3.9", "3.10", "debian", "3.15"])
def test_lines_agree_with_the_interpreter(name, decoder):
    assert int(run(interpreter(name), FOLDER / "line_check.py", decoder).stdout) > 3000


@needs_root
def test_native_frames_outside_the_jit_are_all_kept():
    Path("hot.py").write_text("""import time
def hot(n):
    total = 0
    for i in range(n):
        total += i * i % 7
def key(_):
    return hot(20000) or 0
while time.process_time() < 0.4:
    sorted(range(10), key=key)
    hot(200000)
""")
    stacks = record("env", "PYTHON_JIT=1", interpreter("3.14"), "-S", "hot.py",
                    options=("-F", 999, "--no-dwarf")).through(frame("hot", "hot.py"), "[anon]")
    keyed = stacks.through(frame("key", "hot.py"))
    assert keyed.weight() > 50 and stacks.weight() > keyed.weight() + 50
    right = (stacks.weight("Py_RunMain", "PyEval_EvalCode", frame("<module>", "hot.py"))
             - keyed.weight() + keyed.weight("_PyFunction_Vectorcall", frame("key", "hot.py")))
    assert right >= 0.99 * stacks.weight()
