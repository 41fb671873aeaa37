"""Packs tools/gpu-check with all that it runs, for a machine where nothing can be installed."""
from __future__ import annotations

import io
import re
import subprocess
import tarfile
from pathlib import Path

from .layout import BUILD, BUILT, MODEL, ROOT, STACKFUSE

FOLDER = "stackfuse-gpu-check"
LOADER = "ld-linux-x86-64.so.2"

# stackfuse looks for the shim beside its own executable, which is now the loader.
LAUNCHER = f"""#!/bin/sh
here=$(dirname "$(readlink -f "$0")")
exec "$here/{LOADER}" --library-path "$here/../libraries" "$here/stackfuse.bin" "$@"
""".encode()


def shared_libraries(program: Path) -> list[Path]:
    listing = subprocess.run(["ldd", str(program)], capture_output=True, text=True, check=True)
    return [Path(path) for path in re.findall(r"(?:=> |^\s+)(/.*) \(0x", listing.stdout, re.M)]


def contents() -> dict[str, Path]:
    sources = [ROOT / "tools/gpu-check", MODEL, ROOT / "LICENSE", ROOT / "docs/gpu-check.md",
               *ROOT.glob("tools/gpu_check_lib/*.py"), *ROOT.glob("tools/replay_lib/*.py")]
    files = {str(path.relative_to(ROOT)): path for path in sources}
    files.update({f"build/{path.relative_to(BUILD)}": path for path in BUILT})
    files["build/stackfuse.bin"] = files.pop("build/stackfuse")
    for library in shared_libraries(STACKFUSE):
        files[f"{'build' if library.name == LOADER else 'libraries'}/{library.name}"] = library
    return files


def pack(path: Path) -> None:
    def add(name: str, data: bytes, executable: bool) -> None:
        member = tarfile.TarInfo(f"{FOLDER}/{name}")
        member.size, member.mode, member.mtime = len(data), 0o755 if executable else 0o644, built
        archive.addfile(member, io.BytesIO(data))

    built = int(STACKFUSE.stat().st_mtime)
    with tarfile.open(path, "w:gz", compresslevel=6) as archive:
        add("build/stackfuse", LAUNCHER, True)
        for name, source in sorted(contents().items()):
            add(name, source.read_bytes(), bool(source.stat().st_mode & 0o100))
