"""What a recording of `waits mix` must hold, on any kernel and with any hook."""
import math
import re
import statistics
from pathlib import Path
from typing import NamedTuple

from harness import WORKLOADS, folded, summary
from programs import query

WAITS = WORKLOADS / "waits"
MS = 10**6
WHOLE_LIVES = "wanderer", "producer", "consumer", "ping", "pong", "hog1", "hog2"

# Two recorders watch one run: one finds the kprobe by itself, and one is told to use fexit.
# Loading is slow in a guest, so the first also records the command `sequel`, which runs afterwards.
GUEST_SCRIPT = """
mkdir /tmp/quota; mount -t cgroup2 none /tmp/quota
echo +cpu > /tmp/quota/cgroup.subtree_control
limited=/tmp/quota/limited; mkdir $limited; echo 2000 25000 > $limited/cpu.max
mkfifo /tmp/orders /tmp/cue; touch mix.txt kprobe.txt fexit.txt
(read cue < /tmp/cue; sequel) & sequel=$!
LIMITED=$limited waits mix 300 < /tmp/orders > mix.txt & mix=$!
exec 3> /tmp/orders
until [ $(cat /proc/$mix/task/*/stat | grep -cE '[(](late|never)[)] S') = 2 ]; do sleep 0.1; done
stackfuse record --wait -F 199 -p $mix,$sequel -o kprobe.db 2> kprobe.txt & kprobe=$!
STACKFUSE_WAIT_HOOK=fexit stackfuse record --wait -F 199 -p $mix -o fexit.db 2> fexit.txt & fexit=$!
until grep -q 'stackfuse: recording' kprobe.txt && grep -q 'stackfuse: recording' fexit.txt; do
    kill -0 $kprobe $fexit; sleep 0.3
done
grep -sh link_type /proc/$kprobe/fdinfo/* > kprobe.links || :
grep -sh link_type /proc/$fexit/fdinfo/* > fexit.links || :
echo >&3
until [ $(grep -c ready mix.txt) = 2 ]; do kill -0 $mix; sleep 0.3; done
kill $fexit; wait $fexit
echo > /tmp/cue; wait $sequel; kill $kprobe; wait $kprobe
echo >&3; wait $mix; exec 3>&-; rmdir $limited; umount /tmp/quota
"""


class Mix(NamedTuple):
    path: Path
    printed: list  # the workload's lines
    hook: str = "any"

    def query(self, statement, *parameters):
        return query(statement, *parameters, path=self.path)

    def stacks(self, *names):
        return folded(self.path, "--metric", "wait", *(f"--comm={name}" for name in names))

    def life(self, name):
        """Its start and end, and the CPU time between them."""
        [line] = [line for line in self.printed if line.startswith(f"{name} ")]
        return [int(word) for word in line.split()[1:]]

    def waits(self, name, start, end, condition="1"):
        """The weight of the parts within a span, and five times its standard error."""
        rows = self.query("SELECT start_ns, duration_ns, weight_ns FROM waits JOIN threads "
                          f"ON threads.id = thread WHERE name = ? AND {condition}", name)
        parts = [(max(min(at + length, end) - max(at, start), 0) / length, length, weight)
                 for at, length, weight in rows]
        [[stride_ns]] = self.query("SELECT max(weight_ns) FROM waits WHERE weight_ns > duration_ns")
        # The second term is for when few were drawn, or none.
        variance = (sum(part * weight * (weight - length) for part, length, weight in parts)
                    + (3 * (stride_ns or 0))**2)
        return sum(part * weight for part, _, weight in parts), 5 * math.sqrt(variance)

    def excesses(self):
        """For each thread, by what share CPU time and waits miss its life, past sampling error."""
        result = {}
        for name in WHOLE_LIVES:
            start, end, cpu_ns = self.life(name)
            waited, error = self.waits(name, start, end)
            assert waited - error < end - start
            result[name] = max(abs(cpu_ns + waited - (end - start)) - error, 0) / (end - start)
        return result


def assert_most_lives_add_up(mix):
    """The kernel's own CPU clocks are no reference where an emulated CPU stalls within a switch."""
    assert statistics.median(mix.excesses().values()) < 0.05, mix.excesses()


def assert_no_waits_overlap(mix):
    assert not mix.query("""SELECT * FROM (SELECT offset_ns, lag(offset_ns + duration_ns)
        OVER (PARTITION BY tid ORDER BY offset_ns) AS reached FROM thread_waits)
        WHERE offset_ns < reached""")


def assert_sleepers_span_the_recording(mix):
    never = mix.stacks("never")
    assert never == never.through("live", "never", "pause", "[blocked]")
    assert not never.through("[truncated]")
    assert all(any(frame.endswith("sys_pause_[k]") for frame in stack) for stack in never)
    assert never.weight() == summary(mix.path)["duration_ns"]
    [[start, waker]] = mix.query("SELECT min(offset_ns), max(waker_name) FROM thread_waits "
                                 "WHERE thread_name = 'late' AND state = 'blocked'")
    assert (start, waker) == (0, "waits")
    # fexit does not see this wait end, so a recorder that starts slowly misses its stack.
    chain = () if mix.hook == "fexit" else ("live", "late", "read")
    assert mix.stacks("late").weight(*chain, "[blocked]") > 200 * MS


def assert_stacks_are_whole(mix):
    naps = mix.stacks("wanderer").through("nap", "[blocked]")
    assert naps == naps.through("live", "wanderer", "nap", "do_nanosleep_[k]")
    assert naps.weight() > 50 * MS and not naps.through("[truncated]")
    # A thread may well be preempted inside some other BPF program.
    sleeps = folded(mix.path, "--metric", "wait").through("[blocked]")
    frames = {frame for stack in sleeps for frame in stack}
    assert not [frame for frame in frames if re.match(r"(__)?bpf_|__schedule|finish_task", frame)]


def assert_wakers_are_known(mix):
    def wakers(name):
        start, end, _ = mix.life(name)
        return {waker for [waker] in mix.query(
            "SELECT waker.name FROM waits JOIN threads own ON own.id = thread "
            "LEFT JOIN threads waker ON waker.id = waker WHERE own.name = ? AND state = 0 "
            "AND start_ns BETWEEN ? AND ?", name, start, end)}
    assert wakers("consumer") - {None} == {"producer"}
    # Timers end these, in interrupts that come upon the hogs.
    assert wakers("wanderer") == wakers("producer") == {None}


def assert_states_are_told_apart(mix):
    hogs = mix.stacks("hog1", "hog2")
    assert hogs.weight("[runnable]") > 20 * MS and not hogs.weight("[throttled]")
    before, after, throttled_ns = mix.life("limited")
    least, _ = mix.waits("limited", 0, before, "state = 3")
    most, error = mix.waits("limited", 0, after, "state = 3")
    assert throttled_ns > 0 and mix.stacks("limited").weight("[throttled]") >= least > 0
    assert 0.8 * least - error < throttled_ns < 1.25 * most + error


CHECKS = [assert_no_waits_overlap, assert_sleepers_span_the_recording, assert_stacks_are_whole,
          assert_wakers_are_known, assert_states_are_told_apart]
