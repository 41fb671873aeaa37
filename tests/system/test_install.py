"""Installed in each way, away from the checkout, the program records and finds its shims."""
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest

import fleet
import gpu_harness
import opencl_harness
from harness import BUILD, ROOT, folded, needs_root, run, stackfuse
from programs import CHAIN, assert_whole
from test_debug_files import WHOLE, debuginfod, served, split
from test_record import as_nobody, open_folder, with_sudoers  # noqa: F401

VARIABLES = {"libstackfuse-cuda.so": "CUDA_INJECTION64_PATH",
             "libstackfuse-opencl.so": "OPENCL_LAYERS"}
SHIMS = [name for name in VARIABLES if (BUILD / name).exists()]
each_way = pytest.mark.parametrize("way", ["cmake", "deb", "tarball"])

pytestmark = [needs_root, pytest.mark.skipif(not shutil.which("patchelf"), reason="needs patchelf")]


def install_deb(package, root):
    """dpkg is told of this machine's packages, so that it checks the dependencies."""
    database = root / "var/lib/dpkg"
    (database / "info").mkdir(parents=True)
    (database / "info/format").write_text("1\n")
    paragraphs = Path("/var/lib/dpkg/status").read_text().split("\n\n")
    wanted = re.findall(r"(?:^|, )(\S+)", run("dpkg-deb", "-f", package, "Depends").stdout)
    (database / "status").write_text("".join(
        f"{each}\n\n" for each in paragraphs if each and each.split()[1] in wanted))
    run("dpkg", f"--root={root}", "--log=/dev/null", "--force-script-chrootless",
        "--force-unsafe-io", "--path-include=*", "--install", package,
        env={"PATH": "/usr/sbin:/usr/bin"})


@pytest.fixture(scope="module")
def prefixes():
    """Where each way has put its files. Anyone can read them."""
    with tempfile.TemporaryDirectory() as name:
        top = Path(name).resolve()
        top.chmod(0o755)
        found = {"cmake": top / "a prefix", "deb": top / "root/usr", "tarball": top / "moved here"}
        run("cmake", "--install", BUILD, "--prefix", found["cmake"], "--component", "Unspecified")
        deb, tarball = run(ROOT / "tools/package", "-o", top, timeout=600).stdout.splitlines()
        install_deb(deb, top / "root")
        found["tarball"].mkdir()
        run("tar", "-xf", tarball, "-C", found["tarball"], "--strip-components=1")
        yield found


@each_way
def test_it_records_and_finds_its_shims(prefixes, way):
    prefix = prefixes[way]
    os.symlink(prefix / "bin/stackfuse", "link")
    assert re.fullmatch(r"stackfuse \d+\.\d+\.\d+\n", run("./link", "--version").stdout)
    given = run("./link", "record", "-o", "stackfuse.db", "-F", 999, "--",
                "sh", "-c", '"$0" 120; env', CHAIN).stdout.splitlines()
    assert_whole(folded(), "_start", "main", "leaf")
    for name in SHIMS:
        assert f"{VARIABLES[name]}={prefix}/lib/stackfuse/{name}" in given
    assert ([line for line in given if line.startswith("LD_")] ==
            [line for line in run("sh", "-c", "env").stdout.splitlines() if line.startswith("LD_")])


@each_way
def test_manual_completions_and_unit_are_in_place(prefixes, way):
    prefix, in_deb = prefixes[way], way == "deb"
    for name in ("man/man1/stackfuse.1" + ".gz" * in_deb, "bash-completion/completions/stackfuse",
                 f"zsh/{'vendor-completions' if in_deb else 'site-functions'}/_stackfuse",
                 "doc/stackfuse/docs/installing.md"):
        assert (prefix / "share" / name).stat().st_size
    program = {"cmake": f'"{prefix}/bin/stackfuse"', "deb": "/usr/bin/stackfuse",
               "tarball": "/usr/local/bin/stackfuse"}[way]
    unit = (prefix / "lib/systemd/system/stackfuse-agent.service").read_text()
    assert f"\nExecStart={program} agent " in unit


@gpu_harness.needs_cuda
@opencl_harness.needs_opencl
def test_both_stripped_shims_report_work(prefixes):
    record = prefixes["deb"] / "bin/stackfuse", "record", "-o", "stackfuse.db", "--"
    run(*record, gpu_harness.STEPS, "kernels=20", "sync", env=gpu_harness.environment())
    gpu_harness.assert_all_work_is_recorded()
    run(*record, opencl_harness.STEPS, "queue=0", "transfers=1",
        env=opencl_harness.environment(opencl_harness.WITNESS))
    opencl_harness.assert_all_work_is_recorded()


def libraries_of(program):
    return [Path(path) for path in re.findall(r"(/\S+) \(0x", run("ldd", program).stdout)]


@pytest.fixture
def bare(prefixes):
    """A script that runs the tarball's program where the host has no library but glibc."""
    folder = libraries_of("/bin/sh")[0].parent
    os.mkdir("glibc")
    for pattern in "ld-linux*", "libc.so.6", "libm.so.6", "libresolv.so.2":
        shutil.copy(next(folder.glob(pattern)), "glibc")
    script = Path("bare").resolve()
    script.write_text(f"""#!/bin/sh
exec unshare -m sh -c 'mount --bind glibc {folder} && exec "$@"' - \\
    "${{PROGRAM-{prefixes["tarball"]}/bin/stackfuse}}" "$@"
""")
    script.chmod(0o755)
    run(script, "--version", env={**os.environ, "PROGRAM": str(BUILD / "stackfuse")}, status=127)
    return script


def test_tarball_alone_records_and_asks_debuginfod(bare):
    split()
    with debuginfod(served("app.debug")) as (environment, _):
        run(bare, "record", "-o", "stackfuse.db", "-F", 999, "./app", 120, env=environment)
    assert_whole(folded(), *WHOLE)


def test_tarball_alone_runs_an_agent_that_pushes_and_serves(bare, monkeypatch):
    monkeypatch.setattr(fleet, "STACKFUSE", bare)
    with fleet.History() as history:
        history.sample("main", count=3)
    server = fleet.Server()
    with fleet.pushing("otlp", server) as agent:
        agent.catch_up()
        agent.stop()
    assert server.stacks() == {("app", "main"): 3}


def test_tarball_keeps_its_libraries_through_sudo(prefixes, open_folder):  # noqa: F811
    [needed] = (path for path in libraries_of(BUILD / "stackfuse") if "Zydis" in path.name)
    without = "sh", "-c", f'mount --bind /dev/null {needed} && exec "$@"', "-"
    wrapper = *with_sudoers("nobody ALL=(root) NOPASSWD: ALL"), *without, *as_nobody()
    run(*wrapper, "./stackfuse", "--version", status=127)
    run(*wrapper, prefixes["tarball"] / "bin/stackfuse", "record", "-o", "stackfuse.db", "-F", 999,
        "./chain", 120, start_new_session=True)
    assert_whole(folded(), "main", "leaf")


def test_packages_carry_the_version_and_the_licences(prefixes):
    root, tarball = prefixes["deb"].parent, prefixes["tarball"]
    version = run("dpkg-query", f"--admindir={root}/var/lib/dpkg", "-W", "stackfuse").stdout
    assert version.split() == stackfuse("--version").stdout.split()
    assert (prefixes["deb"] / "share/doc/stackfuse/copyright").exists()
    assert "source elfutils=" in (tarball / "share/doc/stackfuse/bundled/SOURCES").read_text()
