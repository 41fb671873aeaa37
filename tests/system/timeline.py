"""Imports a Chrome JSON trace by Perfetto's rules, and fails where Perfetto would drop something.

It shares no code with Perfetto or with the writer. The rules: events are taken in order of time,
ties in the file's order; a TID names one thread in the whole trace; a track's slices nest, at most
255 deep; each end of an arrow binds to the innermost open slice, and its tail comes first.
"""
import gzip
import json
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path


@dataclass
class Slice:
    name: str
    category: str
    start: int
    end: int
    process: str
    track: str
    stack: tuple
    args: dict


def nanoseconds(microseconds):
    assert type(microseconds) in (int, Decimal) and 0 <= microseconds * 1000 < 2**53
    assert microseconds * 1000 % 1 == 0
    return int(microseconds * 1000)


def unique_keys(pairs):
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


def refuse(constant):
    raise ValueError(constant)


class Timeline:
    def __init__(self, path):
        contents = (gzip.open(path).read() if path.endswith(".gz") else Path(path).read_bytes())
        trace = json.loads(contents.decode(), parse_float=Decimal, parse_constant=refuse,
                           object_pairs_hook=unique_keys)
        self.origin = trace["baseTimeNanoseconds"]
        self.processes, self.tracks, self.owners = {}, {}, {}
        self.slices, self.arrows, self.notes = [], [], []
        self.open, self.tails = defaultdict(list), {}
        events = trace["traceEvents"]
        for event in events:
            assert all(type(event[key]) is int and 0 <= event[key] < 2**31
                       for key in ("pid", "tid"))
            if event["ph"] == "M":
                self.name(event)
        for event in sorted((e for e in events if e["ph"] != "M"), key=lambda e: e["ts"]):
            assert self.owners[event["tid"]] == event["pid"]
            {"X": self.slice, "s": self.tail, "f": self.head, "i": self.note}[event["ph"]](event)
        assert not self.tails

    def name(self, event):
        names, key = {"process_name": (self.processes, event["pid"]),
                      "thread_name": (self.tracks, event["tid"])}[event["name"]]
        assert key and key not in names
        names[key] = event["args"]["name"]
        if names is self.tracks:
            self.owners[key] = event["pid"]

    def slice(self, event):
        start = nanoseconds(event["ts"])
        end = start + nanoseconds(event["dur"])
        callers = self.open[event["tid"]]
        while callers and callers[-1].end <= start:
            callers.pop()
        assert not callers or end <= callers[-1].end, ("overlaps", event, callers[-1])
        assert len(callers) < 255
        stack = (callers[-1].stack if callers else ()) + (event["name"],)
        callers.append(Slice(event["name"], event["cat"], start, end, self.processes[event["pid"]],
                             self.tracks[event["tid"]], stack, event.get("args", {})))
        self.slices.append(callers[-1])

    def bind(self, event):
        around, time = self.open[event["tid"]][-1], nanoseconds(event["ts"])
        assert around.start <= time < max(around.end, around.start + 1), event
        return around

    def tail(self, event):
        key = event["cat"], event["name"], event["id"]
        assert key not in self.tails
        self.tails[key] = self.bind(event)

    def head(self, event):
        assert event["bp"] == "e"
        tail = self.tails.pop((event["cat"], event["name"], event["id"]))
        self.arrows.append((tail, self.bind(event)))

    def note(self, event):
        self.notes.append(event["name"])

    def of(self, *categories):
        return [piece for piece in self.slices if piece.category in categories]
