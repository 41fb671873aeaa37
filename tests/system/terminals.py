"""A real terminal: tmux, on a socket of its own, with a shell that mends nothing."""
import contextlib
import os
import shlex
import termios
from pathlib import Path

from harness import run, started, wait_until

TMUX = ("tmux", "-u", "-S", "tmux.socket", "-f", "/dev/null")


class Terminal:
    def tmux(self, *arguments):
        return run(*TMUX, *arguments, encoding="utf-8").stdout

    def get(self, variable):
        return self.tmux("display-message", "-p", f"#{{{variable}}}").strip()

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def type(self, text):
        self.tmux("send-keys", "-l", text)

    def enter(self, *command):
        self.type(shlex.join(map(str, command)) + "\n")

    def resize(self, width, height):
        self.tmux("resize-window", "-x", width, "-y", height)

    def text(self):
        return self.tmux("capture-pane", "-p")

    def wait_for(self, condition):
        """Returns the screen that has this text, or satisfies this function."""
        holds = condition if callable(condition) else lambda screen: condition in screen
        try:
            return wait_until(lambda: holds(screen := self.text()) and screen, 90)
        except AssertionError:
            raise AssertionError(f"waited in vain for {condition!r}:\n{self.text()}") from None

    def state(self):
        """All that a program must put back."""
        fd = os.open(self.get("pane_tty"), os.O_RDONLY | os.O_NOCTTY)
        modes = termios.tcgetattr(fd)
        os.close(fd)
        return {"modes": modes, **{name: self.get(name) for name in
                                   ("alternate_on", "cursor_flag", "keypad_cursor_flag")}}

    def job(self):
        """The PID of the shell's child."""
        return only_child(self.get("pane_pid"))


def only_child(pid):
    return int(wait_until(Path(f"/proc/{pid}/task/{pid}/children").read_text))


@contextlib.contextmanager
def terminal(width=120, height=40, **variables):
    settings = {"LC_ALL": "C.UTF-8", "TERM": "screen", "PS1": "prompt> ", **variables}
    with started(*TMUX, "-D") as server:
        made = Terminal()
        wait_until(lambda: run(*TMUX, "-N", "start-server", status=None).returncode == 0)
        made.tmux("new-session", "-d", "-x", width, "-y", height, "prlimit", "--core=0", "env",
                  *(f"{name}={value}" for name, value in settings.items()), "dash", "-i")
        made.wait_for("prompt>")
        try:
            yield made
        finally:
            made.tmux("kill-server")
            server.wait(60)
