"""Nothing that a study hands out holds a training row, unless that was asked for."""

import io
import json
import pickle
import re
import zipfile

import numpy as np
import onnx
import pandas as pd
import polars as pl
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import foldwise as fw

N = 200
NUMBERS = ["salary", "bonus", "savings", "debt"]


def salaries(seed=0):
    """Cells that occur once, a label that suits a kernel, and a name for each row."""
    random = np.random.default_rng(seed)
    z = random.normal(size=(N, 4))
    cells = (50_000 + 9_000 * z).round(2)
    names = [f"staff-{number:x}" for number in random.integers(2**32, size=N)]
    frame = pl.DataFrame(cells, schema=NUMBERS).with_columns(person=pl.Series(names))
    return frame, np.where(np.square(z).sum(axis=1) + random.normal(0, 0.4, N) > 3.4, "odd", "even")


def arrays_of(path):
    if path.suffix == ".onnx":
        graph = onnx.load(path).graph
        constants = [a.t for node in graph.node for a in node.attribute if a.HasField("t")]
        return [onnx.numpy_helper.to_array(each) for each in [*graph.initializer, *constants]]
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        return [np.load(io.BytesIO(archive.read(name))) for name in names]


def rows_in(arrays, cells):
    """The rows that some matrix holds: as they are, standardised, or then shifted."""
    standard, found = (cells - cells.mean(axis=0)) / cells.std(axis=0), set()
    matrices = [each for each in arrays if each.ndim == 2 and each.dtype.kind == "f"]
    for matrix in [*matrices, *(each.T for each in matrices)]:
        if matrix.shape[1] != cells.shape[1] or not len(matrix):
            continue
        readings = [(matrix, cells, 1.0), (matrix, standard, 1e-3)]
        if len(matrix) > 2:  # Whatever the shift, one of its rows gives it.
            readings += [(matrix - matrix[0] + row, standard, 1e-3) for row in standard]
        for place, (held, real, tolerance) in enumerate(readings):
            rows = np.flatnonzero((np.abs(held[:, None] - real) < tolerance).all(2).any(0))
            found |= {*rows.tolist()} if place < 2 or len(rows) > 1 else set()
    return found


def rows_quoted(text, frame):
    """The rows whose name is in the text, or two of whose cells are within one list or line."""
    found = {row for row, name in enumerate(frame["person"]) if name in text}
    cells = frame[NUMBERS].to_numpy()
    for part in re.findall(r"(?s)<tr.*?</tr>|<ol.*?</ol>|<ul.*?</ul>|\"message\".*?\n", text):
        numbers = [float(n) for n in re.findall(r"\d+\.?\d*", part.replace(",", ""))]
        is_said = (np.abs(cells[..., None] - numbers) < 0.51).any(axis=2)
        found |= {*np.flatnonzero(is_said.sum(axis=1) > 1).tolist()}
    return found


def n_marks(page):
    regions = page[page.index("Decision regions") :]
    return regions[: regions.index("</svg>")].count("<path")


def test_no_output_of_a_default_study_holds_a_row(tmp_path):
    X, y = salaries()
    study = fw.compare(X, y, folds=3, out=tmp_path, progress=False)
    fw.export_onnx(study.model, tmp_path / "model.onnx")
    for name in ("model.fw", "model.onnx"):
        assert not rows_in(arrays_of(tmp_path / name), X[NUMBERS].to_numpy())
    page, results = ((tmp_path / name).read_text() for name in ("report.html", "results.json"))
    with zipfile.ZipFile(tmp_path / "model.fw") as archive:
        manifest = archive.read("manifest.json").decode()
    for text in (page, results, manifest, pickle.dumps(study.model).decode("latin-1")):
        assert not rows_quoted(text, X)
    with np.load(tmp_path / "predictions.npz") as archive:
        numbers = [archive[name] for name in archive if name != "foldwise"]
        assert not rows_quoted(archive["foldwise"].item().decode(), X)
    held_out = pl.read_csv(tmp_path / "held_out.csv")
    assert held_out.columns == ["row", "truth", "prediction", "p_even", "p_odd"]
    assert max(np.abs(each).max() for each in numbers) < N < X[NUMBERS].to_numpy().min()
    fw.save(fw.refit(tmp_path, X, y), tmp_path / "again.fw")
    assert not rows_in(arrays_of(tmp_path / "again.fw"), X[NUMBERS].to_numpy())
    assert n_marks(page) < N / 4
    assert "Typical rows explained" in page and 'class="absent"' not in page

    results = json.loads(results)
    ranked = {row["name"]: row for row in results["methods"]}
    assert {n for n in ranked if ranked[n]["withheld"]} == {"knn", "svm", "kernel-perceptron"}
    assert results["model_file"]["training_rows"] == 0
    assert all(row["bytes"] > 0 and row["seconds_per_row"] > 0 for row in ranked.values())
    assert ranked["forest"]["bytes"] > ranked["knn"]["bytes"] > 8 * 4 * N > ranked["bayes"]["bytes"]


