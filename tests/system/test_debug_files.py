"""Lines, inlined frames and local names, from wherever a distribution keeps them."""
import contextlib
import http.server
import os
import re
import shutil
import threading
from pathlib import Path

import pytest

from harness import STACKFUSE, folded, needs_root, run, stackfuse, started, summary, wait_until
from programs import SOURCES, STACKS, assert_whole, build, query, record
from test_record import as_nobody, open_folder, with_sudoers  # noqa: F401

pytestmark = needs_root
WHOLE = "main", "outer", "middle_[i]", "inner_[i]"


def line_of(function):
    lines = (SOURCES / "inlined.c").read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if line.endswith(f"/* in {function} */"))


def build_id(path):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)[1]


def by_id(path, root="."):
    place = Path(root, "usr/lib/debug/.build-id", build_id(path)[:2], build_id(path)[2:] + ".debug")
    place.parent.mkdir(parents=True, exist_ok=True)
    return place


def split(*flags, program="./app"):
    """Builds a stripped program and app.debug."""
    build(program, "inlined.c", "-g", *flags)
    run("objcopy", "--only-keep-debug", "--compress-debug-sections", program, "app.debug")
    run("strip", program)
    return program


def assert_unnamed(stacks):
    assert stacks.weight() > 50 and not stacks.weight("outer") and not stacks.weight("inner_[i]")


@pytest.mark.parametrize("compiler,flags", [
    ("gcc", "-gdwarf-5"), ("gcc", "-gdwarf-3 -no-pie"), ("gcc", "-g -gz=zlib-gnu"),
    ("gcc", "-g -flto"), ("clang", "-gdwarf-5 -ffunction-sections -fuse-ld=lld"),
])
def test_inlined_frames_have_the_lines_of_their_calls(compiler, flags):
    stacks = record(build("./app", "inlined.c", *flags.split(), compiler=compiler), 120)
    assert_whole(stacks, "_start", *WHOLE)
    places = query("SELECT DISTINCT name, file, line FROM frames WHERE name IN "
                   "('main', 'middle', 'inner') OR name = 'outer' AND line = ?", line_of("outer"))
    for function in "main", "outer", "middle", "inner":
        assert any(name == function and file.endswith("/inlined.c") and line == line_of(function)
                   for name, file, line in places), places
    assert f"inlined.c:{line_of('middle')}" in stackfuse("report", "--lines", "--format",
                                                         "folded").stdout


def test_dwarf_can_be_left_unread():
    stacks = record(build("./app", "inlined.c", "-g"), 120, options=("-F", 999, "--no-dwarf"))
    assert_whole(stacks, "main", "outer")
    assert not query("SELECT name FROM frames WHERE line OR kind = 4")


def test_inlined_frames_past_the_limit_are_counted_and_real_ones_kept():
    Path("a.c").write_text(
        "void down(int n);\nvolatile long sink;\n#define INLINE static inline "
        "__attribute__((always_inline)) void\nINLINE f0(int n) { down(n - 1); sink++; }\n"
        + "".join(f"INLINE f{n + 1}(int n) {{ f{n}(n); sink++; }}\n" for n in range(19))
        + "__attribute__((noinline)) void down(int n) { if (n) f19(n); else "
        "while (sink < 100000000) sink++; }\nint main(void) { down(1000); }")
    run("gcc", "-O1", "-g", "a.c")
    deepest = max(record("./a.out", options=()), key=lambda stack: stack.count("down"))
    assert deepest.count("down") == 1001
    assert len([frame for frame in deepest[1:] if not frame.endswith("_[k]")]) == 16384
    assert summary()["losses"]["name_inlined"] > 4000


def test_inlined_cpp_functions_have_qualified_names():
    Path("a.cpp").write_text("""
        namespace shop { template <class T> struct Till { __attribute__((always_inline))
        void count(T n) { while (n--) asm volatile(""); } }; }
        int main() { struct Local { __attribute__((noinline)) static void run() {
        shop::Till<long>().count(500000000); } }; Local::run(); }""")
    run("g++", "-O2", "-g", "a.cpp")
    assert_whole(record("./a.out"), "main", "main::Local::run", "shop::Till<long>::count_[i]",
                 least=20)


@pytest.mark.parametrize("folder,flags", [(".", []), (".debug", ["-Wl,--build-id=none"])])
def test_debug_link_is_followed(folder, flags):
    run("objcopy", "--add-gnu-debuglink=app.debug", split(*flags))
    os.renames("app.debug", f"{folder}/app.debug")
    assert_whole(record("./app", 120), *WHOLE)


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]], ids=["build ID", "checksum"])
def test_debug_file_of_another_build_is_refused(flags):
    run("objcopy", "--add-gnu-debuglink=app.debug", split(*flags))
    split("-O1", *flags, program="other")
    assert_unnamed(record("./app", 120))


