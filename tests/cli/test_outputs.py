"""Writing never costs a user a file, or widens access to one."""

import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import foldwise as fw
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


@pytest.mark.parametrize("name", ["model.sql", "model.pmml", "model.onnx.gz"])
def test_export_refuses_another_formats_ending(foldwise, name):
    ran = foldwise("export", "m.fw", "--out", name)
    assert ran.status == 1 and "End the name in .onnx" in ran.err
    assert not Path(name).exists()
