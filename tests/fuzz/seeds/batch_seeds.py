"""Seeds for batch.c: its events, and the batches of bpf/batch.h."""
import struct

BATCH, RAW_BATCH, STACK, EXPIRY, ROTATION = range(5)
STATUS, DEVICE, NAME, THREAD, RANGES, LAUNCH, ALIAS, OPERATION = range(1, 9)
START_NS, LEAD_NS, SECOND = 10**14, 17 * 10**17, 10**9


def event(kind, delay=0, contents=b"", correlation=0):
    return struct.pack("<BBHI", kind, delay, len(contents), correlation) + contents


def record(kind, detail, contents):
    contents += bytes(-(len(contents) + 4) % 8)
    return struct.pack("<BBH", kind, detail, len(contents) + 4) + contents


def launch(correlation, flags, at=0):
    start = LEAD_NS + START_NS + at
    return record(LAUNCH, flags, struct.pack("<IQQIf", correlation, start, start + 3000, 5, 0.25))


def operation(correlation, kind=0, outer=0, at=0):
    start = LEAD_NS + START_NS + at
    return record(OPERATION, kind,
                  struct.pack("<HHQQQIIII", 0, 0, start, start + 10, 8, correlation, outer, 7, 0))


def batch(sequence, *records, at=0, slip=0, backend=1, flags=0, kind=BATCH, delay=0):
    body, now = b"".join(records), START_NS + at
    header = struct.pack("<4sHHIHH10Q", b"STFB", 1, 96, 96 + len(body), backend, flags, sequence,
                         LEAD_NS + now + slip, now, now, *[sequence] * 6)
    return event(kind, delay, header + body)


def seeds():
    name = record(NAME, 0, b"_Z4gemmIfEvPT_\0")
    device = record(DEVICE, 0, struct.pack("<I16s96s", 0, bytes(range(16)), b"A GPU"))
    thread, alias = record(THREAD, 0, b"\7"), record(ALIAS, 0, b"\2")
    ranges = record(RANGES, 2, b"step\0forward\0")
    for events in [
        [event(STACK, correlation=1),
         batch(1, device, thread, ranges, name, launch(1, 3), alias, operation(2), flags=1,
               kind=RAW_BATCH)],
        # Work comes before its launch and its device, and after a change of file.
        [event(STACK, correlation=3), batch(1, name, operation(1, 1), operation(4, 2, outer=3)),
         event(ROTATION), batch(2, device, ranges, launch(1, 4), alias), event(EXPIRY, 40),
         event(ROTATION), batch(3, name, operation(2)), event(EXPIRY, 255, correlation=1)],
        # The device's clock drifts, and is then stepped.
        [batch(1), batch(2, at=SECOND // 10, slip=5000, delay=10),
         batch(3, name, operation(0, at=SECOND // 20), operation(0, at=-SECOND),
               operation(0, at=9 * SECOND + SECOND // 7), at=SECOND // 5, slip=9 * SECOND,
               delay=10)],
        # Each of these ends within a record.
        [batch(1, name, last[:8]) for last in (name, device, ranges, launch(1, 0), operation(1))],
        [batch(1, launch(1, 2)), event(EXPIRY, 50, correlation=2)],
        [batch(1, *[record(STATUS, status, b"x\0") for status in range(7)], launch(1, 0),
               record(200, 0, b""), backend=2)],
    ]:
        yield "batch", b"".join(events)
