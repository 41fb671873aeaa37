"""Turns a trace into a plan for the player. tests/standin/replay/plan.h gives the format."""
from __future__ import annotations

import re
from collections import defaultdict
from typing import Any, BinaryIO, Hashable

from .document import TraceError
from .kineto import Call, Operation, Trace, whole

DEVICES_MOST = 64
THREADS_MOST = 4096
PAUSE_MOST_NS = 5 * 10**9

# The first pattern that a call's name holds gives the stand-in's runtime and driver calls for it.
APIS = [(re.compile(pattern), runtime, driver) for pattern, runtime, driver in (
    ("GraphLaunch", "cudaGraphLaunch", "cuGraphLaunch"),
    ("^__cudaLaunchKernel", "__cudaLaunchKernel", "cuLaunchKernel"),
    ("Launch.*Cooperative", "cudaLaunchCooperativeKernel", "cuLaunchCooperativeKernel"),
    ("LaunchKernelEx", "cudaLaunchKernelExC", "cuLaunchKernelEx"),
    ("LaunchKernel|Launch$|LaunchGrid", "cudaLaunchKernel", "cuLaunchKernel"),
    ("Graph", "", ""),  # editing a graph's copy or memset node runs nothing
    ("Memcpy.*Peer", "cudaMemcpyPeerAsync", "cuMemcpyPeerAsync"),
    ("Memcpy.*Async", "cudaMemcpyAsync", "cuMemcpyAsync"),
    ("Memcpy", "cudaMemcpy", "cuMemcpyAsync"),
    ("Memset.*Async", "cudaMemsetAsync", "cuMemsetD8Async"),
    ("Memset", "cudaMemset", "cuMemsetD8Async"),
)]
DRIVER_CALL = re.compile("cu[A-Z]|hip(Ext|Hcc)?Module|hipDrv")
USUAL_APIS = {"kernel": "cudaLaunchKernel", "copy": "cudaMemcpyAsync", "memset": "cudaMemsetAsync"}

# CUpti_ActivityMemcpyKind and CUpti_ActivityMemoryKind, by the words in Kineto's names.
DIRECTIONS = dict(zip("HtoD DtoH HtoA AtoH AtoA AtoD DtoA DtoD HtoH PtoP".split(), range(1, 11)))
MEMORIES = {"Pageable": 1, "Pinned": 2, "Device": 3, "Array": 4, "Managed": 5, "Device Static": 6,
            "Managed Static": 7}
COPY_NAME = re.compile(r"Mem(?:cpy|set) ?(\w*) ?\((?:([\w ]*) -> )?([\w ]*)\)")


def api_of(call: Call) -> str:
    """The stand-in's call that is most like this one, or "" if it launches nothing."""
    api = next((driver if DRIVER_CALL.match(call.name) else runtime
                for pattern, runtime, driver in APIS if pattern.search(call.name)), "")
    return api or (USUAL_APIS[call.operations[0].kind] if call.operations else "")


def text(name: str) -> bytes:
    """Bytes that were not UTF-8 come back as they were."""
    name = re.sub("[\0\ud800-\udc7f\udd00-\udfff]", "?", name)
    data = name.encode(errors="surrogateescape")
    return b"%d:%s" % (len(data), data)


def unsigned(value: Any, bits: int = 32) -> int:
    return whole(value) % (1 << bits)


def dimensions(value: Any) -> list[int]:
    sizes = value[:3] if isinstance(value, list) else []
    return [unsigned(size) for size in sizes] + [1] * (3 - len(sizes))


