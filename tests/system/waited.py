"""Makes recordings with known waits."""
from recordings import SECOND, Recording

STATES = ["blocked", "uninterruptible", "runnable", "throttled", "stopped"]
FUTEX = ("kernel", "futex_wait")


class Waited(Recording):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.database.execute("CREATE TABLE waits(id INTEGER PRIMARY KEY, start_ns, duration_ns, "
                              "weight_ns, state, thread, stack, waker)")

    def wait(self, *frames, at, seconds, weight=None, state="blocked", waker=0, **who):
        self.add("waits", None, self.boot + round(at * SECOND), round(seconds * SECOND),
                 round((weight or seconds) * SECOND), STATES.index(state), self.thread(**who),
                 self.stack((*frames, ("mark", f"[{state}]"))), waker)


def record_pool(path="stackfuse.db", **options):
    """Three threads live for 10 s: the main one, a loader that wakes it, and an idle one."""
    with Waited(path, **options) as recording:
        loader = {"tid": 11, "name": "loader"}
        recording.wait("main", "take", FUTEX, at=0, seconds=4, waker=recording.thread(**loader))
        recording.wait("main", "take", FUTEX, at=4, seconds=1, state="runnable")
        recording.wait("main", "step", at=5, seconds=2, state="throttled")
        recording.sample("main", "step", count=300, at=8)
        recording.sample("load", "decode", count=400, at=2, **loader)
        recording.wait("load", "read", ("kernel", "folio_wait"), ("kernel", "io_schedule"), at=4,
                       seconds=6, state="uninterruptible", **loader)
        recording.wait("rest", FUTEX, at=0, seconds=10, tid=12, name="spare")
