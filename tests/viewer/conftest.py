import pytest

from browser import chromium
from viewing import WATCH_DRAWING, Viewer, record_service


@pytest.fixture(scope="session")
def tab(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("chromium")) as page:
        page.call("Page.addScriptToEvaluateOnNewDocument", source=WATCH_DRAWING)
        yield page


@pytest.fixture
def viewer(tab):
    tab.resize(1400, 900)
    tab.call("Emulation.setEmulatedMedia",
             features=[{"name": "prefers-color-scheme", "value": "light"}])
    tab.problems.clear()
    yield Viewer(tab)
    assert not tab.problems


@pytest.fixture
def service(viewer):
    record_service()
    return viewer.report()
