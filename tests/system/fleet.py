"""A stand-in for Pyroscope and for an OTLP receiver, and agents with a known history to push."""
import contextlib
import functools
import http.client
import http.server
import json
import os
import re
import select
import signal
import struct
import subprocess
import threading
import time
import zlib
from collections import namedtuple
from pathlib import Path

from harness import STACKFUSE, Stacks, conda_env, started, wait_until
from recordings import EPOCH, SECOND, Recording

PROTOCOLS = ("pyroscope", "otlp")
ENDPOINTS = {
    "/push.v1.PusherService/Push": ("pyroscope", "application/proto", None),
    "/v1development/profiles": ("otlp", "application/x-protobuf", "gzip"),
}
HANG, CLOSE = "store it, and never answer", "store it, and close the connection"

Request = namedtuple("Request", "time path headers body profiles")
decoder_lock = threading.Lock()


@functools.cache
def decoder():
    python = conda_env("otlp", "python=3.12", "opentelemetry-proto=1.45.1") / "bin/python"
    return subprocess.Popen([python, "-B", Path(__file__).with_name("push_decoder.py")], text=True,
                            stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def decode(protocol, body):
    with decoder_lock:
        print(protocol, body.hex(), file=decoder().stdin, flush=True)
        return json.loads(decoder().stdout.readline())


def broken_limit(profile):
    """Pyroscope's defaults. It cuts deeper stacks, and never lets a larger burst through."""
    age = time.time() - profile["start"] / SECOND
    kept = {"size": profile["size"] <= 2 << 20, "samples": len(profile["samples"]) <= 16000,
            "depth": all(len(frames) <= 1000 for frames, _ in profile["samples"]),
            "labels": len(profile["labels"]) <= 30, "time": -600 < age < 3600,
            "label size": all(len(name.encode()) <= 1024 and len(value.encode()) <= 2048
                              for name, value in profile["labels"].items())}
    return [limit for limit in kept if not kept[limit]]


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        size = int(self.headers["Content-Length"])
        body = self.rfile.read(size)
        if len(body) < size:
            raise ConnectionError
        protocol, content_type, encoding = ENDPOINTS[self.path.removeprefix("/prefix")]
        assert self.headers["Content-Type"] == content_type
        assert not body or self.headers["Content-Encoding"] == encoding
        profiles = decode(protocol, body)
        assert isinstance(profiles, list), profiles
        assert not any(map(broken_limit, profiles)), list(map(broken_limit, profiles))
        request = Request(time.monotonic(), self.path, self.headers, body, profiles)
        answer = self.server.script(request)
        self.server.requests.append(request)
        if answer in (None, HANG, CLOSE):
            self.server.profiles += profiles
        if answer == HANG:
            self.rfile.read()
        if answer in (HANG, CLOSE):
            raise ConnectionError
        status, text, headers = answer or (200 if profiles else 400, b"", {})
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(text)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text)


