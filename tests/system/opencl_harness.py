"""Runs tests/workloads/opencl on PoCL. A witness layer beneath ours notes the runtime's times."""
import contextlib
import json
import os
from pathlib import Path

import pytest

from gpu_harness import Server, losses, rows, totals
from harness import BUILD, WORKLOADS, recording, stackfuse, started, wait_until

LAYER = BUILD / "libstackfuse-opencl.so"
STEPS = WORKLOADS / "opencl/opencl-steps"
WITNESS = WORKLOADS / "opencl/libwitness.so"
POCL = Path("/etc/OpenCL/vendors/pocl.icd")

needs_opencl = pytest.mark.skipif(not STEPS.exists() or not POCL.exists(),
                                  reason="needs PoCL, and a build with OpenCL's headers and loader")


def environment(*layers, **variables):
    return {**os.environ, "OCL_ICD_VENDORS": str(POCL), "OPENCL_LAYERS": ":".join(map(str, layers)),
            "WITNESS_LOG": os.path.abspath("witness.log"), **variables}


def record(*command, options=(), layers=(WITNESS,), **variables):
    return stackfuse("record", "-o", "stackfuse.db", *options, "--", *command,
                     env=environment(*layers, **variables))


def record_steps(steps, **settings):
    """Returns what the steps print."""
    lines = record(STEPS, *steps.split(), **settings).stdout.splitlines()
    return {name: value for line in lines for name, value in json.loads(line).items()}


def witnessed():
    """(PID, start, end) for each command that has been followed to its end."""
    log = Path("witness.log")
    return [tuple(map(int, line.split())) for line in log.read_text().split("\n")[:-1]]


def assert_all_work_is_recorded(count=None, **expected_losses):
    truth = witnessed()
    assert truth and totals() == (count or len(truth), sum(end - start for _, start, end in truth))
    assert rows("SELECT count(*) FROM operations WHERE NOT launch OR launch IS NULL") == [(0,)]
    assert losses() == expected_losses


class OpenCLServer(Server):
    def is_traced(self):
        """The witness sees the callback that a poke sets, and the layer's if it sets one."""
        before = len(witnessed())
        self("poke")
        return len(witnessed()) - before == 2

    @contextlib.contextmanager
    def recorded(self, *options):
        with recording("-p", self.pid, "-o", "stackfuse.db", *options) as recorder:
            wait_until(self.is_traced)
            yield recorder


@contextlib.contextmanager
def serving(steps="queue=0", command=(STEPS,), layers=(WITNESS, LAYER), **variables):
    """The program must then exit in good order."""
    with started(*command, *steps.split(), "serve", stderr=None,
                 env=environment(*layers, **variables)) as process:
        yield OpenCLServer(process)
        process.stdin.close()
        assert process.wait(30) == 0
