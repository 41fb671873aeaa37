"""docs/recording.md describes the file that is written, and its queries give the right answers."""
import contextlib
import re
import sqlite3

import pytest

from harness import ROOT, stackfuse
from recordings import TRUNCATED, Recording

PAGE = (ROOT / "docs/recording.md").read_text()
CPU_USE, KERNEL_ENTRIES, RANGES = re.findall(r"```sql\n(.*?)```", PAGE, re.S)[:3]
READ = ("kernel", "ksys_read")


@pytest.fixture
def query():
    with Recording("known.db", rate=100) as recording:
        recording.sample("main", "parse", count=20, at=0.5)
        recording.sample("main", "read", READ, ("kernel", "copy"), count=30, at=1.5)
        recording.sample(TRUNCATED, "read", READ, count=10, at=1.5)
        recording.sample("paint", "write", ("kernel", "ksys_write"), count=5, at=1.9, tid=11,
                         name="painter")
        first = recording.launch("main", ranges=["step", "forward"], at=1)
        recording.operation("gemm", 2_000_000, first, at=1.25)
        second = recording.launch(p=0.5, ranges=["step", "step"], at=2)
        recording.operation("gemm", 1_000_000, second, at=2.75)
        recording.operation("stray", 7, at=3)
    stackfuse("report", "known.db", "-o", "written.db")
    with contextlib.closing(sqlite3.connect("written.db")) as database:
        yield lambda sql: database.execute(sql).fetchall()


def test_cpu_use_by_second(query):
    assert query(CPU_USE) == [(0, 10, "app", 20), (1, 10, "app", 40), (1, 11, "painter", 5)]


def test_user_code_that_enters_the_kernel(query):
    assert query(KERNEL_ENTRIES) == [("read", 40), ("write", 5)]


def test_gpu_time_by_range(query):
    assert query(RANGES) == [("step", 2, 3, 500_000), ("forward", 1, 2, 250_000)]


def test_a_copy_has_the_estimated_stacks(query):
    assert query("SELECT duration_ns, f.name FROM gpu_operations "
                 "JOIN stack_frames f ON f.stack = estimated_stack") == [(1_000_000, "main")]


def test_every_table_view_and_column_is_listed(query):
    for [name] in query("SELECT name FROM sqlite_schema WHERE type IN ('table', 'view')"):
        columns = ", ".join(f"`{row[1]}`" for row in query(f"PRAGMA table_info({name})"))
        assert re.search(rf"^\| `{name}` \|.* {columns} \|", PAGE, re.M), f"{name}: {columns}"


def test_every_cause_of_loss_is_explained():
    causes = re.findall(r'LOST_\w+,\s+"(\w+)"', (ROOT / "user/profile/loss.c").read_text())
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert "ring_full" in causes
    assert [cause for cause in causes if f"`{cause}`" not in manual] == []
