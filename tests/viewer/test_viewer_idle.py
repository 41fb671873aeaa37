"""The verdict that opens the page, and the metric gpu-idle in it."""
from idling import Job, record_every_part, record_rank

HOSTILE = '"><img src=x onerror="window.attacked=1">'


def test_page_opens_with_the_verdict_and_a_cause_leads_to_its_stacks(viewer):
    record_every_part()
    viewer.report()
    assert "busy for 40.0% of 1.00 s (25.0% of that in comm" in viewer.text("#verdict-line")
    assert viewer.texts(".cause .name") == ["main > load", "main > replay > first", "main > log"]
    assert "30 samples" in viewer.texts(".cause")[0] and not viewer.texts("#ranks")
    viewer.push("main > load", ".cause .name")
    assert viewer.text("#shown").startswith("300 ms")
    assert [row[0][0] for row in viewer.rows()][-3:] == ["[host late]", "main", "load"]


def test_cause_in_a_layer_leads_to_that_kind_of_layer_alone(viewer):
    with Job() as job:
        job.prompt_work(0, 1)
        for number in range(100):
            layer = "Attention" if number < 60 else "Norm" if number < 75 else "Router"
            job.seen(5 + 10 * number, ("range", f"nn.Module: {layer}_{number % 5}"),
                     f"route{number % 5}" if layer == "Router" else "forward")
        job.prompt_work(1001, 1002)
    viewer.report()
    for text, ms in ("Attention > forward", 600), ("Router", 250), ("Norm > forward", 150):
        viewer.push(f"nn.Module: {text}", ".cause .name")
        assert viewer.text("#shown").startswith(f"{ms} ms")


def test_graph_has_every_part_and_follows_the_span(viewer):
    record_every_part()
    viewer.report("--metric", "gpu-idle")
    assert {("[host late]", 67), ("[in the launch call]", 17), ("[queued]", 10)} <= {
        box for row in viewer.rows() for box in row}
    viewer.open("#metric=gpu-idle&range=450000000_650000000")
    assert viewer.text("#shown").startswith("200 ms")


def test_table_of_ranks_has_the_straggler_first(viewer):
    with Job() as job:
        for rank in range(3):
            record_rank(job, rank, late=50 * (rank == 2))
    viewer.report()
    assert viewer.texts("#ranks td")[:5] == [
        "2", "200 ms 20.0%", "300 ms 30.0%", "500 ms 50.0%", "straggler"]
    assert "The others wait for rank 2" in viewer.text("#verdict-line")


def test_names_in_the_verdict_stay_text(viewer):
    record_every_part(HOSTILE)
    viewer.report()
    viewer.push(f"main > {HOSTILE}", ".cause .name")
    assert viewer.text("#shown").startswith("300 ms") and not viewer.evaluate("window.attacked")
