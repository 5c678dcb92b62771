import json
import sqlite3

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import foldwise
from foldwise.classifiers.boosting import batches
from foldwise.io import parquet, sources
from foldwise.io.options import ReadOptions
from foldwise.schema import sampling
from foldwise.schema.dataset import read_dataset
from foldwise.schema.inspection import inspected
from foldwise.study.tuning import every_row

N_ROWS = 30_000
pytestmark = pytest.mark.filterwarnings("ignore::foldwise.DataWarning")


@pytest.fixture(autouse=True)
def little_memory(monkeypatch):
    monkeypatch.setattr(sampling, "spare_memory", lambda: 6e6)
    monkeypatch.setattr(sources, "_BLOCK_LENGTH", 2**16)
    monkeypatch.setattr(parquet, "_BATCH_CELLS", 40_000)


def table(n_rows=N_ROWS, shift=0.0, seed=0):
    random = np.random.default_rng(seed)
    a, b, c = random.normal(size=(3, n_rows)).round(3)
    logit = 3 * np.sin(3 * a) * np.sign(b) + c + shift
    y = np.where(logit > random.logistic(size=n_rows), "yes", "no")
    return pl.DataFrame({"a": a, "b": b, "c": c, "y": y})


def saved(frame, path):
    getattr(frame, f"write_{path.suffix[1:]}")(path)
    return path


def drawn(path, seed=0, **roles):
    return read_dataset(path, "y", sampling=sampling.Sampling(seed), **roles)


def only_member(model):
    (member,) = model._predictor.members
    return member.estimator


def test_a_table_that_fits_is_not_sampled(tmp_path):
    for name in ("rows.csv", "rows.parquet"):
        assert drawn(saved(table(2000), tmp_path / name)).sample is None
    long = table(4000).with_columns(pl.col("a", "b", "c").cast(pl.String).str.pad_start(70))
    assert len(drawn(saved(long, tmp_path / "padded.csv")).labels) == 4000


def test_the_sample_depends_on_the_seed_and_not_on_the_format(tmp_path):
    rows = table().with_row_index("row")
    csv, other = (saved(rows, tmp_path / name) for name in ("rows.csv", "rows.parquet"))
    sample = drawn(csv).features
    assert sample.equals(drawn(other).features)
    assert not sample.equals(drawn(csv, seed=1).features)
    assert_array_equal(sample["a"], rows["a"][sample["row"].cast(int)])
    assert sample["row"].is_sorted()
    assert_allclose(np.histogram(sample["row"], 5)[0], len(sample) / 5, rtol=0.2)


