"""Reads a Chrome JSON trace in any of its spellings, keeping every number exact."""
from __future__ import annotations

import gzip
import json
import os
import re
import zlib
from decimal import Decimal
from typing import Any, Callable, Dict

BYTES_MOST = 2 << 30
Event = Dict[str, Any]

# Allows for a byte-order mark, and for the zero bytes of UTF-16 and UTF-32.
JSON_START = re.compile(rb"[\0\xef\xbb\xbf\xfe\xff]{0,7}(?:[{\[\s]|\Z)")

# Some Kineto releases write these bare, where a figure is undefined. Strings match too, so that
# nothing inside one is touched.
BARE_WORD = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*(?:"|\Z))|N/A|-?\b(?:inf|nan)\b', re.DOTALL)


class TraceError(Exception):
    """The trace cannot be used. The message says why."""


def check_size(size: int) -> None:
    if size > BYTES_MOST:
        raise TraceError(f"over the limit of {BYTES_MOST >> 30} GiB of JSON")


def read_bytes(path: str) -> bytearray:
    data = bytearray()
    try:
        with open(path, "rb") as file:
            check_size(os.fstat(file.fileno()).st_size)
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            while chunk := stream.read(1 << 20):
                if not data and not JSON_START.match(chunk):
                    raise TraceError("not JSON, gzipped or plain: it starts with neither { nor [")
                data += chunk
                check_size(len(data))
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise TraceError(f"the gzip data is damaged or cut short: {error}") from error
    except OSError as error:
        raise TraceError(error.strerror or str(error)) from error
    return data


def read_text(path: str) -> str:
    data = read_bytes(path)
    try:
        return data.decode(json.detect_encoding(bytes(data[:4])), "surrogateescape").strip()
    except UnicodeError as error:
        raise TraceError(f"not JSON: {error}") from error


def mend(text: str) -> str:
    """Makes JSON of bare words, and of a bare array of events, which need not be closed."""
    if text.startswith("["):
        text = (text[:-1] if text.endswith("]") else text).rstrip(", \t\r\n") + "]"
    return BARE_WORD.sub(lambda match: match[1] or "null", text)


def parse(text: str, wanted: Callable[[Event], bool]) -> Any:
    def sift(item: Event) -> Event | None:
        return item if "ph" not in item or wanted(item) else None

    decoder = json.JSONDecoder(parse_float=Decimal, object_hook=sift, strict=False)
    try:
        try:
            return decoder.decode(text)
        except json.JSONDecodeError:
            return decoder.decode(mend(text))
    except RecursionError as error:
        raise TraceError("the JSON is nested too deeply") from error
    except json.JSONDecodeError as error:
        raise TraceError(f"not JSON, or cut short: {error}") from error
    except (ValueError, ArithmeticError) as error:
        raise TraceError("a number in the JSON is out of range") from error


def load(path: str, wanted: Callable[[Event], bool]) -> tuple[Event, list[Event]]:
    """Returns the header, and the wanted events. The others are dropped as they are parsed."""
    text = read_text(path)
    if not text:
        raise TraceError("the file is empty")
    document = parse(text, wanted)
    header = document if isinstance(document, dict) else {"traceEvents": document}
    events = header.get("traceEvents")
    if not isinstance(events, list):
        raise TraceError("not a Kineto trace: it has no list of traceEvents")
    if not all(event is None or isinstance(event, dict) for event in events):
        raise TraceError("not a Kineto trace: an event is not an object")
    return header, [event for event in events if event and wanted(event)]
