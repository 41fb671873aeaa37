"""The files in tools/packaging grant what the agent needs, and nothing more."""
import contextlib
import os
import re
import shutil
from pathlib import Path

import pytest

import gpu_harness
from deployment import CAPABILITIES, NARROW, UNIT, pod, with_only
from harness import BUILD, ROOT, STACKFUSE, Stacks, folded, needs_root, run, stackfuse, started
from harness import wait_until
from programs import HOST, OWN_PIDS, await_ready, build_plugin, order

ESSENTIAL = ["SYS_ADMIN", "BPF", "PERFMON", "SETUID", "SETGID", "KILL"]
TENANT = 4242


def agent(capabilities, folder, pid):
    return *with_only(capabilities), STACKFUSE, "agent", "--dir", folder, "-p", pid, "-F", 499


def all_but(name):
    """The granted set without one, or the narrow set if the name is "narrow" or only in that."""
    whole = CAPABILITIES if name in ("none", *CAPABILITIES) else NARROW
    return [each for each in whole if each != name]


def so_far(folder, *options):
    report = stackfuse("report", "--format", "folded", *options, folder, status=None)
    return Stacks.parse(report.stdout)


def test_unit_daemon_set_and_manual_grant_the_same():
    granted = pod()["containers"][0]["securityContext"]["capabilities"]
    manual = (ROOT / "docs/deploying.md").read_text()
    assert granted == {"drop": ["ALL"], "add": CAPABILITIES}
    assert re.findall(r"--cap-add (\w+)", manual) == CAPABILITIES


@needs_root
@pytest.mark.parametrize("name", ESSENTIAL)
def test_agent_does_not_start_without(name):
    refusal = run(*agent(all_but(name), "history", os.getpid()), status=1).stderr
    assert f"CAP_{name.replace('SYS_ADMIN', 'BPF')} is missing" in refusal


def kernel_hides_names():
    settings = Path("/proc/sys/kernel")
    return (int((settings / "kptr_restrict").read_text()) > 0
            or int((settings / "perf_event_paranoid").read_text()) > 1)


@needs_root
def test_capabilities_are_enough_and_each_other_one_gives_names():
    """A tenant runs a library that is deleted and one that is private, under six agents."""
    for name in "deleted", "private":
        os.chown(build_plugin(f"{name}.so", f"in_{name}"), TENANT, TENANT)
        os.chmod(f"{name}.so", 0o700 if name == "private" else 0o755)
    os.chmod(".", 0o755)
    lacks = {"none": set(), "narrow": set(), "SYS_PTRACE": {"in_deleted", "in_private"},
             "DAC_READ_SEARCH": {"in_deleted", "in_private"}, "CHECKPOINT_RESTORE": {"in_deleted"},
             "SYSLOG": {"kernel"} if kernel_hides_names() else set()}
    assert {"none", "narrow", *CAPABILITIES, *NARROW} == {*ESSENTIAL, *lacks}
    rounds = ["wait", "./deleted.so", 100, "./private.so", 100] * 500
    with contextlib.ExitStack() as stack:
        tenant = stack.enter_context(started(
            "setpriv", f"--reuid={TENANT}", f"--regid={TENANT}", "--clear-groups",
            shutil.copy(HOST, "./host"), "./deleted.so", "./private.so", *rounds))
        await_ready(tenant)
        os.unlink("deleted.so")
        agents = {name: stack.enter_context(started(*agent(all_but(name), name, tenant.pid)))
                  for name in lacks}

        def in_kernel(stacks):
            return sum(stacks[each] for each in stacks if each[-1].endswith("_[k]"))

        wait_until(lambda: all(stackfuse("report", name, status=None).returncode == 0
                               for name in agents), 120)
        wait_until(lambda: order(tenant) == [] and all(
            (stacks := so_far(name)).weight() > 300 and in_kernel(stacks) for name in agents), 240)
        for name, process in agents.items():
            process.terminate()
            log = process.communicate(timeout=60)[1]
            assert process.returncode == 0, log
            frames = {frame for each in folded(name) for frame in each}
            found = frames | {"kernel" for frame in frames if re.match(r"[a-z]\w+_\[k]", frame)}
            assert {"in_deleted", "in_private", "kernel"} - found == lacks[name], (name, frames)
            told = log + stackfuse("report", name).stdout
            assert set(re.findall(r"CAP_(\w+)", told)) == ({name} if lacks[name] else set())


@needs_root
@gpu_harness.needs_cuda
def test_gpu_work_is_recorded_and_the_narrow_set_says_why_not():
    with gpu_harness.serving() as job:
        with open("log", "w") as log, started(*agent(NARROW, "less", job.pid), stderr=log):
            # Kernels from before July 2025 do not ask for it.
            wait_until(lambda: "CAP_SYS_ADMIN" in Path("log").read_text()
                       or job("")["enabled_kinds"], 120)
        job.wait_until_left_alone()
        with started(*agent(CAPABILITIES, "more", job.pid)):
            job.wait_until_traced()
            job("kernels=20 sync")
            wait_until(lambda: so_far("more", "--metric", "gpu").through(
                "main", gpu_harness.PLAIN), 120)


def test_installed_unit_is_sound_and_hardened(tmp_path):
    run("cmake", "--install", BUILD, "--prefix", tmp_path / "usr/local",
        "--component", "Unspecified")
    program = tmp_path / "usr/local/bin/stackfuse"
    assert f"{tmp_path}/usr/local/lib/stackfuse/" in run(program, "env").stdout
    unit = tmp_path / "usr/local/lib/systemd/system" / UNIT.name
    assert UNIT.name not in run("systemd-analyze", "verify", "--man=no", unit).stderr
    run("systemd-analyze", "security", "--offline=true", "--threshold=49", unit)


@needs_root
def test_daemon_sets_commands_run():
    [shims], [container] = pod()["initContainers"], pod()["containers"]
    os.mkdir("shims")
    # With no capability, even root may be unable to enter the checkout.
    os.mkdir("image")
    for shim in BUILD.glob("*.so"):
        shutil.copy(shim, "image")
    script = shims["command"][-1].replace("/usr/local/lib/stackfuse", "image")
    run(*with_only([]), *shims["command"][:-1], script.replace("/opt/stackfuse", "shims"))
    assert sorted(os.listdir("shims")) == sorted(path.name for path in BUILD.glob("*.so"))
    arguments = [re.sub(r"(?<=--listen=).*", "127.0.0.1:0", word) for word in container["args"]]
    run(*OWN_PIDS, *with_only(CAPABILITIES), STACKFUSE, *arguments, "--dir=history", "-d", "10ms")
