"""Runs the programs of a check, keeps their output, and reads their lines of JSON."""
from __future__ import annotations

import contextlib
import json
import os
import shlex
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Dict, Iterator, Sequence, Union

from .layout import MEASURE, MODEL, OBSERVER, PROGRAMS, SHIM, STACKFUSE, STANDIN

Line = Dict[str, Any]
Command = Sequence[Union[str, int, Path]]
INJECTIONS = ("CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH")
SHIM_VARIABLES = dict.fromkeys(INJECTIONS, str(SHIM))
TIMEOUT_S = 240


class Failed(Exception):
    """The check found a fault, or one of its programs failed."""


class Unavailable(Exception):
    """This machine lacks something that the check needs."""


@dataclass
class Output:
    program: str
    status: int | None  # None after a timeout
    lines: list[Line]
    text: str
    errors: str

    def all(self, kind: str, **fields: Any) -> list[Line]:
        return [line for line in self.lines
                if line["is"] == kind and fields.items() <= line.items()]

    def one(self, kind: str, **fields: Any) -> Line:
        if not self.all(kind, **fields):
            self.checked()
            raise Failed(f"{self.program} did not report {kind} {fields or ''}")
        return self.all(kind, **fields)[0]

    def between(self, first: str, last: str) -> Output:
        """What was reported between two of the observer's marks."""
        start, end = (self.lines.index(self.one("mark", label=label)) for label in (first, last))
        return Output(self.program, self.status, self.lines[start + 1:end], "", self.errors)

    @property
    def ending(self) -> str:
        if self.status is None:
            return "hung"
        return (f"was killed by signal {-self.status}" if self.status < 0
                else f"exited with {self.status}")

    def checked(self) -> Output:
        if self.status != 0:
            last_words = " ".join(self.errors.strip().splitlines()[-3:])
            raise Failed(f"{self.program} {self.ending}: {last_words}")
        return self


@dataclass
class Recording:
    output: Output
    gpu: Line  # that part of the summary
    stacks: dict[tuple[str, ...], int]

    def weight(self, *frames: str) -> int:
        return sum(weight for stack, weight in self.stacks.items() if set(frames) <= set(stack))


def parse(text: str) -> list[Line]:
    lines = []
    for line in text.splitlines():
        with contextlib.suppress(ValueError):
            lines += [json.loads(line)] if line.startswith('{"is"') else []
    return lines


class Runner:
    def __init__(self, folder: Path, python: str, standin: bool, quick: bool,
                 wrap_seconds: float) -> None:
        self.folder, self.python, self.quick = folder, python, quick
        self.wrap_seconds = wrap_seconds
        self.environment = {name: value for name, value in os.environ.items()
                            if name not in INJECTIONS}
        self.standin = standin
        self.obstacles: dict[str, str] = {}

    def log(self, text: str) -> None:
        with open(self.folder / "log.txt", "a", encoding="utf-8") as file:
            file.write(text)

    @contextlib.contextmanager
    def started(self, command: Command, variables: dict[str, str],
                **streams: Any) -> Iterator[subprocess.Popen[bytes]]:
        """Ends the command and its descendants afterwards."""
        words = [str(word) for word in command]
        environment = {**self.environment, **variables}
        # Our programs get the runtime that they were built for; PyTorch keeps its own.
        ours = any(word.startswith(str(PROGRAMS)) for word in words)
        if self.standin or ours:
            folders = [str(STANDIN if self.standin else PROGRAMS), os.getenv("LD_LIBRARY_PATH")]
            environment["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
        self.log(f"\n$ {shlex.join([f'{n}={v}' for n, v in variables.items()] + words)}\n")
        try:
            process = subprocess.Popen(words, env=environment, start_new_session=True, **streams)
        except OSError as error:
            raise Failed(f"cannot run {words[0]}: {error.strerror}") from error
        with process:
            try:
                yield process
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def run(self, command: Command, timeout_s: float = TIMEOUT_S, **variables: str) -> Output:
        status = None
        with tempfile.TemporaryFile("a+b") as out, tempfile.TemporaryFile("a+b") as err:
            with self.started(command, variables, stdin=subprocess.DEVNULL, stdout=out,
                              stderr=err) as process:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    status = process.wait(timeout_s)
            out.seek(0)
            err.seek(0)
            text, errors = (file.read().decode(errors="replace") for file in (out, err))
        output = Output(Path(str(command[0])).name, status, parse(text), text, errors)
        self.log(f"{text[:100000]}{errors[:100000]}[{output.ending}]\n")
        return output

    def observe(self, command: Command, settings: str, timeout_s: float = TIMEOUT_S) -> Output:
        return self.run(command, timeout_s, CUDA_INJECTION64_PATH=str(OBSERVER),
                        GPU_CHECK_OBSERVER=settings)

    def record(self, name: str, arguments: Command) -> Recording:
        """Leaves NAME.db in the folder."""
        self.require_bpf()
        database = self.folder / f"{name}.db"
        output = self.run([STACKFUSE, "record", "-o", database, *arguments]).checked()
        report: Command = [STACKFUSE, "report", database, "--format"]
        gpu = json.loads(self.run([*report, "summary"]).checked().text).get("gpu") or {}
        stacks = {}
        if gpu.get("operations"):
            folded = self.run([*report, "folded", "--metric", "gpu"]).checked()
            for line in folded.text.splitlines():
                frames, weight = line.rsplit(" ", 1)
                stacks[tuple(frames.split(";"))] = int(weight)
        return Recording(output, {"operations": 0, "total_ns": 0, **gpu}, stacks)

    def model(self, mode: str, *arguments: Path) -> Command:
        command: Command = [self.python, MODEL, "small" if self.quick else "full"]
        if "torch" not in self.obstacles:
            self.obstacles["torch"] = self.try_torch([*command, "device"])
        if self.obstacles["torch"]:
            raise Unavailable(f"{self.obstacles['torch']}; --python names another interpreter")
        return [*command, mode, *arguments]

    def try_torch(self, command: Command) -> str:
        try:
            torch = self.run(command).checked().one("torch")
        except Failed as error:
            return f"no PyTorch: {str(error).rsplit(': ', 1)[-1]}"
        return "" if torch["has_gpu"] else f"PyTorch {torch['version']} sees no GPU"

    def require_bpf(self) -> None:
        if "bpf" not in self.obstacles:
            self.obstacles["bpf"] = self.try_bpf()
        if self.obstacles["bpf"]:
            raise Unavailable(self.obstacles["bpf"])

    def try_bpf(self) -> str:
        if os.geteuid() != 0:
            return "recording needs root"
        self.run([STACKFUSE, "doctor"])
        try:
            self.run([STACKFUSE, "record", "-o", self.folder / "trial.db", "--", "true"]).checked()
        except Failed as error:
            return str(error)
        return ""

    def describe_machine(self) -> str:
        device = self.run([MEASURE, "device"]).checked().one("device")
        driver, toolkit = (f"{device[key] // 1000}.{device[key] % 1000 // 10}"
                           for key in ("driver", "toolkit"))
        return (f"{device['name']}, driver for CUDA {driver}, toolkit {toolkit}, "
                f"Linux {os.uname().release}")
