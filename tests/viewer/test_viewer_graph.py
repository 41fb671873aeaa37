"""The graph, its views, the search and the table."""
import random

from harness import folded, wait_until
from recordings import Recording

WHOLE = [[("all", 100)], [("app", 80), ("gzip", 20)], [("main", 60), ("pool", 20), ("main", 20)],
         [("parse", 40), ("render", 20), ("Read", 20), ("zip", 20)], [("lex", 30), ("lex", 20)]]


def test_frames_are_as_wide_as_their_weight_in_each_metric(service):
    assert service.rows() == WHOLE
    service.point(service.box("parse"))
    assert service.text("#tip") == ("parsetotal 40.0% (400 samples, 4.00 s)"
                                    "self 10.0% (100 samples, 1.00 s)native · app")
    service.push("GPU")
    assert service.rows() == [[("all", 100)], [("app", 100)], [("epoch", 100)],
                              [("step (train.py)", 100)], [("launch", 100)],
                              [("gemm", 75), ("nccl", 25)]]
    assert service.text("#shown") == "4.00 s"


def test_a_click_zooms_and_back_undoes_it(service):
    service.click(service.box("parse"))
    zoomed = [[("all", 100)], [("app", 100)], [("main", 100)], [("parse", 100)], [("lex", 75)]]
    assert service.rows() == zoomed
    service.evaluate("history.back()")
    wait_until(lambda: service.rows() == WHOLE)


def test_the_wheel_zooms_about_the_pointer_and_a_drag_pans(service):
    gzip = service.box("gzip")
    for _ in range(5):
        service.page.wheel(gzip.x + gzip.width - 1, gzip.y + 5, -100, control=True)
    wait_until(lambda: service.rows()[1] == [("gzip", 100)])
    service.page.drag((50, gzip.y + 5), (800, gzip.y + 5))
    assert [name for name, _ in service.rows()[1]] == ["app", "gzip"]


def test_a_search_counts_each_stack_once_and_narrows_the_table(service):
    plain = service.box("render").fill
    assert service.search("^(parse|lex)$") == "60.0% match"
    assert [line[-1] for line in service.table()] == ["lex", "parse"]
    assert service.box("render").fill == service.box("zip").fill != plain
    assert service.search("read") == "20.0% match"
    service.keys("Ctrl+i")
    assert service.text("#matched") == "No match"
    assert service.search("lex(") == "No match, as plain text"


def test_a_search_finds_and_reaches_a_frame_too_narrow_to_draw(viewer):
    with Recording() as recording:
        recording.sample("main", "hay", count=20000)
        recording.sample("main", "corner", "needle")
    assert viewer.report().search("needle") == "<0.1% match"
    viewer.keys("Enter")
    assert viewer.rows()[-2:] == [[("corner", 100)], [("needle", 100)]]


def test_leaf_first_merges_stacks_from_their_ends(service):
    service.push("Leaf first")
    rows = service.rows()
    assert rows[1] == [("lex", 50), ("Read", 20), ("zip", 20), ("parse", 10)]
    assert rows[2] == [("parse", 30), ("render", 20), ("pool", 20), ("main", 20), ("main", 10)]
    assert service.report("--reverse").rows() == rows


def test_callers_and_callees_count_recursion_once(viewer):
    with Recording() as recording:
        recording.sample("main", "a", "walk", "walk", "leaf", count=50)
        recording.sample("main", "b", "walk", "leaf", count=20)
        recording.sample("main", "b", "walk", count=30)
        recording.sample("main", "other", count=100)
    viewer.report().push("walk", ".function")
    assert viewer.rows("callers") == [[("app", 50), ("app", 50)], [("main", 50), ("main", 50)],
                                      [("a", 50), ("b", 50)], [("walk", 100)]]
    assert viewer.rows() == [[("walk", 100)], [("walk", 50), ("leaf", 20)], [("leaf", 50)]]
    assert ["15.0%", "50.0%", "walk"] in viewer.table()


def test_the_table_sorts_by_each_column_both_ways(service):
    assert service.table()[0] == ["50.0%", "50.0%", "lex"]
    service.push("Total")
    assert service.table()[0] == ["–", "80.0%", "main"]
    service.push("Total")
    assert service.table()[-1][-1] == "main"
    service.push("7 functions")
    assert [line[-1] for line in service.table()] == "lex main parse pool Read render zip".split()


