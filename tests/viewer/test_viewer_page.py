"""The page as a whole: its header, names and colours, and what it does with odd profiles."""
import itertools
import math
import re
from pathlib import Path

import pytest

from harness import WORKLOADS, needs_root, stackfuse, summary, wait_until
from recordings import KINDS, TRUNCATED, Recording, alter
from viewing import PART, read_parts, record_service

HOSTILE = ["</script><script>window.attacked=1</script>", "<!--<script>", "__proto__",
           '"><img src=x onerror="window.attacked=1">', "&amp;&lt;\\u0041\\", "constructor",
           "${window.attacked=1}", "a&b=c#d%", "\U0001f525" * 300, "a" + "\u0301" * 5000,
           "std::" + "x<(" * 20000]

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISIONS = {
    "normal": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]]}
TO_XYZ = [[0.4339, 0.3762, 0.1899], [0.2126, 0.7152, 0.0722], [0.0177, 0.1095, 0.8728]]


def xyz(colour, vision="normal"):
    """Relative to white."""
    levels = [level / 255 for level in bytes.fromhex(colour[1:])]
    levels = [level / 12.92 if level < 0.04045 else ((level + 0.055) / 1.055) ** 2.4
              for level in levels]
    for matrix in VISIONS[vision], TO_XYZ:
        levels = [min(max(sum(a * b for a, b in zip(row, levels)), 0), 1) for row in matrix]
    return levels


def lab(colour, vision):
    x, y, z = (max(level, 0.009) ** (1 / 3) for level in xyz(colour, vision))
    return 116 * y - 16, 500 * (x - y), 200 * (y - z)


def contrast(box):
    low, high = sorted(xyz(colour)[1] + 0.05 for colour in (box.fill, box.ink))
    return high / low


@needs_root
def test_record_writes_the_viewer_by_default(viewer):
    stackfuse("record", WORKLOADS / "chain", 200)
    viewer.open(path="stackfuse.html")
    assert viewer.text("#shown") == f"{summary()['samples']} samples"
    assert "leaf" in [name for row in viewer.rows() for name, _ in row]


def test_the_command_duration_losses_and_estimates_stay_in_sight(viewer):
    with Recording() as recording:
        recording.sample(*(f"level{depth}" for depth in range(200)), count=3)
        recording.sample(TRUNCATED, "cut")
        recording.operation("gemm", 1000, recording.launch("step", p=0.5))
        recording.operation("gemm", 3000, recording.launch(p=0.5))
        recording.add("losses", "ring_full", "samples", "samples were dropped", 1234)
    alter("UPDATE recording SET complete = 0")
    viewer.page.resize(700, 600)
    viewer.report(fragment="#view=leaf").evaluate("graph.scrollTop = 1000")
    assert viewer.texts(".fact") == [
        "10.0 s duration", "4 samples at 100 Hz", "75.0% whole stacks", "4.00 us GPU time",
        "75.0% of it estimated", "1 cause of loss", "unfinished recording"]
    assert viewer.text("#command") == "stackfuse record -- ./app --key=SECRET"
    assert viewer.text("#caveats").startswith("1,234 samples were dropped.")
    assert viewer.evaluate("""[...document.querySelectorAll('.fact, #command, #caveats')].every(
        each => (box => box.top >= 0 && box.right <= innerWidth)(each.getBoundingClientRect()))""")
    viewer.page.click("caveats")
    assert "estimated for 75.0% of GPU time" in viewer.text("#about")


def test_hostile_names_stay_text(viewer):
    with Recording() as recording:
        for pid, name in enumerate(HOSTILE, 100):
            recording.sample(name, comm=name, pid=pid, rank=name)
            recording.operation(name, 1000, comm=name, pid=pid, device=name)
            recording.add("notes", None, name)
            recording.add("labels", name, name)
    viewer.report("--title", HOSTILE[0])
    assert viewer.text("#title") == HOSTILE[0]
    shown = []
    for box in viewer.drawn()[-len(HOSTILE):]:
        viewer.click(box)
        viewer.keys("3")
        shown.append(viewer.text("#subject .name"))
        assert viewer.text("#message") == "" and len(viewer.rows("callers")) == 2
        viewer.keys("1")
    assert sorted(shown) == sorted(HOSTILE)
    viewer.keys("m", "p", "h")
    viewer.page.click("facts")
    assert HOSTILE[3] in viewer.text("#about")
    assert viewer.evaluate("[typeof attacked, document.querySelectorAll('img, script:not(.part)')"
                           ".length]") == ["undefined", 1]


