import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import foldwise as fw
from foldwise.model.model import predictor_of

pytestmark = pytest.mark.filterwarnings("ignore::foldwise.DataWarning")
RELEASED = Path(__file__).parents[1] / "fixtures" / "format-1-promises"


def cases(n_rows, seed, signal=2.5, offset=0.0):
    random = np.random.default_rng(seed)
    a, b = random.standard_normal((2, n_rows))
    late = np.where(signal * a + offset > random.logistic(size=n_rows), "yes", "no")
    shop = random.choice(["east", "west", None], n_rows).tolist()
    return pl.DataFrame({"a": a, "b": b, "shop": shop, "late": late})


def fitted(rows, method="logistic", **options):
    return fw.fit(rows.drop("late"), rows["late"], method, **options)


def verdict(model, *rows, **options):
    validation = fw.validate(model, *rows, **options)
    found = validation.to_dict()
    if found["verdict"] not in ("as promised", None):
        assert not validation.passed and "As promised" not in repr(validation)
    return found["verdict"]


def with_promise(model, **changes):
    predictor = predictor_of(model)
    promise = replace(predictor.origin.promise, **changes)
    return fw.Model(replace(predictor, origin=replace(predictor.origin, promise=promise)))


TRAINING = cases(1000, 0)


@pytest.fixture(scope="module")
def model():
    return fitted(TRAINING)


@pytest.mark.parametrize(("n_rows", "n_wrong"), [(1, 1), (6, 3), (20, 0), (32, 10)])
def test_a_few_rows_are_too_few_to_tell(model, n_rows, n_wrong):
    rows = cases(n_rows, 1).drop("late")
    labels = model.predict(rows)
    labels[:n_wrong] = np.where(labels[:n_wrong] == "yes", "no", "yes")
    assert verdict(model, rows, labels) == "too few rows"


def test_a_few_rows_can_still_show_a_collapse(model):
    rows = cases(12, 1).drop("late")
    assert verdict(model, rows, np.where(model.predict(rows) == "yes", "no", "yes")) == "worse"


def test_neither_one_class_nor_a_few_unlabelled_rows_pass(model):
    assert verdict(model, cases(600, 1).filter(late="no"), metric="roc_auc") == "too few rows"
    assert verdict(model, cases(5, 1).drop("late")) == "too few rows"
    assert fw.validate(model, cases(100, 1).drop("late")).passed


@pytest.mark.parametrize(
    "rows",
    [
        TRAINING,
        TRAINING.sample(fraction=1, shuffle=True, seed=0).select(pl.all().reverse()),
        TRAINING[:500],
        pl.concat([TRAINING, cases(1000, 1)]).sort("b"),
        pl.concat([TRAINING[1:], cases(10, 1)]).cast({"a": pl.Float32}).drop("late"),
    ],
    ids=["whole", "shuffled", "part", "half of the file", "float32 and unlabelled"],
)
def test_the_training_rows_are_recognised(model, rows, tmp_path):
    fw.save(model, tmp_path / "model.fw")
    assert verdict(fw.load(tmp_path / "model.fw"), rows) == "training rows"


def test_a_few_training_rows_among_new_ones_are_let_pass(model):
    assert verdict(model, pl.concat([TRAINING[:50], cases(1500, 1)])) == "as promised"


def test_new_rows_that_repeat_old_ones_by_nature_are_not_the_training_rows():
    def coarse(seed, steps):
        return cases(1500, seed).with_columns((pl.col("a", "b") * steps).round())

    for steps in (0.5, 2, 6, 15):
        model = fitted(coarse(0, steps), "bayes")
        assert {verdict(model, coarse(seed, steps)) for seed in range(1, 6)} == {"as promised"}
        assert verdict(model, coarse(0, steps).reverse()) == "training rows"


def test_the_sketch_hardly_tells_whether_one_row_was_trained_on():
    from foldwise.monitoring.sketch import row_hashes, sketch, training_sketch
    from foldwise.schema.frames import as_table

    table = as_table(np.random.default_rng(0).random((8000, 3)))
    sums, *_ = training_sketch(table.take(slice(4000)))
    evidence = [sketch(one, len(sums)) @ sums for one in row_hashes(table)[:, None]]
    assert 0.5 < roc_auc_score(np.arange(8000) < 4000, evidence) < 0.61
    # Knowing every other row leaves the noise.
    rest = sums - sketch(row_hashes(table)[1:4000], len(sums))
    assert rest.std() > 2


def test_a_released_model_knows_its_training_file_and_that_it_is_the_baseline(foldwise):
    customers = runpy.run_path(RELEASED / "write.py")["customers"]
    customers(400, seed=0).reverse().write_csv("train.csv", separator=";")
    for name, rows, words in [
        ("additive", "train.csv", "These are the training rows"),
        ("baseline", RELEASED / "new.csv", "This model is not to be used"),
    ]:
        ran = foldwise("validate", RELEASED / f"{name}.fw", rows, "--strict")
        assert ran.status == 3 and ran.out.startswith(words)


