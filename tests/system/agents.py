"""Starts an agent, and reads the history that it keeps."""
import contextlib
import json
import os
import re
import select
import signal
import time
from pathlib import Path

from harness import STACKFUSE, Stacks, run, started, wait_until


class Agent:
    def __init__(self, process, folder, wrapper):
        self.process, self.folder, self.wrapper = process, folder, wrapper

    def log(self):
        return Path("agent.log").read_text()

    def report(self, *options, status=0):
        return run(*self.wrapper, STACKFUSE, "report", self.folder, *options, status=status).stdout

    def summary(self, *options):
        return json.loads(self.report("--format", "summary", *options))

    def stacks(self, *options):
        return Stacks.parse(self.report("--format", "folded", *options))

    def stored_until_ns(self):
        assert self.process.poll() is None, self.log()
        text = self.report("--format", "summary", status=None)
        parts = json.loads(text)["recordings"] if text else []
        return max((part["start_ns"] + part["duration_ns"] for part in parts), default=0)

    def wait_stored(self):
        """Waits until all that has happened so far is in the history."""
        now_ns = time.time_ns()
        wait_until(lambda: self.stored_until_ns() > now_ns or time.sleep(0.1), timeout=60)

    def pids(self):
        found = [self.process.pid]
        for pid in found:
            with contextlib.suppress(OSError):
                found += map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
        return found

    def kill(self):
        handles = [os.pidfd_open(pid) for pid in self.pids()]
        os.killpg(self.process.pid, signal.SIGKILL)
        for handle in handles:
            assert select.select([handle], [], [], 30)[0]
            os.close(handle)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(60) == 0, self.log()

    def samples_taken(self):
        """By the kernel's own count, once an agent with --stats has stopped."""
        return int(re.search(r"for (\d+) samples", self.log())[1])


@contextlib.contextmanager
def running_agent(*options, folder="history", wrapper=(), unread_until=lambda: True):
    """It is sampling when the block begins. `wrapper` must exec, and is put before reports too."""
    with open("agent.log", "w") as log, started(*wrapper, STACKFUSE, "agent", "--dir", folder,
                                                *options, stderr=log) as process:
        agent = Agent(process, folder, wrapper)
        began_ns = time.time_ns()
        wait_until(unread_until, timeout=60)
        wait_until(lambda: agent.stored_until_ns() > began_ns or time.sleep(0.05), timeout=60)
        agent.wait_stored()
        yield agent
