"""Names are those of the file that was mapped, whatever has become of it since."""
import os
import re
import shutil
from pathlib import Path

import pytest

from harness import (STACKFUSE, assert_share, folded, needs_root, recording, run, stackfuse,
                     started, summary, wait_until)
from programs import (CHAIN, FLAGS, HOST, OWN_PIDS, TASKS, assert_whole, await_ready, build,
                      build_plugin, order, record)

pytestmark = needs_root


@pytest.mark.parametrize("flags", [
    ["-fuse-ld=bfd"], ["-fuse-ld=gold"], ["-fuse-ld=lld"], ["-fuse-ld=mold"], ["-no-pie"],
    ["-fuse-ld=bfd", "-Wl,-z,noseparate-code"], ["-fuse-ld=lld", "-Wl,-z,max-page-size=0x200000"],
    ["-DFAR_LEAF", "-no-pie", "-Wl,--section-start=far_text=0x7654320"],
], ids=" ".join)
def test_every_linker_layout_gives_the_same_stack(flags):
    stacks = record(build("./chain", "chain.c", *flags), 120)
    assert_whole(stacks, "_start", "__libc_start_main", "main", "outer", "leaf")


def test_replaced_program_keeps_its_old_names():
    with started(build("./chain", "chain.c", "-DLEAF=old_leaf"), "wait") as target:
        await_ready(target)
        os.rename(build("other", "chain.c", "-DLEAF=new_leaf"), "chain")
        with recording("-p", target.pid):
            order(target)
    assert_whole(folded(), "main", "outer", "old_leaf")


@pytest.mark.parametrize("replaced", [False, True])
def test_deleted_library_keeps_its_old_names(replaced):
    with started(HOST, build_plugin("./a.so", "old_leaf"), "wait", 200, "wait") as target:
        await_ready(target)
        os.unlink("a.so")
        if replaced:
            build_plugin("a.so", "new_leaf")
        with recording("-p", target.pid):
            order(target)
    assert_whole(folded(), "main", "plugin_run", "old_leaf")


def test_reloaded_library_keeps_both_names():
    result = stackfuse("record", "-F", 999, "--", HOST, build_plugin("./a.so", "leaf_a"), 300,
                       "unload", build_plugin("./b.so", "leaf_b"), 300)
    addresses = re.findall(r"loaded at (\S+)", result.stderr)
    assert len(addresses) == 2 and len(set(addresses)) == 1
    stacks = folded()
    for leaf in "leaf_a", "leaf_b":
        assert_share(stacks.weight("plugin_run", leaf), stacks.weight("plugin_run"), 0.5)


def test_each_side_of_exec_has_its_own_names():
    first, second = (build(f"./{name}", "chain.c", "-no-pie", f"-DLEAF=leaf_{name}")
                     for name in "ab")
    stacks = record(first, 150, second, 150)
    assert_whole(stacks, "a", "main", "leaf_a")
    assert_whole(stacks, "b", "main", "leaf_b")


def test_programs_that_exit_and_are_deleted_are_named():
    stacks = record("sh", "-c", f"for i in $(seq 60); do cp {CHAIN} p$i; ./p$i 20; rm p$i; done")
    ours = sum(weight for stack, weight in stacks.items() if re.fullmatch(r"p\d+", stack[0]))
    assert stacks.weight("main", "outer", "leaf") >= 0.8 * ours > 500


def test_program_rewritten_in_place_gets_no_name_from_its_successor():
    for name in "ab":
        build(name, "chain.c", f"-DLEAF=leaf_{name}")
    stacks = record("sh", "-c", "cp a p; ./p 150; sleep 0.2; cp b p; ./p 450")
    assert stacks.weight("leaf_a") <= 190 and 380 <= stacks.weight("leaf_b") <= 540


def test_touched_program_keeps_its_names():
    with started(shutil.copy(CHAIN, "./early"), "wait") as target:
        await_ready(target)
        with recording("-p", target.pid):
            os.utime("early")
            order(target)
    assert_whole(folded(), "early", "main", "leaf")


def test_program_touched_before_its_first_sample_keeps_its_names():
    """With -a, a file is opened only when a sample needs it."""
    shutil.copy(CHAIN, "late")
    run(*OWN_PIDS, "sh", "-c", 'mkfifo go; ./late wait <>go & sleep 0.5; '
        '"$0" record -a -F 499 -- sh -c "sleep 0.3; touch late; sleep 0.1; echo >go; sleep 1.5"',
        STACKFUSE)
    assert_whole(folded(), "late", "main", "leaf", least=10)


