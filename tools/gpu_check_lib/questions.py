"""What CUPTI's manual leaves open, answered by experiment. None of this needs BPF or the shim."""
from __future__ import annotations

from typing import Iterator

from .comparisons import traced_work
from .layout import MODULE, QUESTIONS
from .runner import TIMEOUT_S, Failed, Line, Output, Runner, Unavailable


def describe_call(call: Line) -> str:
    return f"{call['name']} ({call['id']})"


def declining(runner: Runner) -> Iterator[str]:
    """What does the driver do when InitializeInjection returns 0?"""
    output = runner.observe([QUESTIONS, "once"], "decline")
    if output.status != 0:
        yield f"the program {output.ending}: {output.errors.strip()}"
        return
    end = output.one("destructor")
    early = output.lines.index(end) < output.lines.index(output.one("launched"))
    yield f"it {'unloads' if early else 'keeps'} the library, and the program runs on"
    yield f"calls of the entry point: {end['entries']}"


def takeover(runner: Runner) -> Iterator[str]:
    """What happens to a subscriber when torch.profiler starts?"""
    trace = runner.folder / "takeover.json"
    output = runner.observe(runner.model("interrupted", trace), "transfers")
    output.one("mark", label="before")
    for mark in output.all("mark")[:3]:
        yield (f"{mark['label']}: {mark['calls']} launch callbacks, {mark['kernels']} kernel "
               f"records, {mark['foreign']} foreign buffers, "
               f"{'the usual' if mark['wall_clock'] else 'another'} clock")
    if output.status != 0:
        yield f"the program {output.ending}"
        return
    try:
        yield f"torch.profiler has {traced_work(trace)[0]} operations"
    except Failed as error:
        yield str(error)


def one_launch(runner: Runner, settings: str) -> Output:
    output = runner.observe([QUESTIONS, "warm"], f"print {settings}").checked()
    return output.between("warm", "launched")


def chevrons(runner: Runner) -> Iterator[str]:
    """Which callback does <<<>>> fire: 211 or 505?"""
    calls = one_launch(runner, "").all("call", runtime=1)
    yield " around ".join(map(describe_call, calls)) or "none of the runtime's"


def nesting(runner: Runner) -> Iterator[str]:
    """Do a runtime launch and its driver launch share a correlation id?"""
    for name, settings in (("launch callbacks only", ""), ("every callback", "every_call")):
        output = one_launch(runner, settings)
        calls, recorded = output.all("call"), output.one("kernel")["correlation"]
        owners = [describe_call(call) for call in calls if call["correlation"] == recorded]
        if not output.all("call", runtime=0):
            sharing = "the driver's launch has no callback"
        else:
            sharing = "yes" if len({call["correlation"] for call in calls}) == 1 else "no"
        yield f"{name}: {sharing}; the record has the id of {' and '.join(owners) or 'no launch'}"


def graph_leak(runner: Runner) -> Iterator[str]:
    """Do graphs use up CUPTI's device memory, with its pool cut to 8 buffers?"""
    for name, settings in (("kernel records only", ""), ("with copies and memsets", "transfers")):
        output = runner.observe([QUESTIONS, "graphs", 20000 if runner.quick else 3000000],
                                f"small_pool {settings}").checked()
        mark, made = output.one("mark", label="soaked"), output.one("launched")["kernels"]
        before, after = (line["free_bytes"] for line in output.all("memory"))
        broken = mark["untimed"] or mark["kernels"] < made
        first = f" from record {mark['first_untimed']} on" if mark["untimed"] else ""
        yield (f"{name}: {'yes' if broken else 'no'}; {mark['kernels']} records of {made}, "
               f"{mark['untimed']} without times{first}, {(before - after) >> 20} MiB more in use")


def unloading(runner: Runner) -> Iterator[str]:
    """Can a record's name be read after its module is unloaded?"""
    output = runner.observe([QUESTIONS, "unload", MODULE], "print")
    if output.all("unloaded") and output.status != 0:
        yield f"no: the program {output.ending}"
        return
    lines = output.checked().between("warm", "unloaded")
    kernel = lines.one("kernel")
    if kernel["name"] != "kernel_of_a_module":
        yield f"no: it read '{kernel['name']}'"
    elif lines.lines.index(kernel) < lines.lines.index(lines.one("unloaded")):
        yield "it need not be: the record came before the module had gone"
    else:
        yield "yes"


def wrapping(runner: Runner) -> Iterator[str]:
    """What follows correlation id 4294967295?"""
    output = runner.observe([QUESTIONS, "wrap", str(runner.wrap_seconds)], "print every_call",
                            TIMEOUT_S + runner.wrap_seconds).checked()
    if output.all("too_far"):
        seconds = output.one("too_far")["seconds"]
        raise Unavailable(f"using up the ids takes about {seconds} s; raise --wrap-seconds")
    lines = output.between("warm", "wrapped")
    ids = [call["correlation"] for call in lines.all("call")]
    drop = next((index for index in range(1, len(ids)) if ids[index] < ids[index - 1]), None)
    if drop is None:
        yield f"the ids did not wrap: the last launches had {ids[-3:]}"
    else:
        yield f"it wraps: launches had {ids[drop - 1]}, then {ids[drop]}"
    records = [kernel["correlation"] for kernel in lines.all("kernel")]
    matched = sum(record in ids and record != 0 for record in records)
    yield f"{matched} of {len(records)} records match a launch; {records.count(0)} have id 0"


def exiting(runner: Runner) -> Iterator[str]:
    """Does a flush work in an exit handler that the entry point registered?"""
    output = runner.observe([QUESTIONS, "exit"], "")
    made = output.one("launched")["kernels"]
    if not output.all("mark"):
        yield f"no: the handler did not finish, and the program {output.ending}"
        return
    mark = output.one("mark", label="exit")
    timed = mark["kernels"] - mark["untimed"]
    yield (f"{'yes' if timed == made else 'no'}: it returned {mark['status']}, with {timed} timed "
           f"records of {made}, {'after' if mark['contexts_destroyed'] else 'before'} the "
           "context was destroyed")
    for late in output.all("late_launch"):
        calls = sum(line["calls"] for line in output.all("destructor"))
        yield f"a launch from a later handler returned {late['status']}, with {calls} callbacks"
    if output.status != 0:
        yield f"the program then {output.ending}"
