"""Texts, dates and optional derived columns in a study, and in the model that it delivers."""

import json
import zipfile
from datetime import datetime, timedelta
from weakref import WeakKeyDictionary

import numpy as np
import onnxruntime
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import foldwise as fw
from foldwise.data.splits import Split
from foldwise.data.user_rows import TableWithSource
from foldwise.features import tokens
from foldwise.features.recipe import FeatureRecipe
from foldwise.model.model import Model
from foldwise.model.predictor import Member, Predictor
from foldwise.study.planning import budget, portfolio
from foldwise.study.problem import DataSpec, build_problem
from foldwise.study.tuning.deriving import DerivedSplits, fit_member

FILLER = [a + b + c for a in "bdfgklmn" for b in "aeiou" for c in "prst"]
QUICK = {"folds": 3, "progress": False, "metric": "roc_auc"}


def reviews(rows=240, seed=0, words=("awful", "splendid"), joint=" "):
    random = np.random.default_rng(seed)
    y = random.integers(len(words), size=rows)
    filler = FILLER if joint else [chr(0x4E00 + n) + chr(0x5E00 + n) for n in range(100)]
    texts = [joint.join(random.permutation([*random.choice(filler, 7), words[c]])) for c in y]
    return pl.DataFrame({"review": texts}), y


def shops(rows=600, seed=0):
    """The label is whether two noisy amounts agree, or else follows a pair of categories."""
    random = np.random.default_rng(seed)
    y = random.integers(2, size=rows)
    billed = np.exp(random.normal(size=rows))
    start = [datetime(2020, 1, 1) + timedelta(hours=int(h)) for h in random.integers(0, 2e4, rows)]
    columns = {
        "billed": billed,
        "paid": billed * (1 + 0.01 * (y - 0.5) + 0.002 * random.normal(size=rows)),
        "age": random.normal(y, 3),
        "shop": [f"s{n}" for n in random.integers(30, size=rows)],
        "till": random.choice(["a", "b", "c"], rows),
        "opened": start,
        "closed": [moment + timedelta(days=int(random.integers(9))) for moment in start],
    }
    return pl.DataFrame(columns), y


@pytest.fixture(scope="module")
def study():
    X, y = reviews()
    X = X.with_columns(review=pl.col("review") + pl.format(" secret{}", pl.int_range(len(X))))
    return fw.compare(X, y, ["bayes", "logistic", "perceptron", "tree", "knn"], **QUICK)


def test_every_method_learns_from_a_table_of_text_alone(study):
    scores = {row["name"]: row["estimate"]["value"] for row in study.to_dict()["methods"]}
    assert scores.pop("baseline") == 0.5
    assert len(scores) == 5
    assert min(scores.values()) > 0.9
    assert study.to_dict()["derived"] == {"words": ["review"]}


def test_the_report_gives_the_telling_words(study, tmp_path):
    study.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert ">splendid" in page.partition("most telling words")[2]


@pytest.mark.parametrize("method", ["baseline", "bayes", "linear-svm", "boosting"])
def test_a_saved_model_holds_no_text_and_answers_any(method, tmp_path):
    X, y = reviews()
    X = X.with_columns(
        review=pl.col("review") + pl.format(" secret{}x", pl.int_range(len(X))),
        size=np.random.default_rng(0).normal(size=len(X)),
    )
    model = fw.fit(X, y, method)
    fw.save(model, tmp_path / "m.fw")
    with zipfile.ZipFile(tmp_path / "m.fw") as archive:
        assert b"secret17x" not in archive.read("manifest.json")
    texts = ["SPLENDID \U0001f44d", "awful " * 200_000, "", None, "\U0001f44d", "\ud7ff\0"]
    new = pl.DataFrame({"review": texts, "size": 0.0})
    shares = fw.load(tmp_path / "m.fw").predict_proba(new)
    np.testing.assert_array_equal(shares, model.predict_proba(new))
    np.testing.assert_allclose(shares[0], model.predict_proba({"review": texts[0], "size": 0})[0])
    np.testing.assert_allclose(shares[2], shares[3])
    assert method == "baseline" or shares[0, 1] > 0.9 > 0.1 > shares[1, 1]
    with pytest.raises(ValueError, match=r"column 'review'.*text={'review': False}"):
        fw.export_onnx(model, tmp_path / "m.onnx")


