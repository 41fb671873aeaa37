"""Uses the viewer as a reader does. It learns what a canvas shows by watching what is drawn."""
import base64
import json
import re
import zlib
from pathlib import Path
from typing import NamedTuple

from harness import stackfuse, wait_until
from recordings import Recording

WATCH_DRAWING = """
const prototype = CanvasRenderingContext2D.prototype;
const watch = (name, note) => {
  const draw = prototype[name];
  prototype[name] = function (...values) {
    note(this.canvas, this.fillStyle, ...values);
    return draw.apply(this, values);
  };
};
watch("clearRect", (canvas) => { canvas.drawn = []; });
watch("fillRect", (canvas, fill, ...box) => canvas.drawn.push(["", ...box, fill, ""]));
watch("fillText", (canvas, ink, text, x, y) => {
  const box = canvas.drawn.at(-1);
  if (canvas.closest("#tracks"))
    canvas.drawn.push([text, x, y, 0, 0, "", ink]);
  else
    Object.assign(box, { 0: text, 6: ink });
});
"""
PART = re.compile(r'(?<=<script class="part" type="text/plain">)[^<]*')


class Box(NamedTuple):
    text: str
    x: float
    y: float
    width: float
    height: float
    fill: str
    ink: str

    @property
    def middle(self):
        return self.x + self.width / 2, self.y + self.height / 2


class Viewer:
    def __init__(self, page):
        self.page = page

    def open(self, fragment="", path="view.html"):
        self.page.open(path, fragment)
        wait_until(lambda: self.page.problems
                   or self.page.evaluate("performance.getEntriesByName('drawn').length"))
        assert not self.page.problems
        return self

    def report(self, *arguments, fragment="", **options):
        stackfuse("report", "-o", "view.html", *arguments, **options)
        return self.open(fragment)

    def evaluate(self, expression):
        self.page.settle()
        return self.page.evaluate(expression)

    def drawn(self, panel="graph"):
        """Everything on a canvas, placed in the window."""
        boxes, x, y = self.evaluate(f"""(canvas => (box => [canvas.drawn, box.x, box.y])
            (canvas.getBoundingClientRect()))(document.querySelector('#{panel} canvas'))""")
        return [Box(text, left + x, top + y, *rest) for text, left, top, *rest in boxes]

    def box(self, text, panel="graph"):
        return next(box for box in self.drawn(panel) if box.text == text)

    def rows(self, panel="graph"):
        """From the top, each row's named frames with their percentages of the graph's width."""
        boxes = [box for box in self.drawn(panel) if box.text]
        whole = max((box.width for box in boxes), default=0) + 1
        return [[(box.text, round(100 * (box.width + 1) / whole)) for box in boxes if box.y == y]
                for y in sorted({box.y for box in boxes})]

    def texts(self, selector):
        """Of the visible elements that match."""
        return self.evaluate(f"""[...document.querySelectorAll({json.dumps(selector)})]
            .filter(each => each.checkVisibility()).map(each => each.textContent)""")

    def text(self, selector):
        return "".join(self.texts(selector))

    def table(self):
        return self.evaluate("""[...document.querySelectorAll('#lines .line')].map(line =>
            [...line.children].map(cell => (cell.querySelector('.faint + span') ?? cell)
            .textContent))""")

    def point(self, box):
        self.page.mouse_at(*box.middle, "mouseMoved")

    def click(self, box, **options):
        self.page.mouse_at(*box.middle, "mouseMoved", "mousePressed", "mouseReleased", **options)

    def push(self, text, selector="button"):
        """Clicks the first visible element that reads so."""
        self.page.settle()
        self.page.click(f"""[...document.querySelectorAll({json.dumps(selector)})].find(
            each => each.checkVisibility() && each.textContent === {json.dumps(text)})""")

    def keys(self, *keys):
        for key in keys:
            self.page.settle()
            self.page.press(key.removeprefix("Ctrl+"), control=key.startswith("Ctrl+"))

    def search(self, text):
        self.keys("Ctrl+f")
        self.page.type(text)
        return self.text("#matched")

    def choose(self, menu, value):
        self.evaluate(f"""(menu => {{ menu.value = {json.dumps(value)};
            menu.dispatchEvent(new Event('change')); }})(document.getElementById('{menu}'))""")

    def options(self, menu):
        return self.evaluate(f"[...document.getElementById('{menu}').options].map(o => o.text)")

    def at_time(self, fraction):
        """The place in the first track, at a fraction of the time shown."""
        left, right, top = self.evaluate("""(canvas => (box =>
            [box.x + canvas.drawn[0][3], box.right, box.y])(canvas.getBoundingClientRect()))
            (document.querySelector('#tracks canvas'))""")
        return left + fraction * (right - left), top + 30

    def select(self, start, end):
        self.page.drag(self.at_time(start), self.at_time(end))


def read_parts(path="view.html"):
    parts = PART.findall(Path(path).read_text())
    return [zlib.decompress(base64.b64decode(part)) for part in parts]


def record_service():
    """1,000 samples in 10 s, of three processes; and 4 s of work on two streams."""
    with Recording() as recording:
        recording.sample("main", "parse", "lex", count=300, at=1)
        recording.sample("main", "parse", count=100, at=3)
        recording.sample("main", "render", "lex", count=200, at=6)
        recording.sample("pool", ("kernel", "Read"), count=200, at=6, tid=11, name="io")
        recording.sample("main", "zip", count=120, at=8, comm="gzip", pid=20)
        recording.sample("main", "zip", count=80, at=9, comm="gzip", pid=21)
        step = recording.launch(("python", "step", "/src/train.py", 3), "launch", ranges=["epoch"])
        recording.operation("gemm", 3 * 10**9, step, at=1, stream=7)
        recording.operation("nccl", 10**9, step, at=7, stream=9)
