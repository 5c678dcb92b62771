"""Redraw the pictures in this folder: `python docs/images/regenerate.py [REPORT.html]`.

The tour's pictures come from running its own code. With a report, its top becomes report.png,
which needs Playwright and Chromium.
"""

import contextlib
import re
import shutil
import sys
import tempfile
from pathlib import Path

import matplotlib
from PIL import Image

HERE = Path(__file__).resolve().parent
PAGE_WIDTH = 1000


def draw_tour() -> None:
    matplotlib.use("agg")
    tour = (HERE.parent / "tour.md").read_text(encoding="utf-8")
    exec("".join(re.findall(r"^```python\n(.*?)^```", tour, re.DOTALL | re.MULTILINE)), {})


def photograph(report: Path) -> None:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": PAGE_WIDTH, "height": 800})
        page.goto(report.as_uri())
        height = page.evaluate("document.querySelector('.control .listing').offsetTop")
        top = {"x": 0, "y": 0, "width": PAGE_WIDTH, "height": height - 8}
        page.screenshot(path="report.png", clip=top, full_page=True)
        browser.close()


def main() -> None:
    reports = [Path(name).resolve() for name in sys.argv[1:2]]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        draw_tour()
        for report in reports:
            photograph(report)
        for path in Path().glob("*.png"):  # A palette makes the file a third of the size.
            Image.open(path).convert("RGB").quantize(256).save(HERE / path.name, optimize=True)


if __name__ == "__main__":
    main()