def test_a_script_without_spaces():
    words = ("\u5931\u671b", "\u559c\u6b22", "\u4e00\u822c")
    model = fw.fit(*reviews(words=words, joint=""), "logistic")
    X, y = reviews(seed=1, words=words, joint="")
    assert (model.predict(X) == y).mean() > 0.95


def test_the_guess_can_be_overruled():
    X, y = reviews()
    X = X.with_columns(
        code=pl.format("{}-{}", pl.Series(["red", "blu"]).gather(y), pl.int_range(240))
    )
    X = X.with_columns(size=np.random.default_rng(0).normal(size=len(X)))

    def read_as_words(text):
        schema = build_problem(X, y, DataSpec(text=text)).table.schema
        return [column.name for column in schema.columns if column.is_text]

    assert read_as_words(None) == ["review"]
    assert read_as_words(["code"]) == read_as_words("code") == ["review", "code"]
    assert read_as_words({"code": True, "review": False}) == ["code"]
    assert read_as_words(False) == []
    with pytest.raises(ValueError, match="Did you mean 'code'"):
        read_as_words(["cod"])
    with pytest.raises(ValueError, match="'size' is read as numeric"):
        read_as_words(["size"])


def test_a_study_without_a_budget_uses_the_weekday():
    X, _ = shops(300)
    X, y = X.select("opened"), X["opened"].dt.weekday() > 5
    found = fw.compare(X, y, ["logistic", "tree"], **QUICK).to_dict()
    assert found["estimate"]["value"] > 0.99
    assert found["derived"] == {"calendar parts": ["opened"]}


