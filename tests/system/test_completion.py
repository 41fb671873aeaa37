"""The man page and the completions say what --help says, and work in real shells."""
import re
import shutil
from pathlib import Path

import pytest

from harness import BUILD, run, stackfuse
from terminals import terminal

MADE = BUILD / "tools/packaging"


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


@pytest.fixture(scope="module")
def helps():
    names = re.findall(r"^  (\w+)  ", stackfuse("--help").stdout, re.M)
    assert {"record", "report", "agent"} < set(names)
    return {name: stackfuse(name, "--help").stdout for name in names}


def options_in(text):
    """Those at the start of a line of help."""
    lists = re.findall(r"^ {2,6}(-[-\w]+(?:, -[-\w]+)*)", text, re.M)
    return {name.replace("SERVER", server) for each in lists for name in each.split(", ")
            for server in ("otlp", "pyroscope")} - {"--"}


def bash_offers(*words):
    script = ('source "$0"; COMP_WORDS=(stackfuse "$@") COMP_CWORD=$#; '
              '_stackfuse stackfuse "${@: -1}"; echo "${COMPREPLY[@]}"')
    return set(run("bash", "-c", script, MADE / "stackfuse.bash", *words).stdout.split())


def test_every_option_is_offered_and_every_offer_is_an_option(helps):
    assert bash_offers("") == set(helps)
    for_zsh = dict(re.findall(r"^(\w+)\)\n(.*?);;", (MADE / "_stackfuse").read_text(), re.M | re.S))
    for name, text in helps.items():
        offered = bash_offers(name, "-")
        assert offered - {"--before", "--after"} == options_in(text) | {"-h", "--help"}
        assert set(re.findall(r"'\*(-[-\w]+)", for_zsh[name])) == offered
        for option in offered:
            # The first --help may be taken as a value.
            answer = stackfuse(name, option, "--help", "--help", status=None)
            assert not re.search("unknown (or ambiguous )?option", answer.stderr), (name, option)


@pytest.mark.parametrize("subcommand,option", [
    ("report", "--format"), ("diff", "--format"), ("dump", "--format"), ("record", "--metric"),
    ("report", "--by"), ("report", "--sort")])
def test_offered_values_are_accepted(subcommand, option):
    values = bash_offers(subcommand, option, "")
    assert len(values) > 1
    for value in values:
        stackfuse(subcommand, option, value, "--help")
    stackfuse(subcommand, option, "nonsense", "--help", status=2)


@needs("groff")
def test_man_page_has_every_word_of_the_help(helps):
    page = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", MADE / "stackfuse.1")
    assert not page.stderr and stackfuse("--version").stdout.strip() in page.stdout
    parts = dict(re.findall(r"^STACKFUSE (\w+)\n(.*?)(?=^\S)", page.stdout, re.M | re.S))
    for name, text in helps.items():
        wanted = re.findall(r"[^\s:]+", re.sub(r"--SERVER\S*|Usage", "", text))
        printed = iter(re.findall(r"[^\s:]+", parts[name.upper()]))
        assert [word for word in wanted if word not in printed] == []


TYPED = {
    "doc": "doctor ",
    "help ag": "help agent ",
    "record --no-g": "record --no-gpu ",
    "record --format fol": "record --format folded ",
    "report --metric=gpu-": "report --metric=gpu-idle ",
    "report --by host,thr": "report --by host,thread",
    "report --reverse a": r"report --reverse a\ b.db ",
    "diff -o a": r"diff -o a\ b.db ",
    "agent --dir hi": "agent --dir history/",
    "agent --otlp-ten": "agent --otlp-tenant",
    "record --label k=v -F 99 -- sha256s": "record --label k=v -F 99 -- sha256sum ",
    "record ./hint.txt a": r"record ./hint.txt a\ b.db ",
}


@pytest.mark.parametrize("shell,setup", [
    (("bash", "--norc"), "source stackfuse.bash"),
    pytest.param(("zsh", "-f"), "fpath+=($PWD); autoload compinit; compinit -u -D",
                 marks=needs("zsh"))], ids=["bash", "zsh"])
def test_tab_completes_in_a_real_shell(shell, setup):
    for name in "stackfuse.bash", "_stackfuse":
        shutil.copy(MADE / name, ".")
    Path("history").mkdir()
    Path("hint.txt").touch()
    Path("a b.db").touch()
    with terminal(HISTFILE="/dev/null") as screen:
        screen.enter("exec", *shell)
        screen.type(f"{setup}; PS1=ready'> '\n")
        screen.wait_for("ready>")
        for typed, completed in TYPED.items():
            screen.type(f"\x15stackfuse {typed}\t")
            screen.wait_for(f"ready> stackfuse {completed.rstrip()}")
