"""Drives the real program as a user does, and reads what it writes."""
import contextlib
import json
import math
import os
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("STACKFUSE_BUILD", ROOT / "build")).resolve()
STACKFUSE = BUILD / "stackfuse"
WORKLOADS = BUILD / "tests/workloads"

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="loading BPF needs root")


def public_file(name):
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"the public test files are absent: {path}")
    return path


def run(*command, status=0, timeout=120, **options):
    """Runs a command to its end, and checks its exit status unless `status` is None."""
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                            timeout=timeout, **options)
    assert status is None or result.returncode == status, (result.returncode, result.stderr)
    return result


def stackfuse(*arguments, **options):
    return run(STACKFUSE, *arguments, **options)


def conda_env(name, *packages):
    """The folder of an environment with these conda-forge packages. It is made once, and kept."""
    result = run(ROOT / "tools/conda-env", name, *packages, status=None, timeout=900)
    if result.returncode == 3:
        pytest.skip(result.stderr.strip())
    assert result.returncode == 0, result.stderr
    return Path(result.stdout.strip())


@contextlib.contextmanager
def started(*command, **options):
    """Runs a command in the background, and ends it and its descendants afterwards."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([str(word) for word in command], text=True, start_new_session=True,
                          **{**pipes, **options}) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextlib.contextmanager
def recording(*arguments, wrapper=(), program=STACKFUSE, status=0):
    """Records running processes for the length of the block. Its `messages` are set afterwards."""
    with started(*wrapper, program, "record", *arguments) as recorder:
        messages = ""
        while "stackfuse: recording " not in messages:
            line = recorder.stderr.readline()
            assert line, messages
            messages += line
        yield recorder
        recorder.send_signal(signal.SIGINT)
        recorder.wait(60)
        recorder.messages = messages + recorder.stderr.read()
        assert status is None or recorder.returncode == status, recorder.messages


def wait_until(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


class Stacks(Counter):
    """Folded stacks: the weight of each tuple of frames, root first."""

    @classmethod
    def parse(cls, text):
        stacks = cls()
        for line in text.splitlines():
            frames, weight = line.rsplit(" ", 1)
            stacks[tuple(frames.split(";"))] += int(weight)
        return stacks

    def through(self, *chain):
        """The stacks that hold these frames in this order, with or without others between."""
        def holds(stack):
            rest = iter(stack)
            return all(frame in rest for frame in chain)
        return Stacks({stack: weight for stack, weight in self.items() if holds(stack)})

    def weight(self, *chain):
        return sum(self.through(*chain).values())


def folded(*arguments):
    """The stacks of stackfuse.db, or of the files and filters given."""
    return Stacks.parse(stackfuse("report", "--format", "folded", *arguments).stdout)


def summary(*arguments):
    return json.loads(stackfuse("report", "--format", "summary", *arguments).stdout)


def assert_share(count, total, expected, slack=0.01):
    """Checks a sampled share to within five standard deviations, plus `slack`."""
    assert total > 0
    tolerance = 5 * math.sqrt(expected * (1 - expected) / total) + slack
    assert abs(count / total - expected) <= tolerance, (count, total, expected)
