"""`stackfuse top` in a real terminal, and without one."""
import contextlib
import math
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from containers import IMAGE, container_host
from gpu_harness import needs_cuda, serving
from harness import STACKFUSE, needs_root, run, stackfuse, started, wait_until
from programs import CHAIN, OWN_PIDS, await_ready, build, order
from terminals import only_child, terminal

pytestmark = needs_root

FOREVER = 10 ** 7
KEYS = "q quit"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Where top keeps its files, of which none may be left."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    yield folder
    wait_until(lambda: not any(folder.iterdir()))


def recordings(scratch):
    return [int(path.stem) for path in scratch.glob("*/[0-9]*.db")]


def table(screen, title):
    """The cells of each row."""
    found = re.search(rf"^(?:[ >]\d )?{title} \(.*\n.*\n((?:  +[-\d].*\n)*)", screen, re.M)
    return [line.split() for line in found[1].splitlines()] if found else []


def names(screen, title):
    column = {"Containers": 1, "Processes": 2, "Functions": 3, "GPU kernels": -1}[title]
    return [row[column] for row in table(screen, title) if len(row) > column]


def seconds(page):
    return float(re.search(r"([\d.]+) s, ", page)[1])


@contextlib.contextmanager
def spinning(*programs):
    """Each program spins in a function that is named after it."""
    with contextlib.ExitStack() as stack:
        yield ",".join(str(stack.enter_context(started(
            build(f"./{name}", "chain.c", f"-DLEAF={name}_leaf"), FOREVER)).pid)
            for name in programs)


@contextlib.contextmanager
def printing(scratch, *arguments):
    """All that follows falls on one page."""
    with started(STACKFUSE, "top", "--window", "1m", "--rows", 1000, *arguments) as top:
        wait_until(lambda: max(recordings(scratch), default=0) >= 2)
        yield top


def test_keys_sort_filter_narrow_and_pause(scratch):
    def shows(title, *expected):
        return lambda screen: names(screen, title) == list(expected)

    with spinning("apple", "berry") as pids, terminal() as screen:
        screen.enter(STACKFUSE, "top", pids)
        screen.wait_for(lambda text: set(names(text, "Functions")[:2]) == {"apple_leaf",
                                                                           "berry_leaf"})
        screen.press("p")
        screen.wait_for(lambda text: text.startswith("PAUSED"))
        # The screen above the prompt of a filter has been drawn in full.
        screen.press("/")
        frozen = screen.wait_for("\n/_")
        newest = max(wait_until(lambda: recordings(scratch)))
        wait_until(lambda: min(recordings(scratch), default=0) > newest)
        screen.press("Enter")
        screen.wait_for(lambda text: KEYS in text and text[:40] == frozen[:40] and
                        table(text, "Functions")[:5] == table(frozen, "Functions")[:5])

        screen.press("s", "s", "s")
        screen.wait_for(lambda text: "NAME^" in text and shows("Processes", "apple", "berry")(text))
        screen.press("r")
        screen.wait_for(lambda text: "NAMEv" in text and shows("Processes", "berry", "apple")(text))

        screen.type("/RRY_Lx")
        screen.wait_for(lambda text: "Functions (0)" in text)
        screen.press("BSpace", "Enter")
        screen.wait_for(lambda text: shows("Functions", "berry_leaf")(text) and KEYS in text)
        screen.press("Escape")
        screen.wait_for(shows("Processes", "berry", "apple"))

        screen.press("Down", "Enter")
        screen.wait_for(lambda text: "(apple)" in text and "berry" not in text and
                        names(text, "Functions")[:1] == ["apple_leaf"])
        screen.press("3", "Right")
        screen.wait_for(lambda text: "Processes" not in text and "TOTAL%v" in text and
                        "_start" in names(text, "Functions")[:8])
        screen.press("?")
        screen.wait_for("reverse the order")
        screen.press("0", "p")
        screen.wait_for(lambda text: text[0].isdigit() and text[:8] not in frozen)


