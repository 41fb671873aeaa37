"""Writes stackfuse(1)."""
from collections.abc import Iterator

from .help_text import Option, Program, Section

# What no --help says.
ENDING = r""".SH ENVIRONMENT
.TP
.B DEBUGINFOD_URLS
Servers that are asked for debug files.
.TP
.B NO_COLOR
Turns off the colours of \fBtop\fR.
.TP
.B TMPDIR
Where temporary recordings go.
.SH FILES
.TP
.I stackfuse.db
The default recording, an SQLite database.
.TP
.I /var/lib/stackfuse
The agent's history.
.TP
.I /etc/default/stackfuse
Options for stackfuse\-agent.service, as STACKFUSE_OPTIONS="...".
.TP
.IB PREFIX /lib/stackfuse
The CUDA and OpenCL shims, which are found from the program's own place.
.SH SEE ALSO
.BR perf (1).
The whole manual is in
.IB PREFIX /share/doc/stackfuse\fR.
"""


def escape(text: str) -> str:
    """One line of text, which prints as it can be typed."""
    for character, spelling in (("\\", r"\e"), ("-", r"\-"), ("'", r"\(aq"), ("`", r"\(ga"),
                                ('"', r"\(dq"), ("~", r"\(ti"), ("^", r"\(ha")):
        text = text.replace(character, spelling)
    return rf"\&{text}" if text.startswith(".") else text


def verbatim(lines: list[str]) -> list[str]:
    return [".PP", ".nf", *map(escape, lines), ".fi"] if lines else []


def option_lines(option: Option) -> list[str]:
    names = ", ".join(rf"\fB{escape(name)}\fR" for name in option.names)
    value = rf" \fI{escape(option.value)}\fR" if option.value else ""
    # A line that ends in a remark ends its sentence, though --help has no room for the stop.
    lines = [line + "\n.br" * line.endswith(")") for line in map(escape, option.lines[:-1])]
    return [".TP", names + value, *filter(None, lines), escape(option.lines[-1])]


def section_lines(section: Section) -> Iterator[str]:
    if len(section.prose) == 1 and section.prose[0].endswith(":"):
        title, bracket, remark = section.prose[0][:-1].partition(" (")
        yield f".SS {escape(title)}"
        if bracket:
            yield escape(f"({remark}")
    elif section.prose:
        yield from (".PP", *map(escape, section.prose))
    yield from verbatim(section.verbatim)
    for option in section.options:
        yield from option_lines(option)


def write(program: Program) -> str:
    lines = [f'.TH STACKFUSE 1 "" "{program.version}" "User Commands"', ".nh", ".ad l",
             ".SH NAME", r"stackfuse \- system\-wide profiler of CPU, GPU and waiting time",
             ".SH SYNOPSIS", ".nf",
             *(escape(form) for each in program.subcommands for form in each.usage),
             escape("stackfuse [SUBCOMMAND] --help"), escape("stackfuse --version"), ".fi",
             ".SH DESCRIPTION", *map(escape, program.description.splitlines())]
    for each in program.subcommands:
        lines += [".TP", f".B {each.name}", escape(each.purpose)]
    for each in program.subcommands:
        lines += [f".SH STACKFUSE {each.name.upper()}", ".nf", *map(escape, each.usage), ".fi"]
        for section in each.sections:
            lines += section_lines(section)
    return "\n".join([*lines, ENDING])