class Server(http.server.ThreadingHTTPServer):
    """`script` gives None to take a request, or else (status, body, headers), HANG or CLOSE."""
    block_on_close = False

    def __init__(self, script=lambda request: None, tls=None, listening=True):
        decode("otlp", b"")
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.socket.bind(self.server_address)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.socket.getsockname()[1]}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.script, self.requests, self.profiles, self.faults = script, [], [], []
        self.thread = threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True)
        if listening:
            self.listen()

    def listen(self):
        self.server_activate()
        self.thread.start()

    def handle_error(self, *_):
        try:
            raise
        except OSError:
            pass
        except Exception as fault:
            self.faults.append(fault)

    def __exit__(self, *_):
        if self.thread.is_alive():
            self.shutdown()
        self.server_close()
        assert not self.faults
        # Pyroscope would keep only one of two such profiles.
        keys = [(str(each["labels"]), each["type"], each["start"] // 10**6)
                for each in self.profiles]
        assert len(set(keys)) == len(keys) == len({each["id"] for each in self.profiles})

    def stacks(self, metric="cpu", labels={}):
        """Weighed as folded stacks are: in samples for the CPU, and else in nanoseconds."""
        stacks = Stacks()
        for profile in list(self.profiles):
            if metric in profile["type"].split(":") and labels.items() <= profile["labels"].items():
                scale = profile["period"] if profile["type"].startswith("cpu") else 1
                for locations, value in profile["samples"]:
                    assert value % scale == 0
                    stacks[tuple(sum(locations, [])[::-1])] += value // scale
        return stacks


def refusal(status, text="", **headers):
    return status, text.encode(), {name.replace("_", "-"): value for name, value in headers.items()}


def in_turn(*answers):
    """A script that gives these answers, and takes all that follows."""
    rest = iter(answers)
    return lambda request: next(rest, None)


class History(Recording):
    """A file that an agent wrote `age` seconds ago, and has pushed nowhere."""

    def __init__(self, sequence=1, age=100, seconds=10, folder="history"):
        start = int(time.time()) - age
        self.start_ns = start * SECOND
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(start))
        self.path = Path(f"{folder}/stackfuse-{sequence:08}-{stamp}-{seconds}s.db")
        self.path.parent.mkdir(mode=0o700, exist_ok=True)
        for protocol in PROTOCOLS:
            record = b"StkFcur1" + bytes(8 * 13)
            Path(f"{folder}/{protocol}.cursor").write_bytes(
                record + struct.pack("Q", zlib.crc32(record)))
        super().__init__(self.path, start=start - EPOCH // SECOND, seconds=seconds)
        self.database.executescript("""
            DROP TABLE threads; DROP TABLE IF EXISTS containers; DROP TABLE IF EXISTS waits;
            CREATE TABLE threads(id INTEGER PRIMARY KEY, process, tid, process_name, name,
              container);
            CREATE TABLE containers(id INTEGER PRIMARY KEY, container_id, name, image, runtime, pod,
              namespace, pod_uid, job, unit, cgroup);
            CREATE TABLE waits(id INTEGER PRIMARY KEY, start_ns, duration_ns, weight_ns, state,
              thread, stack, waker);""")

    def thread(self, comm="app", pid=10, rank=None, **place):
        process = self.intern("processes", pid, pid, 1, self.boot, "./app --key=SECRET", rank, None)
        columns = "id container image runtime pod namespace pod_uid job unit cgroup".split()
        container = self.intern("containers", *map(place.get, columns)) if place else 0
        return self.intern("threads", process, pid, comm, comm, container)

    def wait(self, *frames, weight_ns, **who):
        self.add("waits", None, self.boot + SECOND, 1, weight_ns, 0, self.thread(**who),
                 self.stack(frames), 0)


class Agent:
    def __init__(self, process):
        self.process, self.log_path = process, Path("agent.log").resolve()
        found = wait_until(lambda: re.search(r"on http://127.0.0.1:(\d+)\n", self.log())
                           or process.poll() is not None)
        assert found is not True, self.log()
        self.port = int(found[1])

    def log(self):
        return self.log_path.read_text()

    def get(self, path, method="GET"):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, 30)) as client:
            client.request(method, path)
            response = client.getresponse()
            return response.status, response.read().decode()

    def series(self, name):
        """Each value of a metric, by the text of its labels."""
        pattern = rf"^stackfuse_{name}(?:{{(.*)}})? (\S+)$"
        return {labels: float(value)
                for labels, value in re.findall(pattern, self.get("/metrics")[1], re.M)}

    def metric(self, name, **labels):
        return sum(value for text, value in self.series(name).items()
                   if all(f'{key}="{labels[key]}"' in text for key in labels))

    def dropped(self):
        values = self.series("push_dropped_events_total")
        return {labels.split('"')[-2]: count for labels, count in values.items() if count}

    def catch_up(self):
        """Waits until all that was in the history is dealt with, as a page made since shows."""
        now = time.time()
        wait_until(lambda: min(self.series("push_cursor_timestamp_seconds").values()) > now - 20,
                   timeout=90)

    def processes(self):
        """The names of the agent's processes, by PID."""
        found, names = [self.process.pid], {}
        for pid in found:
            with contextlib.suppress(OSError):
                names[pid] = Path(f"/proc/{pid}/comm").read_text().strip()
                found += map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
        return names

    def pid_of(self, name):
        [pid] = (pid for pid, each in self.processes().items() if each == name)
        return pid

    def kill(self):
        """Ends the first process alone, and waits for the others to follow it."""
        others = [os.pidfd_open(pid) for pid in self.processes()]
        self.process.kill()
        for other in others:
            assert select.select([other], [], [], 30)[0]
            os.close(other)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(60) == 0, self.log()


def environment(**variables):
    return {**{name: value for name, value in os.environ.items()
               if not name.lower().endswith("_proxy")}, **variables}


@contextlib.contextmanager
def agent(*options, target=None, **variables):
    """`target` is a process or options. Without one it watches a process that sleeps, and so adds
    nothing to the history."""
    with started("sleep", "600") as idle, open("agent.log", "w") as log:
        wait_until(lambda: "(sleep) S" in Path(f"/proc/{idle.pid}/stat").read_text())
        chosen = target if isinstance(target, tuple) else ("-p", (target or idle).pid)
        with started(STACKFUSE, "agent", "--dir", "history", *chosen, "--listen", "127.0.0.1:0",
                     "--interval", "100ms", "--push-timeout", "10m", *options, stderr=log,
                     env=environment(**variables)) as process:
            yield Agent(process)


@contextlib.contextmanager
def pushing(protocol, server, *options, **rest):
    with server, agent(f"--{protocol}", server.url, *options, **rest) as running:
        yield running