def test_build_id_is_looked_up_in_our_own_root():
    os.rename("app.debug", by_id(split()))
    os.makedirs("/usr/lib/debug", exist_ok=True)
    run("unshare", "-m", "sh", "-c", 'mount --bind usr/lib/debug /usr/lib/debug && exec "$@"', "-",
        STACKFUSE, "record", "-F", 999, "./app", 120)
    assert_whole(folded(), *WHOLE)


@pytest.mark.parametrize("way", ["build ID", "link"])
def test_debug_file_is_found_inside_a_container(way):
    os.makedirs("root/opt")
    os.makedirs("root/usr/lib/debug/opt")
    run("objcopy", "--add-gnu-debuglink=app.debug", split("-static", program="root/opt/app"))
    os.rename("app.debug", "root/hidden")
    # An absolute link means something else outside.
    os.symlink("/hidden", by_id("root/opt/app", "root") if way == "build ID"
               else "root/usr/lib/debug/opt/app.debug")
    assert_whole(record("unshare", "-mpf", "chroot", "root", "/opt/app", 400), *WHOLE)


def with_supplement(path):
    """Builds root/app with its names in another file, which it refers to by `path`."""
    os.mkdir("root")
    shutil.copy(build("root/app", "inlined.c", "-g", "-static"), "twin")
    run("dwz", "-m", "common.debug", "-M", path, "root/app", "twin")


def test_supplement_made_by_dwz_is_read_inside_the_container():
    with_supplement("/common.debug")
    os.rename("common.debug", "root/common.debug")
    assert_whole(record("chroot", "root", "/app", 400), *WHOLE)


@pytest.mark.parametrize("fifo", [False, True], ids=["file", "FIFO"])
def test_supplement_is_not_sought_outside_the_container(fifo):
    with_supplement(os.path.abspath("common.debug"))
    if fifo:
        os.unlink("common.debug")
        os.mkfifo("common.debug")
    assert_whole(record("chroot", "root", "/app", 400), "main", "outer", "[inlined]_[i]")
    assert not folded().weight("middle_[i]") and "name_hurried" not in summary()["losses"]


def test_fifos_in_place_of_debug_files_hold_nothing_up():
    run("objcopy", "--add-gnu-debuglink=app.debug", split())
    build("./parts", "inlined.c", "-g", "-gsplit-dwarf")
    for name in "app.debug", *Path().glob("*.dwo"):
        os.unlink(name)
        os.mkfifo(name)
    assert_whole(record("sh", "-c", "./app 120; ./parts 120"), "parts", "main", "outer")
    assert "name_hurried" not in summary()["losses"]
    assert query("SELECT 1 FROM frames WHERE name = 'outer' AND line")


def test_vast_sparse_debug_file_holds_nothing_up():
    run("objcopy", "--add-gnu-debuglink=app.debug", split("-Wl,--build-id=none"))
    os.truncate("app.debug", 64 << 30)
    build("./next", "inlined.c", "-g")
    stacks = record("sh", "-c", "./app 60; ./next 120")
    os.unlink("app.debug")
    assert_whole(stacks, "next", *WHOLE)


def test_mini_debug_info_names_local_functions():
    split("-rdynamic")
    run("objcopy", "-S", "--keep-symbol=outer", "app.debug", "mini")
    run("xz", "mini")
    run("objcopy", "--add-section", ".gnu_debugdata=mini.xz", "app")
    assert_whole(record("./app", 120), "_start", "main", "outer")


def test_dwarf_of_very_many_functions_in_one_unit_is_read():
    # A search of the whole unit for each of these thousands of addresses would take minutes.
    Path("many.s").write_text(
        ".globl many\nmany: .cfi_startproc\n"
        + "".join(f".type f{n},@function\nf{n}: pause\n.size f{n},2\n" for n in range(200000))
        + 'ret\n.cfi_endproc\n.section .note.GNU-stack,""\n')
    Path("main.c").write_text("#include <time.h>\nvoid many(void);\n"
                              "int main(void) { while (clock() < 1000000) many(); }")
    run("gcc", "-g", "main.c", "many.s")
    record("./a.out", options=("-F", 3999))
    places = query("SELECT name, line FROM frames WHERE file LIKE '%many.s' AND name GLOB 'f*'")
    assert len(places) > 1000 and all(line == 4 + 3 * int(name[1:]) for name, line in places)


def test_line_table_that_would_fill_the_memory_is_left_unread():
    """Each of these bytes adds a row, and they are 50 kB in the file."""
    build("./app", "inlined.c", "-g")
    run("objcopy", "--dump-section", ".debug_line=lines", "app")
    table = Path("lines").read_bytes()[4:] + b"\x01" * 50_000_000 + b"\x00\x01\x01"
    Path("lines").write_bytes(len(table).to_bytes(4, "little") + table)
    run("objcopy", "--update-section", ".debug_line=lines", "app")
    run("objcopy", "--compress-debug-sections", "app")
    assert_whole(record("./app", 120), "main", "outer")
    assert any("app lacks lines" in note for note in summary()["notes"])


