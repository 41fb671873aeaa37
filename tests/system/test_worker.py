"""The agent reads tenants' files in a worker that has no privileges and can be replaced."""
import contextlib
import ctypes
import os
import re
import shutil
import signal
import stat
import tempfile
import time
import urllib.request
from pathlib import Path

import pytest

import agents
from harness import STACKFUSE, Stacks, folded, needs_root, run, stackfuse, started, summary
from harness import wait_until
from programs import CHAIN, OWN_PIDS, await_ready, build, order

pytestmark = needs_root
NOBODY = "65534"


class Agent(agents.Agent):
    def pid_of(self, name):
        found = run("pgrep", "-s", self.process.pid, "-x", name, status=None).stdout.split()
        return int(found[-1]) if found else None

    def metric(self, name):
        url = re.search(r"http://127.0.0.1:\d+", self.log())[0]
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                f"{url}/metrics", timeout=60) as page:
            return float(re.search(rf"^stackfuse_{name} (.*)", page.read().decode(), re.M)[1])

    def sample(self, program, *chain):
        """Keeps a program busy until the history has more samples with these frames than it had."""
        def weight():
            assert self.process.poll() is None, self.log()
            return Stacks.parse(self.report("--format", "folded", status=None)).weight(*chain)

        before = weight()
        wait_until(lambda: order(program) == [] and weight() >= before + 10, timeout=180)


@contextlib.contextmanager
def waiting(path):
    with started(shutil.copy(CHAIN, path), "wait") as program:
        await_ready(program)
        yield program


@contextlib.contextmanager
def watching(*programs, options=(), wrapper=(), program=STACKFUSE):
    targets = ("-p", ",".join(str(each.pid) for each in programs)) if programs else ()
    with open("agent.log", "w") as log, started(
            *wrapper, program, "agent", "--dir", "history", "-F", 199, *targets, *options,
            stderr=log) as process:
        yield Agent(process, "history", ())


@pytest.fixture(scope="module")
def flawed(tmp_path_factory):
    library = tmp_path_factory.mktemp("flaws") / "flaws.so"
    return "env", f"LD_PRELOAD={build(library, 'parser_faults.c', '-shared', '-fPIC')}"


@contextlib.contextmanager
def with_bad_file(flawed, name):
    with waiting(f"./{name}\x1b[2J") as bad, waiting("./good") as good, \
            watching(bad, good, wrapper=flawed, options=("--listen", "127.0.0.1:0")) as agent:
        yield agent, bad, good


@pytest.fixture(scope="module", autouse=True)
def hanging(flawed, tmp_path_factory):
    """The ten seconds that make a hang pass during the other tests."""
    folder = tmp_path_factory.mktemp("hanging")
    with contextlib.ExitStack() as held:
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(folder)
            agent, bad, good = held.enter_context(with_bad_file(flawed, "hangs"))
            wait_until(agent.stored_until_ns, 60)
        order(bad)
        yield folder, (agent, bad, good)


@pytest.fixture
def open_folder(monkeypatch):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        monkeypatch.chdir(folder)
        yield Path(folder)


def assert_confined(pid, user):
    threads = list(Path(f"/proc/{pid}/task").glob("*/status"))
    assert len(threads) > 1
    for thread in threads:
        status = dict(re.findall(r"^(\w+):\t(.*)", thread.read_text(), re.M))
        assert set(status["Uid"].split() + status["Gid"].split()) == {user}
        assert {int(status[f"Cap{name}"], 16) for name in ("Inh", "Prm", "Eff", "Amb")} == {0}
        assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")


def has_landlock():
    create_ruleset, ask_version = 444, 1
    return ctypes.CDLL(None).syscall(create_ruleset, None, ctypes.c_size_t(0), ask_version) > 0


def test_parser_that_is_taken_over_can_do_nothing(flawed, open_folder):
    Path("text").write_text("public")
    Path("text").chmod(0o666)
    with waiting(open_folder / "pries") as program, watching(program, wrapper=flawed) as agent:
        agent.sample(program, "main", "outer", "leaf")
        assert_confined(agent.pid_of("stackfuse-work"), NOBODY)
        agent.stop()
    tried = set(re.findall(r"tried (\w+): (\w+)", agent.log()))
    assert ("exec", "refused") in tried
    assert {action for action, result in tried if result == "done"} == (
        {"stat"} if has_landlock() else {"stat", "read"})
    assert "Another starts" not in agent.log()