@pytest.mark.parametrize("method", ["knn", "svm"])
def test_a_named_method_keeps_the_rows_that_the_output_counts(tmp_path, method):
    X, y = salaries()
    study = fw.compare(X, y, [method], folds=3, keep_rows=True, out=tmp_path, progress=False)
    held = rows_in(arrays_of(tmp_path / "model.fw"), X[NUMBERS].to_numpy())
    assert len(held) == study.to_dict()["model_file"]["training_rows"] > 20
    assert f"The model holds {len(held)} training rows" in str(study)
    assert f"holds {len(held)} training rows" in repr(study.model)
    page = (tmp_path / "report.html").read_text()
    assert len(rows_quoted(page, X)) == 10 and n_marks(page) >= N
    assert fw.compare(X, y, [method], folds=3, progress=False).winner == method


def test_the_verdict_says_what_rows_would_gain_and_the_estimate_is_without_them(monkeypatch):
    from foldwise.study.methods import registry

    monkeypatch.setattr(registry, "NAMES", ("baseline", "logistic", "tree", "svm"))
    (X, y), (X_new, y_new) = salaries(), salaries(1)
    without, kept = (fw.compare(X, y, keep_rows=keep, progress=False) for keep in (False, True))
    assert without.best_method == "svm" != without.winner
    assert without.to_dict()["estimate_with_rows"] == kept.to_dict()["estimate"]
    gain = kept.estimate.value - without.estimate.value
    assert f"keep_rows=True would gain {gain:.4f} in accuracy" in str(without)
    assert without.estimate.low < without.model.score(X_new, y_new) < without.estimate.high
    assert "would gain" not in str(kept)


@pytest.mark.parametrize("method", ["bayes", "logistic", "tree", "forest"])
def test_a_class_of_one_row_leaves_no_mark_on_the_estimator(method, tmp_path):
    X, y = salaries()
    X, y = X[NUMBERS].to_numpy(), np.where(np.arange(N) == 7, "boss", X["salary"] > 50_000)
    study = fw.compare(X, y, [method], folds=3, progress=False)
    assert "has not learnt 'boss'" in str(study)
    with pytest.warns(fw.DataWarning):
        fitted = fw.fit(X, y, method)
    for model in (study.model, fitted):
        (estimator,) = model.estimators_
        without = type(estimator)(**estimator.get_params()).fit(np.delete(X, 7, 0), np.delete(y, 7))
        assert np.allclose(estimator.predict_proba(X)[:, :2], without.predict_proba(X))
        fw.save(model, tmp_path / "m.fw")
        fw.export_onnx(model, tmp_path / "m.onnx")
        assert not rows_in(arrays_of(tmp_path / "m.fw") + arrays_of(tmp_path / "m.onnx"), X)


def test_naive_bayes_is_withheld_where_a_class_has_two_rows(monkeypatch):
    from foldwise.study.methods import registry

    monkeypatch.setattr(registry, "NAMES", ("baseline", "bayes", "tree"))
    X, y = salaries()
    y = np.where(np.arange(N) < 2, "boss", y)
    named, default = (fw.compare(X, y, each, progress=False) for each in (["bayes"], None))
    assert "holds 2 training rows" in str(named)
    assert (default.best_method, default.winner) == ("bayes", "tree")


def test_findings_quote_no_row_that_is_wild_throughout():
    X, y = salaries()
    cells = X[NUMBERS].to_numpy().copy()
    cells[0] = [91_234_567, 92_345_678, 93_456_789, 94_567_891]
    study = fw.compare(cells, y, ["tree"], folds=3, use=["x0", "x1", "x2", "x3"], progress=False)
    messages = [each.message for each in study.warnings if each.kind == "wild_cell"]
    assert len(messages) == 4
    assert not re.search(r"9\d{7}", " ".join(messages))


def test_a_model_with_a_guest_keeps_cells_apart_and_no_texts():
    X, y = salaries()
    frame = pd.DataFrame(X[NUMBERS].to_numpy(), columns=NUMBERS)
    model = fw.compare(frame, y, [GaussianNB()], folds=3, progress=False).model
    assert not rows_in([model._predictor.background.to_numpy()], frame.to_numpy())

    texts = [f"this is {label} says {name}" for label, name in zip(y, X["person"], strict=True)]
    guest = make_pipeline(CountVectorizer(), MultinomialNB())
    for given in (texts, pd.Series(texts)):
        model = fw.compare(given, y, [guest], folds=3, progress=False).model
        assert b" says staff" not in pickle.dumps(model)
        assert fw.reasons(model, given[:1])[0]

    mixed = pd.DataFrame({"note": [7, *(f"{text} today" for text in texts[1:])]})
    guest = make_pipeline(FunctionTransformer(notes_as_text), CountVectorizer(), MultinomialNB())
    model = fw.compare(mixed, y, [guest], folds=3, progress=False).model
    assert b" says staff" not in pickle.dumps(model)


def notes_as_text(frame):
    return frame["note"].astype(str)