def test_containers_are_listed_and_can_be_entered():
    def start(name, **options):
        program = build(f"./{name}", "chain.c", f"-DLEAF={name}_leaf")
        return host.run(name, "/app/main", FOREVER, files={"/app/main": program}, **options)

    with (container_host() as host, start("web", manager="docker"),
          start("cart", manager="containerd", pod="shop/cart-0"), terminal() as screen):
        screen.enter(STACKFUSE, "top", *host.target, "--sort", "name")
        screen.wait_for(lambda text: [row[1:] for row in table(text, "Containers")] == [
            ["shop/cart-0/cart", IMAGE], ["web", IMAGE]])
        screen.press("1", "End", "Enter")
        screen.wait_for(lambda text: "Only web" in text and
                        [row[2:4] for row in table(text, "Processes")] == [["main", "web"]])
        screen.press("3")
        screen.type("/_leaf\n")
        screen.wait_for(lambda text: names(text, "Functions") == ["web_leaf"])


@pytest.mark.parametrize("locale, wide", [("C.UTF-8", "日本"), ("C", "??")])
def test_hostile_names_stay_text_at_any_size(locale, wide):
    name = os.fsdecode(b"\x1b]2;x\x07" + "日本".encode() + b"\xff\n\x9b")
    shutil.copy(CHAIN, name)
    run("objcopy", "--redefine-sym", "leaf=\x1b[2J%n%s\u202e" + "long" * 100, name)
    with started(f"./{name}", FOREVER) as target, terminal(LC_ALL=locale) as screen:
        title = screen.get("pane_title")
        screen.enter(STACKFUSE, "top", target.pid)
        # Two wide characters take four of the name's 15 columns.
        screen.wait_for(lambda text: re.search(r"\?\[2J%n%s\?+(long)+\w*\+$", text, re.M) and
                        f"?]2;x?{wide}???{' ' * (3 if wide == '日本' else 5)}./?]2;x?" in text)
        for width, height in (2, 1), (30, 8), (200, 50):
            screen.resize(width, height)
            screen.wait_for(lambda text: text.splitlines()[-1].startswith(KEYS[:width - 1]) and
                            len(text.splitlines()) == height and
                            (width < 200 or "long" * 35 in text))
        assert screen.get("pane_title") == title


@pytest.mark.parametrize("ending, status", [
    ("q", 0), ("C-c", 0), (signal.SIGTERM, 0), (signal.SIGSEGV, 139),
    (signal.SIGKILL, 137), ("collector", 1)])
def test_terminal_is_put_back(ending, status):
    with started("sleep", 600) as target, terminal() as screen:
        before = screen.state()
        screen.enter(STACKFUSE, "top", target.pid)
        screen.wait_for(KEYS)
        assert all(value != before[name] for name, value in screen.state().items())
        if ending == "collector":
            os.kill(only_child(screen.job()), signal.SIGKILL)
            screen.wait_for("stackfuse: the collector has crashed or was killed.")
        elif isinstance(ending, str):
            screen.press(ending)
        else:
            os.kill(screen.job(), ending)
        # Only a shell may set the modes once it has the terminal again, and this one does not.
        exempt = {"modes": None} if ending == signal.SIGKILL else {}
        wait_until(lambda: screen.state() | exempt == before | exempt)
        shell = screen.get("pane_pid")
        wait_until(lambda: not Path(f"/proc/{shell}/task/{shell}/children").read_text())
        screen.type("echo status $?.\n")
        screen.wait_for(f"status {status}.")


def test_suspended_view_piles_nothing_up_and_tells_what_it_missed(scratch):
    with started("sleep", 600) as target, terminal() as screen:
        before = screen.state()
        screen.enter(STACKFUSE, "top", target.pid)
        screen.wait_for(KEYS)
        screen.press("C-z")
        screen.wait_for("Stopped")
        assert screen.state() == before
        unread = max(wait_until(lambda: recordings(scratch)))
        wait_until(lambda: min(recordings(scratch), default=0) > unread)
        assert len(recordings(scratch)) <= 6
        screen.enter("fg")
        screen.wait_for("Lost since the start: seconds ")
        target.kill()
        screen.wait_for("ENDED")
        screen.press("l")
        screen.wait_for("went unread while the view was stopped")


