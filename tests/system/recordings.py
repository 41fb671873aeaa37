"""Makes recordings with known contents, from docs/recording.md alone."""
import sqlite3

SECOND = 10**9
EPOCH = 1_767_268_800 * SECOND  # 2026-01-01T12:00:00Z
BOOT = 5000 * SECOND

TABLES = """
PRAGMA application_id = 0x53746b46; PRAGMA user_version = 1; PRAGMA synchronous = OFF;
CREATE TABLE recording(program, command, target, host, kernel, user, rate_hz, cpus, start_ns,
  end_ns, wall_offset_ns, complete);
CREATE TABLE gaps(id INTEGER PRIMARY KEY, start_ns, end_ns);
CREATE TABLE labels(key, value);
CREATE TABLE losses(name, kind, text, count);
CREATE TABLE notes(id INTEGER PRIMARY KEY, text);
CREATE TABLE modules(id INTEGER PRIMARY KEY, path, build_id);
CREATE TABLE frames(id INTEGER PRIMARY KEY, kind, name, module, file, line);
CREATE TABLE stacks(id INTEGER PRIMARY KEY, parent, frame);
CREATE TABLE processes(id INTEGER PRIMARY KEY, pid, inner_pid, parent_pid, start_ns, command,
  rank, host);
CREATE TABLE threads(id INTEGER PRIMARY KEY, process, tid, process_name, name);
CREATE TABLE devices(id INTEGER PRIMARY KEY, uuid, name);
CREATE TABLE samples(id INTEGER PRIMARY KEY, time_ns, thread, stack, cpu);
CREATE TABLE metrics(id INTEGER PRIMARY KEY, name, unit, decimals);
CREATE TABLE weighted_samples(id INTEGER PRIMARY KEY, time_ns, weight, metric, thread, stack);
CREATE TABLE launches(id INTEGER PRIMARY KEY, start_ns, duration_ns, thread, correlation, class,
  stack, ranges, probability);
CREATE TABLE operations(id INTEGER PRIMARY KEY, start_ns, duration_ns, kind, frame, thread,
  launch, device, stream, graph, bytes, estimated_stack);
"""
KINDS = ["native", "kernel", "mark", "jit", "inlined", "python", "device", "range"]
TRUNCATED = ("mark", "[truncated]")


class Recording:
    """A frame is a name, or (kind, name), or (kind, name, file, line). Times are in seconds."""

    def __init__(self, path="stackfuse.db", host="alpha", rate=100, start=0, seconds=10, boot=BOOT):
        self.database = sqlite3.connect(path)
        self.database.executescript(TABLES)
        self.known = {}
        self.boot = boot
        self.add("recording", "stackfuse 0.1.0", "stackfuse record -- ./app --key=SECRET",
                 "./app --key=SECRET", host, "6.1.0", "USERNAME", rate, 4, boot,
                 boot + seconds * SECOND, EPOCH + start * SECOND - boot, 1)
        self.module = self.add("modules", None, "/home/USERNAME/my work/app", "abcd")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.database.commit()
        self.database.close()

    def add(self, table, *row):
        marks = ",".join("?" * len(row))
        return self.database.execute(f"INSERT INTO {table} VALUES({marks})", row).lastrowid

    def intern(self, table, *row):
        if (table, row) not in self.known:
            self.known[table, row] = self.add(table, None, *row)
        return self.known[table, row]

    def frame(self, frame):
        kind, name, *place = frame if isinstance(frame, tuple) else ("native", frame)
        module = self.module if kind == "native" else 0
        return self.intern("frames", KINDS.index(kind), name, module, *(place or (None, 0)))

    def stack(self, frames):
        stack = 0
        for frame in frames:
            stack = self.intern("stacks", stack, self.frame(frame))
        return stack

    def thread(self, comm="app", pid=10, tid=None, name=None, rank=None):
        process = self.intern("processes", pid, pid, 1, self.boot, "./app --key=SECRET", rank, None)
        return self.intern("threads", process, tid or pid, comm, name or comm)

    def sample(self, *frames, count=1, at=1, **who):
        row = (None, self.boot + int(at * SECOND), self.thread(**who), self.stack(frames), 0)
        for _ in range(count):
            self.add("samples", *row)

    def launch(self, *frames, p=1.0, ranges=(), at=1, launch_class=1, **who):
        return self.add("launches", None, self.boot + int(at * SECOND), 0, self.thread(**who), 1,
                        launch_class, self.stack(frames),
                        self.stack(("range", name) for name in ranges), p)

    def operation(self, name, duration_ns, launch=0, at=1, device=0, stream=7, size=0, **who):
        self.add("operations", None, self.boot + int(at * SECOND), duration_ns, int(size > 0),
                 self.frame(("device", name)), self.thread(**who), launch,
                 self.intern("devices", f"GPU-{device}", "Card"), stream, 0, size, 0)


def alter(script, path="stackfuse.db"):
    database = sqlite3.connect(path)
    database.executescript(script)
    database.close()
