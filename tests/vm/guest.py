"""Boots one of Debian's kernels under QEMU, runs a script there, and brings its files back."""
import os
import re
import shutil
import tarfile
from pathlib import Path

import pytest

from harness import run
from packages import CACHE, apt_download, apt_names

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin
mount -t proc none /proc; mount -t sysfs none /sys; mount -t devtmpfs none /dev
cd /out
sh -ex /script > log 2>&1
echo $? > status
stty -F /dev/ttyS1 raw
tar cz . > /dev/ttyS1
poweroff -f
"""


def fetch_kernel(series):
    """The unpacked package of the newest kernel of a series, such as 6.1."""
    folder = CACHE / f"linux-{series}"
    if not folder.exists():
        pattern = f"^linux-image-{re.escape(series)}\\..*-cloud-amd64-unsigned$"
        names = apt_names(pattern)
        if not names:
            pytest.skip(f"this distribution has no Debian kernel {series}")
        newest = max(names, key=lambda name: [int(part) for part in re.findall(r"\d+", name)])
        apt_download(newest)
        [package] = Path().glob("linux-image-*.deb")
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = folder.with_name(f"{folder.name}.{os.getpid()}")
        run("dpkg-deb", "-x", package, partial)
        package.unlink()
        partial.rename(folder)
    return folder


def add_program(root, path):
    """Puts a program in /bin, and its libraries where they are here."""
    shutil.copy(path, root / "bin")
    for library in re.findall(r"(/\S+) \(0x", run("ldd", path, status=None).stdout):
        copy = root / library.lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, copy)


def emulate(kernel):
    """Returns the console's text. While Linux patches its own code on one CPU, QEMU may run a stale
    translation on the other, with a breakpoint that is long gone. Only that is tried again."""
    for _ in range(3):
        console = run("qemu-system-x86_64", "-accel", "tcg", "-smp", 2, "-m", 1024, "-display",
                      "none", "-no-reboot", "-nic", "none", "-serial", "stdio", "-serial",
                      "file:out.tar.gz", "-kernel", next(kernel.glob("boot/vmlinuz-*")), "-initrd",
                      "initrd", "-append", "console=ttyS0 quiet oops=panic panic=-1 no_timer_check",
                      input="", timeout=900).stdout
        if "int3: 0000 [#1]" not in console:
            break
    return console


def boot(series, script, programs, modules=(), files=()):
    """Runs `script` in /out, and returns that folder. Each module is at /NAME.ko, and each of
    `files` where it is here."""
    kernel, root = fetch_kernel(series), Path("root")
    for name in "bin", "dev", "out", "proc", "sys", "tmp":
        (root / name).mkdir(parents=True)
    for path in shutil.which("busybox"), *programs:
        add_program(root, path)
    for path in files:
        (root / path.parent.relative_to("/")).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / path.relative_to("/"))
    for name in modules:
        [path] = kernel.glob(f"**/{name}.ko*")
        (root / f"{name}.ko").symlink_to(Path(shutil.copy(path, root / "tmp")).relative_to(root))
    (root / "script").write_text(script)
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    run("sh", "-c", "find . | cpio -o -H newc > ../initrd", cwd=root)
    console = emulate(kernel)
    assert Path("out.tar.gz").stat().st_size, console
    with tarfile.open("out.tar.gz") as archive:
        archive.extractall("out")
    assert Path("out/status").read_text() == "0\n", Path("out/log").read_text()
    return Path("out").resolve()
