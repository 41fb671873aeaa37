"""Where the parts lie. A bundle has the same layout as a clone that has been built."""
import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUNDLED = (ROOT / "libraries").is_dir()
BUILD = (ROOT / "build" if BUNDLED else Path(os.environ.get("STACKFUSE_BUILD", ROOT / "build"))
         ).resolve()
STACKFUSE = BUILD / "stackfuse"
SHIM = BUILD / "libstackfuse-cuda.so"
PROGRAMS = BUILD / "tests/gpu-check"
MEASURE = PROGRAMS / "measure"
QUESTIONS = PROGRAMS / "questions"
OBSERVER = PROGRAMS / "libobserver.so"
MODULE = PROGRAMS / "module.fatbin"
STANDIN = BUILD / "tests/standin"
MODEL = ROOT / "tests/gpu-check/model.py"

BUILT = [STACKFUSE, SHIM, MEASURE, QUESTIONS, OBSERVER, MODULE, PROGRAMS / "libcudart.so.13",
         PROGRAMS / "libcupti.so.13", STANDIN / "libcuda.so.1", STANDIN / "libcudart.so.13",
         STANDIN / "libcupti.so.13"]
