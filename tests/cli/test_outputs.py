"""Writing never costs a user a file, or widens access to one."""

import gzip
import os
import shutil
import sqlite3
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from PIL import Image

import foldwise as fw
from foldwise.io.writers import write_batches
from foldwise.report import page
from foldwise.study.tuning import journal
from support import mixed_table

COMPARE = ("compare", "d.csv", "--target", "y", "--methods", "bayes", "--folds", "2", "--out", ".")
WRITERS = {
    "o.csv": ("predict", "m.fw", "d.csv"),
    "o.fw": ("fit", "d.csv", "--target", "y", "--method", "bayes"),
    "o.onnx": ("export", "m.fw"),
}
HEX = "0123456789abcdef01234567"


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "render", lambda outcome: "<p>")
    X, y = mixed_table(60)
    X.with_columns(y=y).write_csv(tmp_path / "d.csv")
    fw.save(fw.NaiveBayes().fit(X, y), tmp_path / "m.fw")


@pytest.mark.parametrize("linked", [False, True])
def test_a_study_deletes_only_its_own_records(foldwise, monkeypatch, linked):
    if linked:
        Path("scratch").mkdir()
        Path(".tasks").symlink_to("scratch")
    theirs = [".tasks/backlog/todo.md", f".tasks/{HEX}/{HEX}.npz", ".tasks/arrays/a.npz"]
    theirs = [*map(Path, [*theirs, ".lock", ".report.html.mine.partial"])]
    for path in theirs:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    (abandoned := Path(".model.fw.0a1b2c3d.partial")).touch()

    def folders():
        return {path.name for path in Path(".tasks").iterdir()} - {"backlog", HEX, "arrays"}

    assert foldwise(*COMPARE).status == 0
    first = folders()
    assert foldwise(*COMPARE, "--seed", 1).status == 0
    assert len(folders()) == 1 and folders() != first
    monkeypatch.setattr(journal, "_LARGEST_KEPT_BYTES", 0)
    assert foldwise(*COMPARE, "--seed", 1).status == 0
    assert not folders() and not abandoned.exists()
    assert [path.read_text() for path in theirs] == ["mine"] * len(theirs)


@pytest.mark.parametrize("name", ["report.html", "model.fw", "results.json", ".tasks"])
def test_a_study_refuses_to_replace_a_users_file(foldwise, name):
    Path(name).write_text('{"winner": "me"}')
    ran = foldwise(*COMPARE)
    assert ran.status == 1 and name in ran.err and "Move it" in ran.err
    assert Path(name).read_text() == '{"winner": "me"}'


def test_permissions_are_kept(foldwise):
    modes = {"report.html": 0o600, "model.fw": 0o640, "results.json": 0o664}
    modes |= dict.fromkeys(WRITERS, 0o600)
    for name, mode in modes.items():
        Path(name).touch()
        Path(name).chmod(mode)
    assert foldwise(*COMPARE).status == 0
    for name, command in WRITERS.items():
        assert foldwise(*command, "--out", name).status == 0
    assert all(Path(name).stat().st_size for name in modes)
    assert {name: stat.S_IMODE(Path(name).stat().st_mode) for name in modes} == modes


@pytest.mark.parametrize("name", WRITERS)
def test_descriptors_and_pipes_are_written_to(foldwise, name):
    foldwise(*WRITERS[name], "--out", name)
    expected = Path(name).read_bytes()
    Path("log").write_bytes(b"earlier\n")
    with Path("log").open("ab") as log:
        ran = foldwise(*WRITERS[name], "--out", f"/dev/fd/{log.fileno()}")
    assert (ran.status, ran.out) == (0, "")
    assert Path("log").read_bytes() == b"earlier\n" + expected

    os.mkfifo("pipe")
    with ThreadPoolExecutor() as pool:
        received = pool.submit(Path("pipe").read_bytes)
        foldwise(*WRITERS[name], "--out", "pipe")
    assert received.result() == expected


def test_standard_output_is_appended_to(foldwise):
    Path("log.csv").write_text("earlier\n")
    with Path("log.csv").open("a") as log:
        command = [sys.executable, "-m", "foldwise", *WRITERS["o.csv"], "--out", "/dev/stdout"]
        subprocess.run(command, stdout=log, check=True)
    assert Path("log.csv").read_text() == "earlier\n" + foldwise(*WRITERS["o.csv"]).out


@pytest.mark.parametrize("data", ["-", "~/d.csv"])
@pytest.mark.parametrize("name", ["o.csv", "o.fw"])
def test_the_input_is_refused_as_output(foldwise, monkeypatch, tmp_path, name, data):
    monkeypatch.setenv("HOME", str(tmp_path))
    before = Path("d.csv").read_bytes()
    with Path("d.csv").open() as rows:
        monkeypatch.setattr(sys, "stdin", rows)
        ran = foldwise(*(data if w == "d.csv" else w for w in WRITERS[name]), "--out", "d.csv")
    assert ran.status == 1 and "would overwrite the input" in ran.err
    assert Path("d.csv").read_bytes() == before


@pytest.mark.parametrize("name", ["model.pmml", "model.onnx.gz"])
def test_export_refuses_another_formats_ending(foldwise, name):
    ran = foldwise("export", "m.fw", "--out", name)
    assert ran.status == 1 and "End the name in .onnx" in ran.err
    assert not Path(name).exists()


