"""The manual's examples run, in order, and print what it shows. Its links lead somewhere."""

import os
import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter
from typer.main import get_command

import foldwise as fw
from databases import the_manuals_database
from foldwise.cli import app
from servers import started
from support import shared

ROOT = Path(__file__).parents[1]
README, DOCS = ROOT / "README.md", ROOT / "docs"
PAGES = [README, *sorted(DOCS.glob("*.md"))]
ADDRESS = "http://127.0.0.1:8000"


def text_of(page):
    return page.read_text(encoding="utf-8")


def blocks(page, languages):
    return re.findall(rf"^```({languages})\n(.*?)^```", text_of(page), re.DOTALL | re.MULTILINE)


def named(page):
    return page.name


def churn(foldwise):
    shutil.copy(shared("files/Telco-Customer-Churn.csv"), "telco.csv")
    customers = pl.read_csv("telco.csv", infer_schema=False)
    customers.head(200).write_csv("new.csv")
    customers.select("tenure", "Contract", "Churn").write_csv("customers.csv")


def churn_model(foldwise):
    churn(foldwise)
    assert foldwise("fit", "telco.csv", "--target", "Churn", "--method", "logistic").status == 0


def churn_and_wine(foldwise):
    churn(foldwise)
    shutil.copy(shared("files/winequality-red.csv"), ".")


def loans(foldwise):
    shutil.copy(shared("files/credit-g.arff"), ".")


def flights(foldwise):
    year = pl.read_parquet(shared("tables/flights.parquet")).rename({"target": "arrival"})
    year.filter(pl.col("month") <= 6).write_parquet("first-half.parquet")
    year.filter(month=12).write_csv("december.csv")


def three_jobs(foldwise):
    year = pl.read_parquet(shared("tables/flights.parquet")).gather_every(8)
    year = year.with_columns(date=pl.date(2013, "month", "day")).rename({"target": "arrival"})
    months = {"to-may": (1, 5), "july": (7, 7), "to-july": (1, 7), "september": (9, 9)}
    for name, span in months.items():
        year.filter(pl.col("month").is_between(*span)).drop("month", "day").write_csv(f"{name}.csv")
    tickets = pl.read_parquet(shared("text/banking77.parquet")).rename({"target": "intent"})
    tickets[:10_003].gather_every(3).write_csv("tickets.csv")
    tickets[10_003:].gather_every(10).select("text").write_csv("inbox.csv")
    customers = pl.read_csv(shared("files/Telco-Customer-Churn.csv"), infer_schema=False)
    for name, start in (("past", 0), ("recent", 1), ("current", 2)):
        some = customers.gather_every(3, start)
        (some.drop("Churn") if name == "current" else some).write_csv(f"{name}.csv")


def check_jobs(names):
    assert abs(len(pl.read_csv("queue.csv")) - 0.02 * len(pl.read_csv("september.csv"))) < 1
    routed, calls = pl.read_csv("routed.csv"), pl.read_csv("calls.csv")
    assert (routed["prediction"].is_null() == (routed["p_1"] < 0.5)).all()
    assert len(calls) == 200 and calls["p_Yes"].is_sorted(descending=True)
    assert len(names["study"].predictions()) == len(pl.read_csv("routing/held_out.csv")) == 3335