@pytest.mark.parametrize("frame, share, drawn", [
    ("torch::autograd::Engine::evaluate_function", 18, "Engine::evaluate_function"),
    ("std::vector<std::pair<int, long>, std::allocator<std::pair<int, long> > >::push_back", 22,
     "std::vector<…>::push_back"),
    (("device", "void at::native::(anonymous namespace)::elementwise_kernel<4, at::native::Add<"
      "float>, std::array<char*, 3ul> >(int, at::native::Add<float>, std::array<char*, 3ul>)"), 40,
     "elementwise_kernel<4, Add<…>, array<…>>"),
    ("c10::detail::Registry<c10::Key<long, long>, c10::Value<long, long> >::operator<<", 22,
     "Registry<…>::operator<<"),
    ("at::native::cpu_kernel(at::TensorIteratorBase&, long)::{lambda(char**, long)#1}::operator()",
     13, "cpu_kernel::λ"),
    (("jit", "Lio/netty/channel/nio/NioEventLoop;.run"), 22, "NioEventLoop;.run"),
    (("jit", "java.util.concurrent.locks.Lock.park(long)"), 12, "Lock.park"),
    ("github.com/example/project/store.(*Table).Get", 22, "store.(*Table).Get"),
    (("python", "train_one_epoch", "/src/a_long_file_name.py", 1), 15, "train_one_epoch")])
def test_long_names_are_shortened_with_the_whole_one_at_hand(viewer, frame, share, drawn):
    with Recording() as recording:
        recording.sample(frame, count=share)
        recording.sample("~", count=100 - share)
    row = viewer.report().rows()[2]
    assert re.fullmatch(r"(\w+::)*" + re.escape(drawn), row[0][0])
    viewer.point(viewer.box(row[0][0]))
    assert viewer.text("#tip .name").startswith(frame if isinstance(frame, str) else frame[1])


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_kinds_are_told_apart_with_any_colour_vision_and_names_are_legible(viewer, scheme):
    with Recording() as recording:
        for shade in range(8):
            recording.sample(*((kind, f"{kind} {shade}") for kind in KINDS))
    viewer.page.call("Emulation.setEmulatedMedia",
                     features=[{"name": "prefers-color-scheme", "value": scheme}])
    boxes = viewer.report().drawn()[2:]
    page = viewer.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (page == "rgb(255, 255, 255)") == (scheme == "light")
    assert len(boxes) == 8 * len(KINDS) and min(map(contrast, boxes)) >= 4.5
    nearest = min((math.dist(lab(a.fill, vision), lab(b.fill, vision)), vision, a.text, b.text)
                  for vision in VISIONS for a, b in itertools.combinations(boxes, 2)
                  if a.text.split()[0] != b.text.split()[0])
    assert nearest[0] >= 8, nearest


def test_a_function_keeps_its_colour_from_profile_to_profile(viewer):
    record_service()
    colours = [viewer.report().box(name).fill for name in ("lex", "zip")]
    with Recording("other.db") as recording:
        recording.sample("zip", "first", "lex")
    viewer.report("other.db")
    assert [viewer.box(name).fill for name in ("lex", "zip")] == colours and len(set(colours)) == 2


def test_an_empty_profile_says_why(viewer):
    with Recording():
        pass
    assert "No samples: the target was idle" in viewer.report().text("#caveats")
    viewer.keys("2", "3", "ArrowDown", "j", "m", "]", "+", "n")
    assert "empty" in viewer.text("#message")


def test_what_was_filtered_or_redacted_is_not_in_the_page():
    record_service()
    stackfuse("report", "-o", "view.html")
    secrets = [b"SECRET", b"alpha", b"render", b"gzip"]
    assert all(secret in b"".join(read_parts()) for secret in secrets)
    stackfuse("report", "-o", "view.html", "--redact", "--focus", "parse")
    assert not any(secret in b"".join(read_parts()) for secret in [*secrets, b"USERNAME"])


def test_the_page_may_fetch_nothing(service):
    assert service.evaluate("performance.getEntriesByType('resource').length") == 0
    assert service.evaluate("fetch('data:,').then(() => 'fetched', () => 'refused')") == "refused"


@pytest.mark.parametrize("kept", [0.5, 1])
def test_a_page_that_was_cut_short_says_so(viewer, kept):
    record_service()
    stackfuse("report", "-o", "view.html")
    text = Path("view.html").read_text()
    start, end = PART.search(text).span()
    Path("view.html").write_text(text[:start + int(kept * (end - start))] + "</script>")
    viewer.page.open("view.html")
    wait_until(lambda: "damaged or cut short" in viewer.text("#message"))
