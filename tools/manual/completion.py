"""Writes the completions for bash and zsh. Neither runs the program or needs another package."""
import re
from pathlib import Path
from shlex import quote

from .help_text import Option, Program, Subcommand

HELP = Option(["-h", "--help"], "", ["list the options"])
METRICS = ("cpu", "gpu", "gpu-idle", "wait", "wall")
KINDS = {"FILE": "files", "F": "files", "PATH": "files", "DIR": "folders", "PID[,PID]": "pids"}
ZSH_ACTIONS = {"files": "_files", "folders": "_files -/", "pids": "_sequence _pids",
               "users": "_users", "command": "{ _normal }", "nothing": " "}


def options_of(subcommand: Subcommand) -> list[Option]:
    return [*(option for option in subcommand.options if option.names != ["--"]), HELP]


def values_of(option: Option) -> tuple[str, list[str]]:
    """The kind of value that an option takes, and for "words" and "list" the choices."""
    if "--metric" in option.names:
        return "words", [word for word in METRICS if word in re.findall(r"[-\w]+", option.text)]
    if "--user" in option.names:
        return "users", []
    if words := [word for word in option.value.split("|") if word.islower()]:
        return "words", words
    if option.value == "NAME" and (found := re.match(r"\w+(, \w+)+ or \w+", option.text)):
        return "words", re.split(", | or ", found[0])
    if option.value == "LIST" and (found := re.search(r": (\w+(, \w+)+)", option.text)):
        return "list", found[1].split(", ")
    return KINDS.get(option.value, "nothing"), []


def operands_of(subcommand: Subcommand) -> str:
    usage = " ".join(subcommand.usage)
    if "COMMAND" in usage:
        return "command"
    if re.search(r"FILE|RUN", usage):
        return "files"
    bare_pid = any("bare PID" in line for each in subcommand.sections for line in each.prose)
    return "pids" if bare_pid else "nothing"


def usage_options(subcommand: Subcommand) -> list[Option]:
    """Those that only the usage names, as in `diff --before RUN...`."""
    listed = {name for option in subcommand.options for name in option.names}
    return [Option([name], "FILE", [f"a run of {name[2:]}"])
            for name in re.findall(r"(--\w+) RUN", " ".join(subcommand.usage))
            if name not in listed]


def for_bash(program: Program) -> str:
    cases = []
    for each in program.subcommands:
        options = options_of(each) + usage_options(each)
        cases.append(f"\t{each.name})\n\t\toperands={operands_of(each)}\n\t\toptions=(")
        for option in options:
            kind, words = values_of(option)
            takes = quote(" ".join([kind, *words]) if option.value else "")
            cases += [f"\t\t\t[{name}]={takes}" for name in option.names]
        cases.append("\t\t)\n\t\t;;")
    names = " ".join(each.name for each in program.subcommands)
    template = Path(__file__).with_name("completion.bash").read_text(encoding="utf-8")
    return template.replace("@SUBCOMMANDS@", names).replace("\t# @CASES@", "\n".join(cases))


def zsh_specifications(option: Option) -> list[str]:
    kind, words = values_of(option)
    choices = " ".join(words)
    action = {"words": f"({choices})", "list": f"_values -s , value {choices}", **ZSH_ACTIONS}[kind]
    text = re.sub(r"([][:\\])", r"\\\1", option.text.split(";")[0])
    if not option.value:
        return [f"*{name}[{text}]" for name in option.names]
    return [f"*{name}{'=' if name.startswith('--') else '+'}[{text}]:{option.value}:{action}"
            for name in option.names]


def for_zsh(program: Program) -> str:
    purposes = " \\\n\t\t".join(quote(f"{each.name}:{each.purpose}")
                                for each in program.subcommands)
    lines = ["#compdef stackfuse", "# Made from `stackfuse --help`.", "",
             f"local -a subcommands\nsubcommands=({purposes})",
             "if ((CURRENT == 2)) && [[ $PREFIX == -* ]]; then", "\tcompadd -- --help --version",
             "\treturn", "elif ((CURRENT == 2)) || [[ $words[2] == help ]]; then",
             "\t_describe subcommand subcommands", "\treturn", "fi",
             "shift words", "((CURRENT--))", "case $words[1] in"]
    for each in program.subcommands:
        words = [word for option in options_of(each) + usage_options(each)
                 for word in zsh_specifications(option)]
        if (kind := operands_of(each)) == "command":
            words.append(f"(-)*:::command:{ZSH_ACTIONS[kind]}")
        elif kind != "nothing":
            words.append(f"*:{kind}:{ZSH_ACTIONS[kind]}")
        arguments = " \\\n\t\t".join(["_arguments -s -S", *map(quote, words)])
        lines.append(f"{each.name})\n\t{arguments}\n\t;;")
    return "\n".join([*lines, "esac", ""])
