"""Every test runs in an empty folder of its own. In CI, a test that skips has failed."""
import os

import pytest


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("SUDO_UID", "SUDO_GID", "SUDO_USER", "DEBUGINFOD_URLS"):
        monkeypatch.delenv(name, raising=False)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI") and "public test files" not in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"CI allows no skipped test: {report.longrepr}"
