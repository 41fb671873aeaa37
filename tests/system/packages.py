"""Fetches Debian's packages without installing them, also where the lists are absent or old."""
import os
from pathlib import Path

from harness import run

CACHE = Path(os.environ.get("STACKFUSE_CACHE") or Path.home() / ".cache/stackfuse")


def update_lists():
    """apt does not wait for another update. One broken source fails it, but spoils no other."""
    run("flock", "/var/lib/apt/lists", "apt-get", "update", status=None, timeout=600)


def apt_names(pattern):
    def search(text):
        listed = run("apt-cache", "search", "--names-only", text).stdout
        return [line.split()[0] for line in listed.splitlines()]

    if not (names := search(pattern)) and not search("^hello$"):
        update_lists()
        return search(pattern)
    return names


def apt_download(*names, cwd=None):
    if run("apt-get", "download", *names, status=None, timeout=600, cwd=cwd).returncode:
        update_lists()
        run("apt-get", "download", *names, timeout=600, cwd=cwd)
