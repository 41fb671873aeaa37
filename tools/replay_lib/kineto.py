"""The device work in a Kineto trace, joined to the calls that launched it."""
from __future__ import annotations

import bisect
import re
from collections import defaultdict
from dataclasses import dataclass, field
from decimal import Context, Decimal, InvalidOperation
from typing import Any

from .document import Event, TraceError, load

# Older releases use the short names. Case varies too.
KINDS = {"kernel": "kernel", "gpu_memcpy": "copy", "memcpy": "copy", "gpu_memset": "memset",
         "memset": "memset"}
CALL_CATEGORIES = {"cuda_runtime", "cuda_driver", "runtime", "hip_runtime"}
DURATION_MOST_NS = 3600 * 10**9
EXACT = Context(prec=60)


@dataclass
class Operation:
    kind: str
    name: str
    start_ns: int
    duration_ns: int
    device: int
    stream: int
    correlation: int
    arguments: Event


@dataclass
class Call:
    name: str
    thread: tuple[str, str]  # process and thread
    start_ns: int
    duration_ns: int
    correlation: int
    operations: list[Operation] = field(default_factory=list)


@dataclass
class Trace:
    operations: list[Operation]  # all of them, by start
    calls: list[Call]  # by start; none lies within another of its id
    unlaunched: list[Operation]
    thread_names: dict[tuple[str, str], str]
    device_names: dict[int, str]

    @property
    def total_ns(self) -> int:
        return sum(operation.duration_ns for operation in self.operations)


def number(value: Any) -> Decimal | None:
    """A JSON number, quoted or not. None for anything else, and for absurd sizes."""
    if isinstance(value, bool) or not isinstance(value, (int, str, Decimal)):
        return None
    try:
        result = Decimal(value)
    except InvalidOperation:
        return None
    return result if result.is_finite() and result.copy_abs() < 2**64 else None


def whole(value: Any, default: int = 0) -> int:
    """Also reads the number in a label such as `stream 7`."""
    result = number(value.rpartition(" ")[2] if isinstance(value, str) else value)
    return default if result is None else int(result)


def category(event: Event) -> str:
    return str(event.get("cat")).lower()


def arguments(event: Event) -> Event:
    found = event.get("args")
    return found if isinstance(found, dict) else {}


def complain(event: Event, fault: str) -> TraceError:
    return TraceError(f"the {category(event)} event {str(event.get('name'))[:60]!a} {fault}")


def nanoseconds(event: Event, key: str) -> int:
    microseconds = number(event.get(key))
    if microseconds is None:
        raise complain(event, f'has no usable "{key}"')
    return int(microseconds.scaleb(3, EXACT).to_integral_value())


def span(event: Event) -> tuple[int, int]:
    if event.get("ph") != "X":
        raise complain(event, 'is not a complete event ("ph": "X")')
    duration_ns = nanoseconds(event, "dur")
    if not 0 <= duration_ns <= DURATION_MOST_NS:
        raise complain(event, "has a duration that is negative or over an hour")
    return nanoseconds(event, "ts"), duration_ns


def thread_of(event: Event) -> tuple[str, str]:
    return str(event.get("pid")), str(event.get("tid"))


def read_operation(event: Event) -> Operation:
    details = arguments(event)
    return Operation(KINDS[category(event)], str(event.get("name", "")), *span(event),
                     whole(details.get("device"), whole(event.get("pid"))),
                     whole(details.get("stream"), whole(event.get("tid"))),
                     whole(details.get("correlation")), details)


def read_call(event: Event) -> Call:
    return Call(str(event.get("name", "")), thread_of(event), *span(event),
                whole(arguments(event).get("correlation")))


def outermost(calls: list[Call]) -> list[Call]:
    """Leaves out the driver call inside a runtime call: the stand-in makes its own."""
    ends: dict[tuple[tuple[str, str], int], int] = {}
    kept = []
    for call in sorted(calls, key=lambda call: (call.start_ns, -call.duration_ns)):
        key, end_ns = (call.thread, call.correlation), call.start_ns + call.duration_ns
        if key not in ends or end_ns > ends[key]:
            ends[key] = end_ns
            kept.append(call)
    return kept


def join(calls: list[Call], operations: list[Operation]) -> list[Operation]:
    """Gives each operation to the latest call with its id. Returns those that have none."""
    by_id: dict[int, list[Call]] = defaultdict(list)
    starts: dict[int, list[int]] = defaultdict(list)
    for call in calls:
        by_id[call.correlation].append(call)
        starts[call.correlation].append(call.start_ns)
    unlaunched = []
    for operation in operations:
        if operation.correlation and operation.correlation in by_id:
            after = bisect.bisect_right(starts[operation.correlation], operation.start_ns)
            by_id[operation.correlation][max(after - 1, 0)].operations.append(operation)
        else:
            unlaunched.append(operation)
    return unlaunched


def thread_name(event: Event) -> str:
    name = str(arguments(event).get("name", ""))
    match = re.fullmatch(r"thread -?\d+ \((.*)\)", name, re.DOTALL)
    return match[1] if match else name


def device_names(header: Event) -> dict[int, str]:
    devices = header.get("deviceProperties")
    return {whole(device.get("id"), index): str(device.get("name") or "")
            for index, device in enumerate(devices if isinstance(devices, list) else [])
            if isinstance(device, dict)}


def is_wanted(event: Event) -> bool:
    if event.get("ph") == "M":
        return event.get("name") == "thread_name"
    # Flows and instants are not work, whatever their category.
    return event.get("ph") in ("X", "B", "b", None) and (
        category(event) in KINDS or category(event) in CALL_CATEGORIES)


def read_trace(path: str) -> Trace:
    header, events = load(path, is_wanted)
    names = {thread_of(event): thread_name(event) for event in events if event.get("ph") == "M"}
    events = [event for event in events if event.get("ph") != "M"]
    operations = sorted((read_operation(event) for event in events if category(event) in KINDS),
                        key=lambda operation: operation.start_ns)
    if not operations:
        raise TraceError("it has no kernels, copies or memsets; record it with CUDA activity on")
    calls = outermost([read_call(event) for event in events if category(event) not in KINDS])
    return Trace(operations, calls, join(calls, operations), names, device_names(header))