@pytest.mark.parametrize(("method", "signal"), [("baseline", 2.5), ("logistic", 0)])
def test_a_fitted_model_without_skill_is_not_to_be_used(method, signal):
    model = fitted(cases(400, 2, signal), method)
    assert verdict(model, cases(400, 1, signal)) == "not to be used"


@pytest.mark.parametrize("leaks", [False, True])
def test_a_model_carries_its_studys_verdict(leaks, tmp_path):
    def rows(seed):
        found = cases(400, seed, signal=0)
        return found.with_columns(b=(pl.col("late") == "yes") + pl.col("b") / 9) if leaks else found

    X, y = rows(0).drop("late"), rows(0)["late"]
    fw.compare(X, y, ["logistic"], folds=3, progress=False, out=tmp_path)
    validation = fw.validate(fw.load(tmp_path / "model.fw"), rows(1))
    found = validation.to_dict()
    assert (found["verdict"], validation.passed) == ("not to be used", False)
    assert found["summary"][1].startswith("Its study said: “" + ("Not until" if leaks else "No"))
    assert "as promised" not in validation.report(tmp_path / "page.html").read_text().lower()


@pytest.mark.parametrize("is_released", [False, True])
def test_averages_over_many_classes_are_seldom_worse_by_luck_and_still_catch_decay(is_released):
    random = np.random.default_rng(0)
    centres = 1.2 * random.standard_normal((77, 10))

    def blobs(n_rows, decay=0.0):
        labels, others = random.integers(77, size=(2, n_rows))
        clouds = np.where(random.random(n_rows) < decay, others, labels)
        return centres[clouds] + random.standard_normal((n_rows, 10)), labels

    model = fw.fit(*blobs(4000), "bayes")
    model = with_promise(model, class_totals=None) if is_released else model
    same = [fw.validate(model, *blobs(100)).to_dict()["measures"] for _ in range(40)]
    assert max(sum(each[name]["verdict"] == "worse" for each in same) for name in same[0]) <= 2
    decayed = [verdict(model, *blobs(100, 0.4), metric="f1_macro") for _ in range(10)]
    assert decayed.count("worse") >= 9


def test_the_mistakes_of_one_subject_count_as_one():
    def visits(n_subjects, seed):
        return cases(n_subjects, seed)[np.arange(20 * n_subjects) // 20]

    model = fitted(visits(1000, 0), groups=np.arange(20_000) // 20)
    assert sum(verdict(model, visits(50, seed)) == "worse" for seed in range(1, 41)) <= 2


def test_a_rare_class_is_judged_by_a_measure_that_sees_it():
    training, new = (cases(4000, seed, 1.0, -3.5) for seed in range(2))
    old = fitted(training.drop("a"))
    leading = with_promise(fitted(training), **accuracy_first(fitted(training)))
    for model in (leading, fw.LogisticRegression().fit(training["a", "b"], training["late"])):
        found = fw.validate(model, new, new["late"], against=old).to_dict()
        assert (found["metric"], found["against"]["verdict"]) == ("roc_auc", "better")
    assert verdict(leading, new) == "as promised"
    assert verdict(leading, new.with_columns(pl.col("late").reverse())) == "worse"
    found = fw.validate(leading, new, against=old, metric="accuracy").to_dict()
    assert found["against"]["verdict"] == "no clear difference"


def accuracy_first(model):
    promise = predictor_of(model).origin.promise
    order = np.argsort([name != "accuracy" for name in promise.names], kind="stable")
    return {"names": tuple(promise.names[at] for at in order), "values": promise.values[order]}


def test_a_metric_that_was_not_promised_leaves_the_verdict_to_one_that_was(model):
    found = fw.validate(model, cases(500, 1, signal=0.5), metric="f1_weighted").to_dict()
    assert (found["metric"], found["verdict"]) == ("f1_weighted", "worse")
    assert "goes by accuracy" in found["warnings"][0]["message"]


def test_a_promise_without_an_interval_still_catches_decay(model):
    values = predictor_of(model).origin.promise.values.copy()
    values[:, 1:] = np.nan
    validation = fw.validate(with_promise(model, values=values), cases(500, 1, signal=0.5))
    assert validation.to_dict()["verdict"] == "worse" and "nan" not in repr(validation)


def test_periods_that_differed_in_training_hide_no_decay():
    months = [cases(600, month, signal) for month, signal in enumerate([3, 3, 1, 9, 1.5, 9])]
    model = fitted(pl.concat(months), time=np.arange(3600) // 600)
    assert verdict(model, cases(2000, 10, signal=0.6)) == "worse"
    assert verdict(model, cases(2000, 10, signal=3)) == "as promised"


def test_the_promised_average_precision_of_many_classes_is_what_new_rows_get():
    random = np.random.default_rng(0)
    centres, y = random.normal(size=(80, 10)), random.integers(80, size=8_000)
    X = centres[y] + random.normal(size=(len(y), 10))
    model = fw.fit(X[:4_000], y[:4_000], "bayes")
    found = fw.validate(model, X[4_000:], y[4_000:]).to_dict()["measures"]["average_precision"]
    assert found["promised"]["value"] < found["value"] + 0.015
