"""tools/check-layers finds each way in which a layer can depend on a later one."""
from pathlib import Path

import pytest

from harness import ROOT, run

SOUND = {
    "CMakeLists.txt": "foreach(folder bpf user/low\n\tuser/high user/shim)",
    "bpf/CMakeLists.txt": "", "bpf/batch.h": "", "bpf/wire.h": "",
    "user/low/CMakeLists.txt": "stackfuse_layer(low m)",
    "user/low/low.h": '#include <stdio.h>\n#include "bpf/wire.h"',
    "user/high/CMakeLists.txt": "stackfuse_layer(high low)",
    "user/high/high.h": '#include "low/low.h"',
    "user/shim/CMakeLists.txt": "", "user/shim/cuda/a.c": '#include "bpf/batch.h"',
}


def check(files, status):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    return run(ROOT / "tools/check-layers", ".", status=status).stderr


def test_sound_tree_passes():
    assert not check(SOUND, 0)


@pytest.mark.parametrize("name,text,words", [
    ("user/low/a.c", '\n#include "high/high.h"', "user/low/a.c:2: user/low uses user/high/high.h"),
    ("user/low/a.h", '# include <high/high.h>', "user/high comes after it"),
    ("user/low/a.c", '#include "../high/high.h"', "user/high comes after it"),
    ("bpf/a.h", '#include "user/low/low.h"', "user/low comes after it"),
    ("user/low/CMakeLists.txt", "stackfuse_layer(low m\n\thigh)", "user/high comes after it"),
    ("user/shim/cuda/b.c", '#include "low/low.h"', "the shim uses user/low/low.h"),
    ("user/shim/b.c", '#include "bpf/wire.h"', "the shim uses bpf/wire.h"),
    ("user/new/a.c", "", "user/new: it has no place"),
])
def test_fault_is_named(name, text, words):
    [line] = check({**SOUND, name: text}, 1).splitlines()
    assert words in line