class Plan:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.threads: dict[tuple[str, str], list[Call]] = defaultdict(list)
        for call in trace.calls:
            if api_of(call):
                self.threads[call.thread].append(call)
        if len(self.threads) > THREADS_MOST:
            raise TraceError(f"over the limit of {THREADS_MOST} launching threads")
        self.devices = self.number_devices()
        self.names: dict[str, int] = {}
        for operation in trace.operations:
            self.names.setdefault(operation.name, len(self.names))
        self.graphs: dict[Hashable, int] = {}
        self.offsets, self.span_ns, self.pauses_cut = self.lay_out_time()

    def number_devices(self) -> dict[int, int]:
        """Devices keep their numbers if they all can."""
        used = sorted({operation.device for operation in self.trace.operations})
        if len(used) > DEVICES_MOST:
            raise TraceError(f"over the limit of {DEVICES_MOST} devices")
        fit = used[0] >= 0 and used[-1] < DEVICES_MOST
        return {device: device if fit else index for index, device in enumerate(used)}

    def lay_out_time(self) -> tuple[dict[int, int], int, int]:
        """Maps starts to offsets. Long pauses are cut: one time of zero would mean decades."""
        items: list[Operation | Call] = [*self.trace.operations]
        items += (call for calls in self.threads.values() for call in calls)
        items.sort(key=lambda item: item.start_ns)
        offsets = {}
        origin_ns = busy_until_ns = items[0].start_ns
        cuts = 0
        for item in items:
            if item.start_ns - busy_until_ns > PAUSE_MOST_NS:
                origin_ns += item.start_ns - busy_until_ns - PAUSE_MOST_NS
                cuts += 1
            offsets[item.start_ns] = item.start_ns - origin_ns
            busy_until_ns = max(busy_until_ns, item.start_ns + item.duration_ns)
        return offsets, busy_until_ns - origin_ns, cuts

    def graph_of(self, call: Call) -> int:
        """From 1. Where the trace has no graph ids, launches of the same work are one graph."""
        if "Graph" not in api_of(call) or not call.operations:
            return 0
        key = (call.thread[0], whole(call.operations[0].arguments.get("graph id"))
               or tuple(sorted(self.names[operation.name] for operation in call.operations)))
        return self.graphs.setdefault(key, len(self.graphs) + 1)

    def operation_line(self, operation: Operation) -> bytes:
        details, kind = operation.arguments, operation.kind
        match = COPY_NAME.match(operation.name) if kind != "kernel" else None
        direction, source, destination = match.groups("") if match else ("", "", "")
        if kind == "copy" and direction == "PtoP":
            kind = "peer_copy"
        peer = whole(details.get("toDevice"))
        fields = [self.names[operation.name], self.offsets[operation.start_ns],
                  operation.duration_ns, self.devices[operation.device], unsigned(operation.stream),
                  *dimensions(details.get("grid")), *dimensions(details.get("block")),
                  unsigned(details.get("shared memory")),
                  unsigned(details.get("registers per thread")), unsigned(details.get("bytes"), 64),
                  DIRECTIONS.get(direction, 0), MEMORIES.get(source, 0),
                  MEMORIES.get(destination, 0), self.devices.get(peer, peer % DEVICES_MOST)]
        return f"{kind} {' '.join(map(str, fields))}\n".encode()

    def write_thread(self, file: BinaryIO, name: str, calls: list[Call], launched: bool) -> None:
        file.write(b"%s %d\n" % (text(name), len(calls)))
        for call in calls:
            per_thread = call.name.endswith(("_ptsz", "_ptds"))
            file.write(b"%s %d %d %d %d %d\n" % (
                api_of(call).encode() if launched else b"none", per_thread, self.graph_of(call),
                self.offsets[call.start_ns], call.duration_ns, len(call.operations)))
            file.writelines(map(self.operation_line, call.operations))

    def write(self, file: BinaryIO) -> None:
        file.write(b"plan 1\n%d\n" % len(self.devices))
        for device, index in self.devices.items():
            name = self.trace.device_names.get(device) or "Replayed GPU"
            file.write(b"%d %s\n" % (index, text(name)))
        file.write(b"%d\n" % len(self.names))
        file.writelines(text(name) + b"\n" for name in self.names)

        # The first thread is the player's main one. It is the trace's too, and may make no call.
        main = next((key for key in self.threads if key[0] == key[1]), None)
        others = [key for key in self.threads if key != main]
        file.write(b"%d\n" % (len(others) + 2))
        self.write_thread(file, "", self.threads[main] if main else [], True)
        for key in others:
            name = self.trace.thread_names.get(key) or f"thread {key[1]}"
            self.write_thread(file, name, self.threads[key], True)
        self.write_thread(file, "unlaunched", [Call("", ("", ""), operation.start_ns, 0, 0,
                                                    [operation])
                                               for operation in self.trace.unlaunched], False)

    def summary(self) -> dict[str, int]:
        calls = [call for calls in self.threads.values() for call in calls]
        return {
            "operations": len(self.trace.operations),
            "total_ns": self.trace.total_ns,
            "launches": sum(bool(call.operations) for call in calls),
            "empty_launches": sum(not call.operations for call in calls),
            "graph_launches": sum(bool(self.graph_of(call)) for call in calls),
            "unlaunched_operations": len(self.trace.unlaunched),
            "unlaunched_ns": sum(operation.duration_ns for operation in self.trace.unlaunched),
            "threads": len(self.threads),
            "span_ns": self.span_ns,
        }
