"""The real interpreters that the tests run, and the workload that they run on them."""
import functools
import os
import re
from pathlib import Path

from harness import conda_env, folded, run, stackfuse
from programs import SOURCES

FOLDER = SOURCES / "python"
SHAPES = FOLDER / "shapes.py"
DEBIAN = Path("/usr/bin/python3")
CONDA = ["3.9", "3.10", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15"]
EVERY = ["debian", *CONDA]


@functools.cache
def interpreter(name):
    if name == "debian":
        return DEBIAN
    build = f"=*_cp{name.replace('.', '')}" if name.endswith("t") else ""
    return conda_env(f"python-{name}", f"python={name.rstrip('t')}{build}") / "bin/python3"


def setting(python, name):
    return run(python, "-c", f"import sysconfig; print(sysconfig.get_config_var('{name}'))"
               ).stdout.strip()


def record_shapes(python, milliseconds, *shapes, options=(), **variables):
    stackfuse("record", "-F", 999, *options, "-o", "stackfuse.db", "--", python, "-S", SHAPES,
              milliseconds, *shapes, env=os.environ | variables)
    return folded()


def frame(name, file="shapes.py"):
    return f"{name} ({file})_[p]"


def frames(names):
    return [frame(name) for name in names.split()]


def at_line(name, mark):
    """The frame as --lines shows it, on the line of shapes.py that has this mark."""
    [line] = [number for number, text in enumerate(SHAPES.read_text().splitlines(), 1)
              if text.endswith(f"# line: {mark}")]
    return frame(name, f"shapes.py:{line}")


def python_part(stack):
    return tuple(re.sub(r" \(.*", "", name) for name in stack if name.endswith("_[p]"))


def python_losses(summary):
    return {cause: count for cause, count in summary["losses"].items() if "python" in cause}