@pytest.mark.parametrize(("size", "is_whole"), [(5, True), (3000, False)])
def test_small_groups_are_drawn_whole_and_large_ones_all_in_part(size, is_whole, tmp_path):
    rows = table().with_columns(g=np.random.default_rng(0).permutation(N_ROWS) // size)
    dataset = drawn(saved(rows, tmp_path / "rows.csv"), group="g")
    counts = dataset.features["g"].value_counts()["count"]
    assert dataset.sample.has_whole_groups == is_whole
    assert (counts == size).all() if is_whole else len(counts) == N_ROWS // size


def test_a_rare_or_late_class_is_kept_with_weights_that_restore_its_share(tmp_path):
    rows = table(shift=-8)
    rows = pl.concat([rows, rows.head(3).with_columns(y=pl.lit("late"))])
    dataset = drawn(saved(rows, tmp_path / "rows.csv"))
    assert dataset.sample.oversampled == ["late", "yes"]
    assert np.count_nonzero(dataset.labels == "late") == 3
    for label, count in rows["y"].value_counts().iter_rows():
        assert dataset.sample.weights[dataset.labels == label].sum() == pytest.approx(count)


def test_a_study_says_what_was_sampled_and_its_model_beats_the_samples(tmp_path, monkeypatch):
    path, new = saved(table(), tmp_path / "rows.parquet"), table(5000, seed=1)
    study = foldwise.compare(path, "y", ["boosting"], folds=2, out=tmp_path / "run")
    record = json.loads((tmp_path / "run/results.json").read_text())["sample"]
    assert (record["source_rows"], record["fitted_on_every_row"]) == (N_ROWS, ["boosting"])
    for text in (str(study), (tmp_path / "run/report.html").read_text()):
        assert f"random sample of {record['rows']:,}" in text
    assert only_member(study.model).fitted_.form.weight[0] == N_ROWS
    monkeypatch.setattr("foldwise.study.tuning.refit.takes_every_row", lambda _: False)
    own = foldwise.compare(path, "y", ["boosting"], folds=2).model
    loaded = foldwise.load(tmp_path / "run/model.fw")
    losses = [log_loss(new["y"], model.predict_proba(new)) for model in (loaded, own)]
    assert losses[0] < 0.95 * losses[1]


@pytest.mark.parametrize("method", ["boosting", "bayes", "logistic"])
def test_oversampling_leaves_probabilities_and_the_promise_honest(method, tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "_RARE_SHARE", 0.12)
    rows = table(shift=-6.5)
    model = foldwise.fit(saved(rows, tmp_path / "rows.csv"), "y", method)
    share, promise = (rows["y"] == "yes").mean(), model._predictor.origin.promise
    assert model.predict_proba(rows)[:, 1].mean() == pytest.approx(share, rel=0.3)
    assert promise.estimates["accuracy"].value == pytest.approx(1 - share, abs=0.01)
    assert not promise.was_weighted


def test_streamed_bayes_is_that_of_the_whole_table(tmp_path):
    random = np.random.default_rng(0)
    late = np.where(np.arange(N_ROWS) > 0.9 * N_ROWS, "late", random.choice(["p", "q"], N_ROWS))
    rows = table().with_columns(kind=late, w=random.uniform(0, 50, N_ROWS))
    path, settings = saved(rows, tmp_path / "rows.csv"), {"robust": False}
    ours = only_member(foldwise.fit(path, "y", "bayes", settings, sample_weight="w"))
    whole = foldwise.NaiveBayes().fit(rows.drop("y", "w"), rows["y"], rows["w"] / rows["w"].mean())
    assert_allclose(
        ours.predict_proba(rows.drop("y", "w")), whole.predict_proba(rows.drop("y", "w")), atol=1e-5
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_parts_use_each_row_once_and_lose_little(n_classes, tmp_path, monkeypatch):
    rows, new = (
        each.with_columns(
            y=pl.when(pl.col("c") > 1, n_classes > 2).then(pl.lit("c")).otherwise("y")
        )
        for each in (table(N_ROWS + 1), table(5000, seed=1))
    )
    path, settings = saved(rows, tmp_path / "rows.csv"), {"n_estimators": 30}
    at_once = foldwise.fit(path, "y", "boosting", settings)
    monkeypatch.setattr(batches, "spare_memory", lambda: 5e5)
    with pytest.warns(foldwise.DataWarning, match="random parts"):
        one, two = (foldwise.fit(path, "y", "boosting", settings, n_jobs=n) for n in (1, 2))
    assert_array_equal(one.predict_proba(new), two.predict_proba(new))
    losses = [log_loss(new["y"], model.predict_proba(new)) for model in (one, at_once)]
    assert losses[0] < 1.05 * losses[1]
    assert_array_equal(np.sort(batches._parts(np.arange(700), 7).reshape(-1, 7)), [range(7)] * 100)


def test_no_sampled_row_learns_from_its_own_label(tmp_path, monkeypatch):
    """The rare class is all in the sample, and the words are noise."""
    monkeypatch.setattr(sampling, "_RARE_SHARE", 0.12)
    words = np.random.default_rng(0).integers(0, 600, (N_ROWS, 6))
    rows = table(shift=-7.5).with_columns(
        note=pl.Series([" ".join(f"w{n}" for n in each) for each in words])
    )
    model = foldwise.fit(
        saved(rows, tmp_path / "rows.csv"), "y", "boosting", {"n_estimators": 10}, text=["note"]
    )
    assert only_member(model).feature_importances_[:3].sum() > 0.7


def test_what_is_amiss_outside_the_sample_is_named(tmp_path):
    rows = table().with_columns(kind=pl.Series(["p", "q"] * (N_ROWS // 2)), w=pl.col("a").abs())
    rows = rows.with_columns(pl.col("b").cast(pl.String))
    rows[N_ROWS - 1, "kind"], rows[N_ROWS - 2, "b"] = "never seen", "oops"
    path = saved(rows, tmp_path / "rows.csv")
    with pytest.warns(foldwise.DataWarning, match=f"'b'.*{N_ROWS}") as caught:
        foldwise.fit(path, "y", "bayes", sample_weight="w")
    assert "'kind' has categories that the sample lacks" in str(caught[-1].message)
    rows[N_ROWS - 1, "w"] = -1
    with pytest.raises(ValueError, match=f"negative in line {N_ROWS + 1}"):
        foldwise.fit(saved(rows, path), "y", "bayes", sample_weight="w")
    path.write_text(path.read_text() + "1,2,3,no,p,1,7,8\n1,2,3,no,p,1\n")
    with pytest.raises(ValueError, match=f"(?i)line {N_ROWS + 2}"):
        drawn(path)


@pytest.mark.parametrize(
    "change", [pl.DataFrame.reverse, lambda rows: rows[:-1], lambda rows: pl.concat([rows, rows])]
)
def test_a_file_that_changes_meanwhile_is_refused(change, tmp_path, monkeypatch):
    path, reader = saved(table(), tmp_path / "rows.csv"), every_row.NewRows

    def after_a_change(*arguments):
        saved(change(table()), path)
        return reader(*arguments)

    monkeypatch.setattr(every_row, "NewRows", after_a_change)
    with pytest.raises(ValueError, match="gave other rows"):
        foldwise.fit(path, "y", "boosting", {"n_estimators": 2})


@pytest.mark.parametrize("target", [None, "y"])
def test_inspection_counts_every_row_and_says_that_it_sampled(target, tmp_path):
    found = inspected(saved(table(), tmp_path / "rows.csv"), target, ReadOptions())
    assert (found.rows, found.warnings[0].kind) == (N_ROWS, "sample")
    assert found.classes == (dict(table()["y"].value_counts().iter_rows()) if target else {})


def test_a_database_is_sampled_and_read_again(tmp_path):
    with sqlite3.connect(path := tmp_path / "rows.db") as database:
        database.execute("create table t (a real, b real, c real, y text)")
        database.executemany("insert into t values (?, ?, ?, ?)", table().iter_rows())
    database.close()
    assert only_member(foldwise.fit(path, "y", "bayes")).class_count_.sum() == pytest.approx(N_ROWS)


def test_a_guest_stays_on_the_sample(tmp_path):
    rows = table().with_row_index("day")
    path = saved(rows, tmp_path / "rows.parquet")
    study = foldwise.compare(path, "y", [LogisticRegression()], time="day", folds=2)
    assert "from the whole period" in str(study)
    assert "fitted on the sample too" in str(study)
    assert len(study.model.predict(rows.drop("day", "y"))) == N_ROWS
    with pytest.raises(TypeError, match="takes a column's name"):
        foldwise.compare(path, "y", groups=rows["day"])
