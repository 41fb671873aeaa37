"""Recordings of every released format version still open whole. Never regenerate their files."""
import gzip
from pathlib import Path

from harness import ROOT, folded, stackfuse, summary


def test_version_1_opens_whole():
    Path("old.db").write_bytes(
        gzip.decompress((ROOT / "tests/system/released/v1.db.gz").read_bytes()))
    stackfuse("report", "old.db", "-o", "copy.db", "-o", "a.html", "-o", "a.pprof", "-o", "a.json")
    for name in "old.db", "copy.db":
        figures = summary(name)
        assert (figures["samples"], figures["processes"], figures["damaged"]) == (44, 3, False)
        assert figures["labels"] == {"job": "example"}
        assert figures["losses"] == {"name_no_symbol": 248}
        assert folded(name).weight("work (w.py)_[p]", "work.<locals>.<genexpr> (w.py)_[p]") == 17
        device = folded(name, "--metric", "gpu")
        assert device.weight() == 140000
        assert device.weight("step_[n]", "request_[n]", "main", "in_step_request_[g]") == 20000