def test_the_table_agrees_with_the_folded_report_on_random_stacks(viewer):
    draw = random.Random(5)
    with Recording() as recording:
        for _ in range(2000):
            recording.sample(*draw.choices("abcdefghijkl", k=draw.randint(1, 9)),
                             at=draw.uniform(0, 10), tid=draw.randint(10, 14))
    viewer.report(fragment="#range=2500000000_7000000000&focus=d|b&ignore=c&sort=name")
    stacks = folded("--from", "2.5s", "--to", "7s", "--focus", "d|b", "--ignore", "c")
    expected = [str(weight or "") for name in "abdefghijkl" for weight in (
        sum(weight for stack, weight in stacks.items() if stack[-1] == name), stacks.weight(name))]
    assert viewer.texts("#lines .faint") == expected


def test_hiding_a_kind_merges_what_it_kept_apart(viewer):
    with Recording() as recording:
        recording.sample(("python", "run"), "call_a", ("python", "work"), "add", count=30)
        recording.sample(("python", "run"), "call_b", ("python", "work"), count=50)
        recording.sample(("python", "run"), "sleep", count=20)
    viewer.report().push("native")
    assert viewer.rows()[2:] == [[("run", 100)], [("work", 80)]]
    assert viewer.table() == [["80.0%", "80.0%", "work"], ["20.0%", "100.0%", "run"]]


def test_the_menu_keeps_drops_and_copies_a_function(service):
    service.click(service.box("lex"), button="right")
    service.push("Drop its stacks", "#menu button")
    assert service.text("#shown") == "500 samples, 50.0% of all"
    service.click(service.box("main"), button="right")
    service.push("Keep only its stacks", "#menu button")
    assert service.texts(".chip span") == ["with main", "without lex"]
    assert service.rows()[1] == [("app", 33), ("gzip", 67)]
    service.push("Copy name")
    service.keys("/")
    service.page.call("Input.dispatchKeyEvent", type="keyDown", commands=["paste"])
    assert service.evaluate("document.getElementById('search').value") == "main"


def test_keys_walk_zoom_and_switch(service):
    service.keys("ArrowDown", "ArrowDown", "ArrowDown", "ArrowDown", "ArrowRight")
    assert service.text("#subject .name") == "render"
    service.keys("Enter")
    assert service.rows()[3:] == [[("render", 100)], [("lex", 100)]]
    service.keys("ArrowDown", "3")
    assert service.rows("callers")[-2:] == [[("parse", 60), ("render", 40)], [("lex", 100)]]
    service.keys("j")
    assert service.rows()[0] == [("Read", 100)]
    service.keys("Escape", "i")
    assert service.rows() == WHOLE[::-1]
    service.keys("i", "p")
    assert service.rows()[1] == [("app", 100)]
    service.keys("Escape", "m", "t")
    assert service.text("#shown") == "4.00 s" and not service.texts("#table")
    service.keys("?")
    assert "Next metric" in service.text("#help")
    service.keys("Escape")
    assert not service.texts("#help")


def test_the_address_restores_the_view(service):
    service.select(0, 0.7)
    service.choose("process", "app (10)")
    service.push("Leaf first")
    service.click(service.box("lex"))
    service.push("Total")
    service.keys("l")
    service.search("par&se#|ren")

    def seen():
        return (service.rows(), [box.fill for box in service.drawn()], service.table(),
                service.texts(".chip, #matched, #shown"))
    before = seen()
    wait_until(lambda: "search" in service.evaluate("location.hash"))
    service.open(service.evaluate("location.hash"))
    assert seen() == before and before[0][2] == [("parse", 60), ("render", 40)]


def test_a_nonsensical_address_shows_the_whole_profile(service):
    service.open("#metric=x&view=__proto__&zoom=a.b&range=5_1&part=NaN_2&window=-1_x&sort=%&hide=q")
    assert service.rows() == WHOLE


def test_the_graph_opens_where_a_long_trunk_forks(viewer):
    with Recording() as recording:
        for leaf in "left", "right":
            recording.sample(*["trunk"] * 100, leaf, count=500)
        recording.sample("sliver")
    assert viewer.report().rows()[-1] == [("left", 50), ("right", 50)]


def test_the_deepest_stack_can_be_scrolled_to(viewer):
    with Recording() as recording:
        recording.sample(*["again"] * 19999, "bottom")
    assert viewer.report().rows()[0] == [("all", 100)]
    viewer.search("bottom")
    viewer.keys("Enter")
    assert viewer.rows()[-1] == [("bottom", 100)]
    viewer.push("Leaf first")
    assert viewer.rows()[:3] == [[("all", 100)], [("bottom", 100)], [("again", 100)]]


def test_a_root_at_the_bottom_stays_in_sight_when_the_window_shrinks(viewer):
    with Recording() as recording:
        recording.sample(*["again"] * 100)
    assert viewer.report(fragment="#flame").rows()[-1] == [("all", 100)]
    viewer.page.resize(1400, 500)
    wait_until(lambda: len(viewer.rows()) < 20)
    assert viewer.rows()[-1] == [("all", 100)]