@contextlib.contextmanager
def debuginfod(files, stall=None):
    """Serves debug files by build ID on loopback. Yields an environment and the paths asked for.

    With `stall`, an event, files are held back until it is set."""
    asked, over = [], stall or threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            body = files.get(self.path.split("/")[2])
            if body and stall:
                over.wait()
            with contextlib.suppress(ConnectionError):
                self.send_response(200 if body else 404)
                self.send_header("Content-Length", str(len(body or b"")))
                self.end_headers()
                self.wfile.write(body or b"")

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield {"PATH": os.environ["PATH"], "DEBUGINFOD_CACHE_PATH": os.path.abspath("cache"),
                   "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}"}, asked
        finally:
            over.set()
            server.shutdown()


def served(*paths):
    return {build_id(path): Path(path).read_bytes() for path in paths}


def test_debuginfod_is_asked_only_if_it_is_configured():
    split()
    with debuginfod(served("app.debug")) as (environment, asked):
        stackfuse("record", "-F", 999, "./app", 120, env=environment)
        assert_whole(folded(), *WHOLE)
        assert f"/buildid/{build_id('app')}/debuginfo" in asked and not summary()["notes"]
        asked.clear()
        stackfuse("record", "-F", 999, "./app", 120, env={**environment, "DEBUGINFOD_URLS": ""})
        assert_unnamed(folded())
        assert not asked


def test_debuginfod_also_gives_the_supplement():
    with_supplement("/nowhere/common.debug")
    run("objcopy", "--only-keep-debug", "root/app", "app.debug")
    run("strip", "root/app")
    with debuginfod(served("app.debug", "common.debug")) as (environment, _):
        stackfuse("record", "-F", 999, "root/app", 120, env=environment)
    assert_whole(folded(), *WHOLE)


def test_wrong_file_from_debuginfod_is_refused():
    split()
    other = Path(build("other", "inlined.c", "-g", "-O1")).read_bytes()
    with debuginfod({build_id("app"): other}) as (environment, _):
        stackfuse("record", "-F", 999, "./app", 120, env=environment)
    assert_unnamed(folded())


def test_server_that_has_gone_is_reported():
    with debuginfod({}) as (environment, _):
        pass
    stackfuse("record", "-F", 999, split(), 120, env=environment)
    assert any("could not be fetched" in note for note in summary()["notes"])


def test_server_that_never_answers_costs_no_sample():
    """The deep stacks behind the program would fill the queue if the storing thread waited on."""
    build("./app", "inlined.c")
    with debuginfod(served("app"), stall=threading.Event()) as (environment, _):
        stackfuse("record", "-F", 1999, "-o", "stackfuse.db", "sh", "-c",
                  f"./app 120; for i in $(seq 14); do {STACKS} recurse 500; done", env=environment)
    figures = summary()
    assert_whole(folded(), "app", "main", "outer")
    assert "queue_full" not in figures["losses"] and figures["losses"]["name_hurried"] >= 100
    assert folded().weight("recurse") > 3500
    assert any(f"debuginfod-find debuginfo {build_id('app')}" in note for note in figures["notes"])


def test_slow_server_holds_up_no_commit_and_its_names_reach_stored_samples():
    split()
    release = threading.Event()
    with debuginfod(served("app.debug"), stall=release) as (environment, asked), \
            started(STACKFUSE, "record", "-F", 999, "-o", "stackfuse.db", "sh", "-c",
                    "./app 200; read line", env=environment) as recorder:
        wait_until(lambda: f"/buildid/{build_id('app')}/debuginfo" in asked)
        # The alternative is the storing thread's whole patience, which is 10 seconds.
        wait_until(lambda: folded().weight("app") > 150, timeout=9)
        release.set()
        recorder.communicate("\n", timeout=60)
    assert_whole(folded().through("app"), "main", "outer")
    assert query("SELECT 1 FROM frames WHERE name = 'outer' AND line = ?", line_of("outer"))
    assert summary()["losses"]["name_hurried"] > 150


def test_debuginfod_is_used_by_a_collector_that_runs_through_sudo(open_folder):  # noqa: F811
    split()
    # The cache is in root's home, so that gets a stand-in.
    own_home = "sh", "-c", 'mount -t tmpfs none ~root && exec "$@"', "-"
    with debuginfod(served("app.debug")) as (environment, _):
        run(*with_sudoers("nobody ALL=(root) NOPASSWD: ALL"), *own_home, *as_nobody(),
            "./stackfuse", "record", "-F", 999, "./app", 120, env=environment,
            start_new_session=True)
    assert_whole(folded(), *WHOLE)
    assert not os.path.exists("cache")