def signs(foldwise):
    random = np.random.default_rng(0)

    def clutter(size):
        return (128 + 400 * gaussian_filter(random.normal(size=(size, size)), 2)).clip(0, 255)

    def ring(size):
        radius = np.hypot(*(np.indices((size, size)) + 0.5) / size * 2 - 1)
        inside = np.where((radius < 0.3) | (radius > 0.65), 40, 220)
        return np.where(radius < 1, inside, clutter(size))

    photo = clutter(200)
    photo[60:100, 120:160] = ring(40)
    pictures = {f"signs/{n}.png": ring(16) for n in range(80)}
    pictures |= {f"streets/{n}.png": clutter(150) for n in range(2)} | {"photo.jpg": photo}
    for name, pixels in pictures.items():
        Path(name).parent.mkdir(exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(name)


def check_scorecard(names):
    points = names["card"].filter(column="duration")["points"][:-1]  # The last is for gaps.
    assert points.is_sorted(descending=True) and points[0] > points[-1]
    assert names["card"]["points"][:2].to_list() == [520, -21] and names["totals"][1] == 483
    assert "Start from 520 points" in text_of(Path("card/report.html"))


def check_boxes(names):
    np.testing.assert_allclose(names["boxes"], [[120, 60, 40, 40]], atol=6)


# The files that a page takes its reader to have, and what its prose claims of the result.
INPUTS = {
    "compare": churn,
    "predict": churn,
    "explain": churn_model,
    "decisions": churn_and_wine,
    "scorecard": loans,
    "validation": flights,
    "serve": churn,
    "detector": signs,
    "jobs": three_jobs,
}
CLAIMS = {"scorecard": check_scorecard, "detector": check_boxes, "jobs": check_jobs}


def assert_shown(shown, printed):
    """Each line shown was printed, whatever its spacing and digits. "..." stands for anything."""

    def plain(text):
        return re.sub(r"<?\d[\d.]*(?<!\.)", "0", " ".join(text.split()))

    for line in shown.splitlines():
        pattern = ".*".join(re.escape(plain(part)) for part in line.split("..."))
        assert re.search(pattern, plain(printed)), f"{line}\nis not in\n{printed}"


class Terminal:
    """Runs a page's commands. A server takes a free port, and stays up until the page ends."""

    def __init__(self, foldwise, servers):
        self.foldwise, self.servers, self.address = foldwise, servers, None

    def run(self, command):
        program, *arguments = shlex.split(command)
        if program == "psql":
            return subprocess.check_output(
                [program, "-Xv", "ON_ERROR_STOP=1", *arguments], text=True
            )
        if program == "curl":
            return self.curl([each.replace(ADDRESS, self.address) for each in arguments])
        assert program == "foldwise", command
        if arguments[0] in ("serve", "app"):
            unseen = ["--no-browser"] * (arguments[0] == "app")
            self.address = self.servers.enter_context(started(*arguments, *unseen)).url
            return ""
        ran = self.foldwise(*arguments)
        assert ran.status == 0, ran.err
        return ran.out + ran.err

    def curl(self, arguments):
        if not shutil.which("curl"):
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("curl is absent")
        assert arguments[0].startswith(self.address)
        return subprocess.check_output(["curl", "-fsS", "--noproxy", "*", *arguments], text=True)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "console|python")], ids=named)
def test_examples_run_and_print_what_is_shown(page, foldwise, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    if page.stem in INPUTS:
        INPUTS[page.stem](foldwise)
    names = {"__name__": "__main__"}
    with ExitStack() as servers:
        if page.stem == "databases":
            servers.enter_context(the_manuals_database(monkeypatch))
        terminal = Terminal(foldwise, servers)
        for language, block in blocks(page, "console|python"):
            if language == "python":
                exec(compile(block, page.name, "exec"), names)
                continue
            for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
                command, _, shown = step.partition("\n")
                assert_shown(shown, terminal.run(command))
    if page.stem in CLAIMS:
        CLAIMS[page.stem](names)


def test_the_readmes_commands(foldwise):
    (_, to_run), (_, shown), (_, to_test) = blocks(README, "sh|text")
    assert to_test in text_of(ROOT / ".ci" / "run")
    assert_shown(shown, Terminal(foldwise, None).run(to_run.rpartition(".venv/bin/")[2]))


def test_no_example_escapes_these_tests():
    installing = [README, DOCS / "install.md", DOCS / "benchmarks.md"]  # These need pip or hours.
    for page in set(PAGES) - set(installing):
        assert blocks(page, r"\w+") == blocks(page, "console|python"), page.name


@pytest.mark.parametrize("page", PAGES, ids=named)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(linked), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_page_and_picture_is_linked():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in text_of(README)] == []
    manual = "".join(map(text_of, PAGES))
    assert [p.name for p in DOCS.glob("images/*.png") if f"images/{p.name})" not in manual] == []


def test_the_references_name_everything_public():
    python = text_of(DOCS / "python.md") + text_of(DOCS / "methods.md")
    names = [name for module in (fw, fw.metrics, fw.plots, fw.vision) for name in module.__all__]
    assert [n for n in names if not re.search(rf"[`.]{n}\b", python)] == ["__version__"]

    page = text_of(DOCS / "command-line.md") + text_of(DOCS / "files.md")
    flags, commands = set(re.findall(r"--[\w-]+", page)), [get_command(app)]
    for command in commands:
        for name, inner in getattr(command, "commands", {}).items():
            assert re.search(rf"\| `(\w+ )?{name}\b", page), name
            commands.append(inner)
        for option in (option for option in command.params if option.opts[0].startswith("--")):
            assert flags & {*option.opts, *option.secondary_opts}, option.opts


def test_each_commands_row_lists_only_its_own_flags():
    rows = re.findall(r"^\| `([a-z]+(?: [a-z]+)?)\b(.*)", text_of(DOCS / "command-line.md"), re.M)
    assert len(rows) > 10
    for name, row in rows:
        command = get_command(app)
        for word in name.split():
            command = command.commands[word]
        flags = {flag for option in command.params for flag in option.opts + option.secondary_opts}
        assert set(re.findall(r"--[\w-]+", row)) <= flags, name