def test_history_is_its_owners_alone(open_folder):
    os.mkdir("history", 0o755)
    lax = "sh", "-c", 'umask 0; exec "$@"', "-"
    with waiting("./private") as program:
        os.chmod("private", 0o700)
        with watching(program, wrapper=lax, options=("--rotate", "1s")) as agent:
            agent.sample(program, "main", "outer", "leaf")
            owners = {}

            def has_seen_every_kind():
                for path in Path("history").iterdir():
                    with contextlib.suppress(FileNotFoundError):
                        status = path.stat()
                        owners[path.suffix] = status.st_uid, stat.S_IMODE(status.st_mode)
                return owners.keys() >= {".db", ".db-wal", ".db-shm"}

            wait_until(has_seen_every_kind)
            agent.stop()
    assert set(owners.values()) == {(0, 0o600)}
    run(*lax, STACKFUSE, "agent", "--dir", "new", "-p", os.getpid(), "-d", "10ms")
    assert stat.S_IMODE(os.stat("new").st_mode) == 0o700


def assert_set_aside(name, cause, agent, bad, good):
    wait_until(lambda: "set aside" in agent.log() or order(bad) == [] and time.sleep(0.2), 180)
    agent.sample(bad, f"{name}?[2J")
    agent.sample(good, "good", "main", "outer", "leaf")
    count = agent.metric("files_set_aside")
    assert agent.metric("worker_restarts_total") == 1
    agent.stop()
    note = f"/{name}?[2J is set aside, since {cause}"
    assert agent.log().count(note) == 1 and note in stackfuse("report", "history").stdout
    losses = summary("history")["losses"]
    assert (losses["file_set_aside"], losses["worker_restart"]) == (count, 1)
    # After a death with no last word, whatever another thread was reading is suspect too.
    assert count == 1 or (name == "dies" and count > 1)
    assert not folded("history").through(f"{name}?[2J", "leaf")


@pytest.mark.parametrize("name, cause", [("crashes", "it crashed the worker"),
                                         ("dies", "the worker died while reading it")])
def test_bad_file_is_set_aside_and_profiling_goes_on(flawed, name, cause):
    with with_bad_file(flawed, name) as running:
        assert_set_aside(name, cause, *running)


def test_killed_process_is_replaced_and_none_outlives_the_agent():
    with waiting("./chain") as program, watching(program) as agent:
        agent.sample(program, "leaf")
        for count, victim in enumerate(("stackfuse-work", "stackfuse-open"), 1):
            os.kill(agent.pid_of(victim), signal.SIGKILL)
            wait_until(lambda: agent.log().count("Another starts") == count)
            wait_until(lambda: time.sleep(0.1) or
                       summary("history")["losses"].get("worker_restart") == count, 120)
            agent.sample(program, "chain")
        agent.process.kill()
        wait_until(lambda: run("pgrep", "-s", agent.process.pid, "-r", "D,R,S",
                               status=None).returncode)


def test_agent_of_another_user_confines_its_worker_too(open_folder):
    capabilities = "+bpf,+perfmon,+sys_ptrace,+dac_read_search,+checkpoint_restore"
    user = ("setpriv", "--reuid=4242", "--regid=4242", "--clear-groups",
            f"--inh-caps={capabilities}", f"--ambient-caps={capabilities}")
    with waiting("./chain") as program, \
            watching(program, wrapper=user, program=shutil.copy(STACKFUSE, ".")) as agent:
        agent.sample(program, "main", "outer", "leaf")
        assert_confined(agent.pid_of("stackfuse-work"), "4242")
        agent.stop()


def test_agents_own_processes_stay_out_of_the_profile():
    script = """"$0" agent --dir history -F 999 --listen 127.0.0.1:0 & agent=$!
                until "$0" report --format folded history | grep -q leaf; do "$1" 200; done
                "$1" 300; kill $agent; wait $agent"""
    run(*OWN_PIDS, "sh", "-c", script, STACKFUSE, CHAIN)
    stacks = folded("history")
    assert stacks.through("chain", "main", "leaf")
    assert not any(stack[0].startswith("stackfuse-") for stack in stacks)


def test_file_that_hangs_the_worker_is_set_aside(hanging, monkeypatch):
    folder, running = hanging
    monkeypatch.chdir(folder)
    assert_set_aside("hangs", "reading it hung the worker", *running)