def test_stalled_collector_and_lost_samples_are_shown():
    def cpu_seconds():
        return int(Path(f"/proc/{target.pid}/schedstat").read_text().split()[0]) / 1e9

    with started(CHAIN, FOREVER) as target, terminal() as screen:
        screen.enter(STACKFUSE, "top", target.pid, "-F", 5000, "--buffer-size", 1)
        screen.wait_for(KEYS)
        collector = only_child(screen.job())
        os.kill(collector, signal.SIGSTOP)
        try:
            enough = cpu_seconds() + 2
            screen.wait_for("NO DATA FOR ")
            wait_until(lambda: cpu_seconds() > enough, 120)
        finally:
            os.kill(collector, signal.SIGCONT)
        screen.wait_for(lambda text: re.search(r"Lost since the start:.* samples \d", text))
        screen.press("l")
        screen.wait_for("samples were dropped because the ring buffer was full")


def test_printed_page_has_the_time_that_was_used(scratch):
    with started(CHAIN, "wait") as target:
        await_ready(target)
        with printing(scratch, "-p", target.pid, "-F", 999, "--sort", "total") as top:
            for _ in range(3):
                order(target)
            target.stdin.close()
            page, messages = top.communicate(timeout=60)
    assert (top.returncode, messages) == (0, "") and page.startswith("ENDED") and "\x1b" not in page
    [(share, pid, name, *_)] = table(page, "Processes")
    assert (int(pid), name) == (target.pid, "chain")
    assert abs(float(share) / 100 * seconds(page) - 0.6) < 5 * math.sqrt(600) / 999 + 0.05
    totals = [float(row[1]) for row in table(page, "Functions")]
    assert totals == sorted(totals, reverse=True) and totals[0] <= float(share)
    shares = {row[-1]: row[:2] for row in table(page, "Functions")}
    assert float(shares["main"][1]) >= float(shares["leaf"][0]) > float(share) / 2


@needs_cuda
def test_gpu_kernels_are_listed(scratch):
    with serving() as server, printing(scratch, server.pid) as top:
        server.wait_until_traced()
        server("kernels=1000 rare=200 sync")
        server.process.stdin.close()
        page = top.communicate(timeout=60)[0]
    rare, plain = table(page, "GPU kernels")
    assert (rare[2:], plain[2:]) == (["50.0", "us", "rare"], ["1.00", "us", "plain"])
    assert float(plain[1]) / float(rare[1]) == pytest.approx(5, rel=0.05)
    assert float(plain[1]) * seconds(page) == pytest.approx(1000, rel=0.06)
    assert float(table(page, "Processes")[0][1]) == pytest.approx(1.1 / seconds(page), abs=0.12)


def test_everything_is_the_default_target_and_a_dumb_terminal_gets_pages():
    script = f"{CHAIN} {FOREVER} & exec {STACKFUSE} top --window 1s --filter LEAF"
    with terminal(TERM="dumb") as screen:
        screen.enter(*OWN_PIDS, "sh", "-c", script)
        text = screen.wait_for(lambda text: "leaf" in names(text, "Functions"))
        history = screen.tmux("capture-pane", "-p", "-S", "-")
        assert "cannot show the live view" in history and "all processes" in history
        assert "main" not in names(text, "Functions") and screen.get("alternate_on") == "0"
        screen.press("C-c")
        screen.wait_for(lambda text: text.rstrip().endswith("prompt>"))


def test_count_or_a_closed_pipe_ends_the_pages():
    with (started("sleep", 600) as target,
          started(STACKFUSE, "top", target.pid, "--window", 1) as unread):
        unread.stdout.close()
        pages = stackfuse("top", target.pid, "--window", 1, "-n", 2).stdout
        assert pages.count("Lost since the start: ") == 2
        assert unread.wait(60) == 0


@pytest.mark.parametrize("arguments, status, message", [
    ("--window 2m", 2, "from 1s to 1m"), ("--sort size", 2, "a column's title"),
    ("-n 0", 2, "a number from 1 up"), ("-- sleep 1", 2, "it runs no command"),
    ("-a -p 1", 2, "cannot be used together"), ("2147483647", 1, "there is no process"),
])
def test_wrong_usage_is_explained(arguments, status, message):
    assert message in stackfuse("top", *arguments.split(), status=status).stderr
