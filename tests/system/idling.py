"""What the tests of idle time share."""
from harness import folded, summary
from recordings import Recording

MS = 10**6
HAND_OVER = "[hand-over to autograd]"
PARTS = ("host_late", "in_call", "queued", "in_graph", "unknown")

# From the notes that come with the traces, in nanoseconds: busy; idle; host late; after the launch
# began; unknown.
PUBLIC_IDLE = {
    "a100-graphs-nccl-5streams": (438424000, 793037000, 10554000, 690704000, 91779000),
    "v100-graphs-nccl-callstack": (717943000, 27296000, 387000, 26370000, 539000),
    "v100-ns-resolution": (472454441, 7574738, 963007, 6611731, 0),
    "h100-qwen-python-stacks": (45647300, 4005532, 1312030, 1965859, 727643),
    "b200-python-stacks": (11596482, 72890696, 63613365, 9277331, 0),
    "amd-vllm-hipgraphs-python": (156085793, 380624, 0, 380624, 0),
}


def verdict(*arguments):
    return summary(*arguments)["idle"]


def parts(idle):
    return {part: idle[f"{part}_ns"] for part in PARTS}


def as_published(idle):
    late, in_call, queued, in_graph, unknown = parts(idle).values()
    return idle["busy_ns"], idle["idle_ns"], late, in_call + queued + in_graph, unknown


def idle_stacks(*arguments):
    return folded("--metric", "gpu-idle", *arguments)


class Job(Recording):
    """Times are in milliseconds here. At the default rate a sample stands for 10 of them."""

    def at(self, ms):
        return self.boot + round(ms * MS)

    def call(self, start, end, *frames, **who):
        return self.add("launches", None, self.at(start), self.at(end) - self.at(start),
                        self.thread(**who), 1, 1, self.stack(frames), 0, 1.0)

    def work(self, start, end, kernel="gemm", launch=0, device=0, stream=7, graph=0, **who):
        self.add("operations", None, self.at(start), self.at(end) - self.at(start), 0,
                 self.frame(("device", kernel)), self.thread(**who), launch,
                 self.intern("devices", f"GPU-{device}", "Card"), stream, graph, 0, 0)

    def prompt_work(self, start, end, kernel="gemm", frames=("main", "step"), device=0, **who):
        """It starts the moment that it is launched."""
        self.work(start, end, kernel, self.call(start, start, *frames, **who), device, **who)

    def seen(self, ms, *frames, **who):
        self.add("samples", None, self.at(ms), self.thread(**who), self.stack(frames), 0)

    def wait(self, start, end, *frames, **who):
        self.database.execute("CREATE TABLE IF NOT EXISTS waits(id INTEGER PRIMARY KEY, start_ns, "
                              "duration_ns, weight_ns, state, thread, stack, waker)")
        length = self.at(end) - self.at(start)
        self.add("waits", None, self.at(start), length, length, 0, self.thread(**who),
                 self.stack([*frames, ("mark", "[blocked]")]), 0)


def record_every_part(loader="load"):
    """1 s: host late for 400 ms, 100 in a call, 60 queued, 30 in a graph and 10 unknown."""
    with Job() as job:
        job.work(0, 100, launch=job.call(0, 0, "main", "step"))
        job.work(50, 200, "ncclDevKernel_AllReduce", job.call(1, 2, "main", "reduce"), stream=9)
        for ms in range(5, 200, 10):
            job.seen(ms, "main", "hidden_by_work")
        for ms in range(205, 600, 10):
            job.seen(ms, "main", loader if ms < 500 else "log")
            job.seen(ms, "other_thread", tid=11)
        graph = job.call(600, 700, "main", "replay")
        job.work(760, 800, "first", graph, graph=1)
        job.work(830, 900, "second", graph, graph=1)
        job.work(910, 1000, "stray")


def record_rank(job, rank, late=0, computing=0):
    """Ten steps of 100 ms, in which this rank is idle or computes for so much longer."""
    who = {"rank": str(rank), "pid": 100 + rank, "device": rank}
    for start in range(0, 1000, 100):
        job.prompt_work(start, start + 20 + computing, **who)
        job.prompt_work(start + 20 + computing + late, start + 100, "ncclKernel_AllReduce", **who)