def test_library_truncated_while_mapped_harms_nothing():
    with started(HOST, build_plugin("./a.so", "leaf_a"), "wait", 100000) as target:
        await_ready(target)
        with recording("-p", target.pid, "-F", 999) as recorder:
            target.stdin.close()
            wait_until(lambda: folded().weight("leaf_a"))
            os.truncate("a.so", 0)
            recorder.wait(30)
    assert summary()["complete"]


def test_stripped_function_does_not_borrow_a_neighbours_name():
    run("strip", build_plugin("./a.so", "hidden_leaf"))
    stacks = record(HOST, "./a.so", 150).through("plugin_run")
    callees = {stack[stack.index("plugin_run") + 1] for stack in stacks}
    start = re.search(r"(\w+) t hidden_leaf", run("nm", build_plugin("b.so", "hidden_leaf")).stdout)
    assert callees == {f"a.so+{int(start[1], 16):#x}"}
    assert summary()["losses"]["name_no_symbol"] >= stacks.weight() > 50


def test_cpp_names_are_demangled_without_parameters():
    Path("a.cpp").write_text("""
        namespace shop { template <class T> struct Till { __attribute__((noinline))
        void count(T n) { while (n--) asm volatile(""); } }; }
        int main() { shop::Till<long>().count(500000000); }""")
    run("g++", *FLAGS, "-fno-ipa-sra", "-fno-ipa-cp", "a.cpp")
    assert_whole(record("./a.out"), "main", "shop::Till<long>::count", least=20)


def test_one_path_in_two_mount_namespaces_is_two_programs():
    script = """mount -t tmpfs none lower && mount -t tmpfs none upper &&
        mkdir upper/files upper/work && cp $0 lower/app &&
        mount -t overlay none -o lowerdir=lower,upperdir=upper/files,workdir=upper/work root &&
        exec chroot root /app 200"""
    for folder in "lower", "upper", "root":
        os.mkdir(folder)
    for name in "ab":
        build(name, "chain.c", "-static", f"-DLEAF=leaf_{name}")
    stacks = record("sh", "-c", 'for p in a b; do unshare -m sh -c "$0" $p & done; wait', script)
    assert_whole(stacks, "app", "main", "leaf_a")
    assert_whole(stacks, "app", "main", "leaf_b")


def test_library_loaded_after_the_main_thread_exits_is_named():
    plugin = build_plugin("./a.so", "leaf_a")
    assert_whole(record(HOST, "detach", plugin, 150), "follow", "plugin_run", "leaf_a")


def test_process_whose_main_thread_has_exited_can_be_attached_to():
    with started(HOST, build_plugin("./a.so", "leaf_a"), "detach", "wait", 200, "wait") as target:
        await_ready(target)
        wait_until(lambda: "zombie" in Path(f"/proc/{target.pid}/status").read_text())
        with recording("-p", target.pid):
            order(target)
    assert_whole(folded(), "follow", "plugin_run", "leaf_a")


def test_hostile_process_name_stays_one_frame_and_starts_at_the_rename():
    stacks = record(TASKS, "rename", 100)
    assert_whole(stacks, "tasks", "in_parent")
    assert_whole(stacks, "a:b??<&>12345é", "brief")


def test_recording_keeps_its_names_when_the_program_is_gone():
    record(shutil.copy(CHAIN, "./gone"), 120)
    os.unlink("gone")
    assert "leaf" in run(STACKFUSE, "report").stdout


def test_program_with_very_many_functions_is_named():
    Path("many.s").write_text("".join(f".type f{n},@function\nf{n}: ret\n.size f{n},1\n"
                                      for n in range(200000)) + '.section .note.GNU-stack,""\n')
    assert_whole(record(build("./chain", "chain.c", "many.s"), 120), "main", "outer", "leaf")


@pytest.mark.parametrize("flags", [
    "-fuse-ld=bfd", "-fcf-protection -Wl,-z,ibtplt", "-fuse-ld=lld", "-fuse-ld=mold", "-static",
])
def test_stub_is_named_for_the_function_it_leads_to(flags):
    stacks = record(build("./stub", "stub.c", "-Wl,-z,norelro", *flags.split()))
    assert stacks.weight("strlen@plt") >= 50, stacks
