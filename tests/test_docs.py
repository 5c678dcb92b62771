"""The manual's examples run, in order, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

import foldwise as fw
from foldwise.cli import app
from support import shared

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SCORECARD = ROOT / "docs" / "scorecard.md"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def named(page):
    return page.name


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python") and page != SCORECARD], ids=named
)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    names = {}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)


def run_commands(foldwise, page):
    commands = re.findall(r"^\$ foldwise (.*)", "".join(blocks(page, "console")), re.MULTILINE)
    assert len(commands) > 1
    for command in commands:
        ran = foldwise(*shlex.split(command))
        assert ran.status == 0, ran.err


def test_the_guides_commands_run(foldwise):
    Path("telco.csv").write_bytes(shared("files/Telco-Customer-Churn.csv").read_bytes())
    run_commands(foldwise, ROOT / "docs" / "guide.md")


def test_the_scorecard_is_monotone_and_each_refusal_has_reasons(foldwise):
    Path("credit-g.arff").write_bytes(shared("files/credit-g.arff").read_bytes())
    run_commands(foldwise, SCORECARD)
    names = {}
    exec("".join(blocks(SCORECARD, "python")), names)
    for column in ("duration", "installment_commitment"):
        points = names["card"].filter(column=column)["points"][:-1]  # The last is for gaps.
        assert points.is_sorted(descending=True) and points[0] > points[-1]
    assert len(names["refused"]) > 300 and not names["refused"]["reason_1"].null_count()
    assert "Points for &#39;bad&#39;" in Path("card/report.html").read_text()


@pytest.mark.parametrize("page", PAGES, ids=named)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_references_name_everything_public():
    python = "".join((ROOT / "docs" / page).read_text() for page in ("python.md", "report.md"))
    names = [name for module in (fw, fw.metrics, fw.plots, fw.vision) for name in module.__all__]
    assert [n for n in names if not re.search(rf"[`.]{n}\b", python)] == ["__version__"]

    page, commands = (ROOT / "docs" / "command-line.md").read_text(), [get_command(app)]
    for command in commands:
        commands += getattr(command, "commands", {}).values()
        for option in (option for option in command.params if option.opts[0].startswith("--")):
            assert any(flag in page for flag in option.opts + option.secondary_opts), option.opts