@pytest.mark.parametrize("context", ["groups", "time", "sample_weight"])
def test_text_with_groups_time_and_weights_on_any_threads(context):
    X, y = reviews()
    given = {context: np.arange(240) % 3 if context == "sample_weight" else np.arange(240) // 8}
    one, two = (
        fw.compare(X, y, ["logistic", "tree"], n_jobs=n_jobs, **given, **QUICK).to_dict()
        for n_jobs in (1, 2)
    )
    assert one["methods"] == two["methods"]
    assert not one["failures"]
    assert one["estimate"]["value"] > 0.95


def test_random_words_are_estimated_at_chance():
    X, y = reviews(600, words=("same", "same"))
    found = fw.compare(X, y, ["bayes", "logistic", "tree", "blend"], **QUICK).to_dict()
    assert abs(found["estimate"]["value"] - 0.5) < 0.07
    assert not found["baseline"]["beaten"]


def test_a_study_of_text_resumes(tmp_path):
    X, y = reviews()
    for _ in range(2):
        fw.compare(X, y, ["bayes", "tree"], out=tmp_path, **QUICK)
    found = json.loads((tmp_path / "results.json").read_text())
    assert found["reused_tasks"] == found["tasks"] > 0


def test_held_out_labels_change_nothing_that_is_derived():
    X, y = shops()
    X = X.hstack(reviews(600)[0]).with_columns(**{f"n{i}": X["age"].shuffle(i) for i in range(4)})
    split = Split(np.arange(400), np.arange(400, 600))
    tables = [
        DerivedSplits(build_problem(X, labels), 0)
        .of(FeatureRecipe(statistics=True, ratios=True), split, None, [{}])[0]
        .table
        for labels in (y, np.append(y[:400], 1 - y[400:]))
    ]
    assert tables[0].schema.names == tables[1].schema.names
    np.testing.assert_array_equal(tables[0].values, tables[1].values)


@pytest.mark.filterwarnings("ignore::foldwise.DataWarning")
def test_a_budget_finds_the_ratio_unless_a_constraint_forbids_it(monkeypatch):
    monkeypatch.setattr(budget.Clock, "seconds", 0.0)
    monkeypatch.setattr(portfolio, "PORTFOLIO", portfolio.PORTFOLIO[:2])
    X, y = shops()
    new, truth = shops(seed=1)
    free = fw.compare(X, y, ["boosting"], budget=20, **QUICK)
    assert roc_auc_score(truth, free.model.predict_proba(new)[:, 1]) > 0.97
    assert {"billed", "paid"} <= {*free.to_dict()["derived"]["differences or ratios"]}

    held = fw.compare(X, y, ["boosting"], budget=20, monotone={"billed": 1}, **QUICK)
    assert not any("billed" in names for names in held.to_dict()["derived"].values())
    lower, higher = (
        held.model.predict_proba(new.with_columns(pl.col("billed") * factor))[:, 1]
        for factor in (1, 1.5)
    )
    assert (higher >= lower - 1e-12).all()


@pytest.mark.parametrize("kind", [fw.LogisticRegression, fw.DecisionTreeClassifier])
def test_onnx_derives_the_same_columns(kind, tmp_path):
    X, y = shops()
    problem, estimator = build_problem(X, y), kind()
    estimator.set_params(**({"scale": True} if hasattr(estimator, "scale") else {"max_depth": 6}))
    recipe = FeatureRecipe(statistics=True, ratios=True)
    transformer = fit_member(estimator, recipe, DerivedSplits(problem, 0), np.arange(600))
    plain = fw.fit(X, y, "baseline")._predictor
    member = Member("one", estimator, transformer=transformer)
    model = Model(Predictor(plain.schema, (member,), plain.decision, plain.origin))
    fw.export_onnx(model, tmp_path / "m.onnx")

    new = shops(200, seed=1)[0].with_columns(pl.col("opened") - timedelta(days=20_000))
    for row, column, value in [(0, "opened", None), (1, "shop", "new"), (2, "till", None)]:
        new[row, column] = value
    new[3, "paid"], new[4, "billed"] = 0.0, None
    feed = new.with_columns(
        pl.col("opened", "closed").dt.epoch("s") / 86_400, pl.col("till").fill_null("")
    )
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    shares = session.run(["probabilities"], {c.name: c.to_numpy()[:, None] for c in feed})[0]
    with pytest.warns(fw.DataWarning):
        np.testing.assert_allclose(shares, model.predict_proba(new), atol=1e-5)


def test_the_command_line_reads_text_with_no_flag_and_obeys_its_flags(foldwise):
    X, y = reviews()
    X.with_columns(code=pl.format("c{}", pl.int_range(240)), y=y).write_csv("a.csv")

    def read_as(*flags):
        columns = json.loads(foldwise("inspect", "a.csv", "--target", "y", "--json", *flags).out)
        return [column["read_as"] for column in columns["columns"]]

    assert read_as() == ["words", None]
    assert read_as("--text", "code", "--not-text", "review") == [None, "words"]
    assert "yes: its words" in foldwise("inspect", "a.csv").out
    assert (
        "Keep one of the two"
        in foldwise("inspect", "a.csv", "--text", 1, "--not-text", "review").err
    )

    assert not foldwise("fit", "a.csv", "--target", "y", "--method", "logistic").status
    pl.DataFrame({"review": ["quite splendid, really", "Awful.\nAwful!"]}).write_csv("new.csv")
    ran = foldwise("predict", "model.fw", "new.csv")
    assert [line[0] for line in ran.out.splitlines()[1:]] == ["1", "0"]
    assert not ran.err
    ran = foldwise("fit", "a.csv", "--target", "y", "--method", "logistic", "--not-text", "review")
    assert "No column is left" in ran.err


def test_rows_that_are_kept_for_a_guest_keep_their_texts():
    X, y = reviews()
    model = fw.fit(X, y, "bayes")
    table = model._predictor.rows(X)
    kept = TableWithSource(table.schema, table.cells, X)
    np.testing.assert_array_equal(model._predictor.apply(kept)[1], model.predict_proba(X))


def test_a_file_of_texts_is_counted_piece_by_piece_and_forgotten(foldwise, monkeypatch):
    X, y = reviews()
    fw.save(fw.fit(X, y, "bayes"), "model.fw")
    X.write_parquet("new.parquet")
    whole, held, count = foldwise("predict", "model.fw", "new.parquet").out, [], tokens._count_words

    def counted(texts):
        held.append((len(texts), len(tokens._counted)))
        return count(texts)

    monkeypatch.setattr(tokens, "_count_words", counted)
    monkeypatch.setattr(tokens, "_counted", WeakKeyDictionary())
    monkeypatch.setattr("foldwise.model.batch._MOST_TEXT_BYTES", 1000)
    assert foldwise("predict", "model.fw", "new.parquet").out == whole
    assert len(held) > 7
    assert all(n_texts < 40 and n_kept <= 2 for n_texts, n_kept in held)