def _database(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("create table customers (prediction text)")


def _workbook(*sheets):
    def write(path):
        with xlsxwriter.Workbook(path) as book:
            for name in sheets:
                book.add_worksheet(name).write(0, 0, "mine")

    return write


def _holding(content):
    return lambda path: path.write_bytes(content)


def _picture(image_format):
    return lambda path: Image.new("L", (40, 40)).save(path, image_format)


EXISTING = {
    "sqlite": _database,
    "duckdb": _holding(b"\x9a" * 8 + b"DUCK@" + bytes(4096)),
    "notes": _holding(b"Monday\nCall Ann, then Bo.\n"),
    "json": _holding(b'{"winner": "me"}'),
    "page": _holding(b"<html><p>Mine</p></html>"),
    "pdf": _holding(b"%PDF-1.4\n1 0 obj\n"),
    "packed notes": _holding(gzip.compress(b"Monday\nCall Ann, then Bo.\n")),
    "workbook": _workbook("Budget"),
    "added sheet": _workbook("Predictions", "Budget"),
    "csv": _holding(b"a,b\n1,2\n"),
    "parquet": lambda path: pl.DataFrame({"a": [1]}).write_parquet(path),
    "model": lambda path: shutil.copy("m.fw", path),
    "png": _picture("PNG"),
    "jpeg": _picture("JPEG"),
}
PREDICT, FIT, EXPORT = (" ".join(words) + " --out {}" for words in WRITERS.values())
TRAIN = "detector train --positives p --negatives n --max-stages 1 --window-size 8 --out {}"
FIND = "detector find found.fw p/0.png --out {}"
VALIDATE = "validate m.fw d.csv --target y --against m.fw --out out"
STUDY = " ".join(COMPARE[:-1]) + " out"
# A command or function, its output's name, and the one kind of EXISTING that it may replace.
OUTPUTS = [
    (PREDICT, "o.csv", "csv"),
    (PREDICT, "o", None),
    (PREDICT, "o.txt", None),
    (PREDICT, "o.csv.gz", None),
    (PREDICT, "o.parquet", "parquet"),
    (PREDICT, "o.xlsx", None),
    (FIT, "o.fw", "model"),
    (FIT, "o", "model"),
    (EXPORT, "o.onnx", None),
    (TRAIN, "o.fw", "model"),
    (FIND, "o.png", "png"),
    (STUDY, "model.fw", "model"),
    (STUDY, "report.html", None),
    (STUDY, "results.json", None),
    (VALIDATE, "validation.html", None),
    (VALIDATE, "validation.json", None),
    (VALIDATE, "validation-changes.csv", None),
    ("save", "o.fw", "model"),
    ("export_onnx", "o.onnx", None),
    ("Study.report", "o.html", None),
    ("Validation.report", "o.html", None),
]


@pytest.fixture
def write(foldwise):
    """Run one of OUTPUTS, and return its error if it has one."""
    Path("out").mkdir()
    X, y = mixed_table(60)

    def prepared(writer):
        if writer in (TRAIN, FIND) and not Path("p").exists():
            for folder, bright in (("p", 150), ("n", 0)):
                Path(folder).mkdir()
                patches = np.random.default_rng(0).integers(0, 100, (20, 8, 8), np.uint8)
                patches[:, :4] += bright
                for number, patch in enumerate(patches):
                    Image.fromarray(patch).save(f"{folder}/{number}.png")
            foldwise(*TRAIN.format("found.fw").split())

    @cache
    def function(name):
        if name == "Study.report":
            return fw.compare(X, y, ["bayes"], folds=2, progress=False).report
        if name == "Validation.report":
            return fw.validate(fw.load("m.fw"), X, y).report
        return partial(getattr(fw, name), fw.load("m.fw"))

    def run(writer, path):
        prepared(writer)
        if " " in writer:
            ran = foldwise(*writer.format(path).split())
            return ran.err if ran.status else None
        try:
            function(writer)(path)
        except (ValueError, FileExistsError) as error:
            return str(error)
        return None

    return run


@pytest.mark.parametrize(("writer", "name", "own_kind"), OUTPUTS)
def test_only_a_file_of_the_same_kind_is_replaced(write, writer, name, own_kind):
    path, theirs = Path("out", name), Path("theirs")
    for kind in sorted(EXISTING.keys() - {own_kind}):
        EXISTING[kind](theirs)
        before = theirs.read_bytes()
        for place in (partial(shutil.copy, theirs), partial(os.symlink, theirs.resolve())):
            place(path)
            assert "will not be replaced" in (write(writer, path) or ""), kind
            assert path.read_bytes() == before
            path.unlink()
        theirs.unlink()
    if own_kind:
        EXISTING[own_kind](path)
    assert write(writer, path) is None
    assert write(writer, path) is None  # Over its own output.


@pytest.mark.parametrize("writer", [PREDICT, FIT, EXPORT, TRAIN, FIND, "save", "export_onnx"])
@pytest.mark.parametrize("name", ["crm.sqlite", "crm.duckdb", "letter.docx"])
def test_an_unknown_ending_is_refused(write, writer, name):
    is_database = writer == PREDICT and name.startswith("crm")
    assert ("--out-table" if is_database else "End the name in .") in (write(writer, name) or "")
    assert not Path(name).exists()


@pytest.mark.parametrize(
    "command",
    ["predict absent.fw d.csv", "fit absent.csv --method bayes", "detector find absent.fw d.png"],
)
def test_an_output_is_refused_before_the_work(foldwise, command):
    _database("crm")
    assert "will not be replaced" in foldwise(*command.split(), "--out", "crm").err


def test_a_file_that_appears_during_the_work_is_kept(foldwise):
    def frames():
        _database("o.csv")
        yield pl.DataFrame({"prediction": ["a"]})

    with pytest.raises(FileExistsError):
        write_batches(frames(), Path("o.csv").resolve())
    assert Path("o.csv").read_bytes().startswith(b"SQLite")
