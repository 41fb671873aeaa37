"""Waits in the graph and on the tracks."""
import pytest

from waited import record_pool


@pytest.fixture
def pool(viewer):
    record_pool()
    viewer.report("--metric", "wait")
    viewer.evaluate("document.getElementById('tracks').style.height = '400px'")
    return viewer


def wait_tracks(viewer):
    """The titles of the tracks of waits, by their names."""
    boxes = [box for box in viewer.drawn("tracks") if box.text and box.x < 250][1::2]
    first = [box.text for box in boxes].index("wait: app (10)")
    return {box.text: box for box in boxes[first:]}


def colour_at(viewer, title, fraction):
    """Of what was drawn last at the foot of a track."""
    x = viewer.at_time(fraction)[0]
    left = viewer.at_time(0)[0]
    fills = [box.fill for box in viewer.drawn("tracks") if left <= box.x <= x < box.x + box.width
             and box.height and box.y + box.height == title.y + 10]
    return fills[-1] if fills else None


def test_both_metrics_are_drawn_and_a_span_takes_its_part_of_each_wait(pool):
    assert pool.text("#shown") == "23.0 s"
    assert pool.rows()[2] == [("load", 26), ("main", 30), ("rest", 43)]
    pool.open("#metric=wall")
    assert pool.text("#shown") == "30.0 s"
    assert pool.rows()[2] == [("load", 33), ("main", 33), ("rest", 33)]
    pool.open("#metric=wait&range=5000000000_7000000000")
    assert pool.text("#shown").startswith("6.00 s")


def test_a_threads_track_has_the_colours_of_its_states(pool):
    colours = {state: next(box.fill for box in pool.drawn() if box.text.startswith(f"[{state[:2]}"))
               for state in ("blocked", "runnable", "throttled", "uninterruptible")}
    assert len(set(colours.values())) == 4
    tracks = wait_tracks(pool)
    assert [colour_at(pool, tracks["app (10)"], at) for at in (0.2, 0.45, 0.6, 0.85)] == [
        colours["blocked"], colours["runnable"], colours["throttled"], None]
    assert [colour_at(pool, tracks["loader (11)"], at) for at in (0.2, 0.6)] == [
        None, colours["uninterruptible"]]
    pool.page.mouse_at(pool.at_time(0.6)[0], tracks["app (10)"].y, "mouseMoved")
    assert pool.text("#tip .name") == "2.00 s: [throttled] in step"


def test_active_threads_leaves_the_idle_out_of_the_graph_and_the_tracks(pool):
    assert list(wait_tracks(pool))[-1] == "spare (12)"
    pool.push("Active threads")
    assert pool.rows()[2] == [("load", 46), ("main", 54)]
    assert "spare (12)" not in wait_tracks(pool)
    pool.keys("Escape")
    assert pool.text("#shown") == "23.0 s"


def test_a_profile_without_waits_has_no_such_button(service):
    assert not service.texts("#active")
