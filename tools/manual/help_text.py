"""Reads the program's help into subcommands, sections and options."""
import re
import subprocess
from dataclasses import dataclass, field

NAME = r"-[-\w]*"
# A value follows its option after one space, and has a capital or a bar: `--sort self|total`.
OPTION = re.compile(rf" {{2,6}}(?P<names>{NAME}(?:, {NAME})*)(?: (?P<value>\S*[A-Z|]\S*))?"
                    r"(?: +(?P<text>.*))?")
# "Fleets (SERVER is pyroscope or otlp):" makes two options of --SERVER-user.
PLACEHOLDER = re.compile(r"([A-Z]+) is (\w+(?: or \w+)+)")


@dataclass
class Option:
    names: list[str]
    value: str
    lines: list[str]

    @property
    def text(self) -> str:
        return " ".join(self.lines).strip()


@dataclass
class Section:
    """What stands between two blank lines: prose or a heading, then options or examples."""
    prose: list[str] = field(default_factory=list)
    options: list[Option] = field(default_factory=list)
    verbatim: list[str] = field(default_factory=list)


@dataclass
class Subcommand:
    name: str
    purpose: str
    usage: list[str]
    sections: list[Section]

    @property
    def options(self) -> list[Option]:
        return [option for section in self.sections for option in section.options]


@dataclass
class Program:
    version: str
    description: str
    subcommands: list[Subcommand]


def spell_out(names: list[str], heading: str) -> list[str]:
    if not (found := PLACEHOLDER.search(heading)):
        return names
    return list(dict.fromkeys(name.replace(found[1], word)
                              for name in names for word in found[2].split(" or ")))


def read_section(text: str) -> Section:
    section = Section()
    for line in text.splitlines():
        if found := OPTION.fullmatch(line):
            names = spell_out(found["names"].split(", "), " ".join(section.prose))
            section.options.append(Option(names, found["value"] or "", [found["text"] or ""]))
        elif not line.startswith(" "):
            section.prose.append(line)
        elif section.options and line.startswith(" " * 7):
            section.options[-1].lines.append(line.strip())
        else:
            section.verbatim.append(line.removeprefix("  "))
    return section


def read(command: list[str]) -> Program:
    def ask(*arguments: str) -> list[str]:
        output = subprocess.check_output([*command, *arguments], encoding="utf-8")
        return output.strip().split("\n\n")

    _, description, table, *_ = ask("--help")
    subcommands = []
    for name, purpose in re.findall(r"^  (\w+) +(.*)", table, re.M):
        usage, *sections = ask(name, "--help")
        forms = [line.strip() for line in usage.removeprefix("Usage:").splitlines()]
        subcommands.append(Subcommand(name, purpose, forms, list(map(read_section, sections))))
    return Program(ask("--version")[0], description, subcommands)
