from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.stats import fisher_exact

import foldwise as fw
from foldwise.monitoring.changes import two_share_p_values

pytestmark = pytest.mark.filterwarnings("ignore::foldwise.DataWarning")


def customers(n_rows, seed):
    random = np.random.default_rng(seed)
    strong, weak, idle = random.standard_normal((3, n_rows))
    return pl.DataFrame(
        {
            "idle": idle,
            "weak": weak,
            "strong": strong,
            "active": (random.random(n_rows) < 0.97) * 1,
            "plan": random.choice(["basic", "plus", "pro"], n_rows, p=[0.6, 0.3, 0.1]),
            "shop": [f"s{code}" for code in random.integers(60, size=n_rows)],
            "left": np.where(3 * strong + weak - 2 > random.logistic(size=n_rows), "yes", "no"),
        }
    )


def fitted(rows, method="logistic", settings=None, **options):
    return fw.fit(rows.drop("left"), rows["left"], method, settings, **options)


@pytest.fixture(scope="module")
def model():
    return fitted(customers(3000, 0))


def drifted(model, rows):
    found = fw.validate(model, rows).to_dict()
    return {
        each["column"]: [change["kind"] for change in each["changes"] if change["drifted"]]
        for each in found["drift"]
        if each["drifted"]
    }


def test_the_test_of_two_shares_is_near_fishers_and_seldom_bolder():
    random, ratios = np.random.default_rng(0), []
    for _ in range(300):
        n, m = random.choice([8, 40, 300, 5000], 2)
        a, b = random.binomial([n, m], random.choice([0.01, 0.1, 0.3, 0.5], 2))
        sides = (
            fisher_exact([[a, n - a], [b, m - b]], side).pvalue for side in ("less", "greater")
        )
        if 1e-8 < (exact := 2 * min(sides)) < 0.05:
            ratios.append(two_share_p_values(np.array([a / n]), np.array([b / m]), n, m)[0] / exact)
    assert len(ratios) > 50
    assert min(ratios) > 0.7 and max(ratios) < 3


FIFTH = pl.int_range(pl.len()) % 5 == 0


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (pl.col("idle") + 0.5, "values"),
        (pl.col("idle") * 2, "values"),
        (pl.when(FIFTH).then(0).otherwise("active").alias("active"), "values"),
        (pl.when(~FIFTH).then("idle"), "gaps"),
        (pl.col("plan").replace("plus", "pro"), "values"),
        (pl.when(FIFTH).then(pl.lit("free")).otherwise("plan").alias("plan"), "new_levels"),
    ],
)
def test_only_the_changed_column_drifts(model, change, kind):
    found = drifted(model, customers(1500, 1).with_columns(change))
    assert list(found) == [change.meta.output_name()]
    assert kind in found[change.meta.output_name()]


def test_many_small_levels_can_drift_together(model):
    rows = customers(4000, 1).filter(pl.col("shop").str.contains("[02468]$"))
    [shop, *_] = fw.validate(model, rows).to_dict()["drift"]
    assert shop["drifted"] and shop["changes"][0]["trait"] == "in the 30 levels that rose"


def test_a_change_is_told_in_true_shares(model):
    rows = customers(1000, 1).with_columns(pl.col("weak") + 1)
    change = fw.validate(model, rows).to_dict()["drift"][0]["changes"][0]
    side, cut = change["trait"].split()
    for when, frame in (("before", customers(3000, 0)), ("now", rows)):
        share = (
            frame["weak"] > float(cut) if side == "above" else frame["weak"] < float(cut)
        ).mean()
        assert change[when] == pytest.approx(share, abs=1e-3)


def test_columns_rank_by_what_the_model_leans_on_even_when_emptied(model):
    rows = customers(500, 1).with_columns(pl.col("idle") + 2, pl.col("weak") + 1, strong=None)
    assert list(drifted(model, rows)) == ["strong", "weak", "idle"]


@pytest.mark.parametrize(("n_train", "n_new"), [(40, 3000), (400, 10), (300, 300)])
def test_unshifted_files_seldom_raise_an_alarm(n_train, n_new):
    models = [fitted(customers(n_train, seed), "bayes") for seed in range(8)]
    files = [customers(n_new, 100 + seed).drop("left") for seed in range(40)]
    found = [fw.validate(models[at % 8], rows).to_dict() for at, rows in enumerate(files)]
    assert sum(each["drifted"] for each in found) <= 2


def test_a_trivial_shift_in_many_rows_is_significant_but_no_alarm():
    rows = customers(30_000, 0).select("strong", "left")
    found = fw.validate(fitted(rows), rows.drop("left") + 0.08).to_dict()
    assert found["drift"][0]["p_value"] < 1e-6
    assert found["passed"] and not found["drift"][0]["drifted"]


def test_rows_of_one_subject_count_as_one():
    def visits(seed):
        return customers(40, seed).drop("shop")[np.arange(1200) // 30]

    naive, grouped = (fitted(visits(0), groups=groups) for groups in (None, np.arange(1200) // 30))
    assert drifted(naive, visits(1)) and not drifted(grouped, visits(1))


def test_a_model_that_memorised_its_rows_raises_no_alarm_on_its_scores():
    rows = customers(1500, 0).select("weak", "idle", "left")
    found = fw.validate(fitted(rows, "knn", {"n_neighbors": 1}), customers(1500, 1)).to_dict()
    assert found["answers"]["drifted"] is False
    assert found["answers"]["held_out"]["decisions"]["yes"] < 0.1 < (rows["left"] == "yes").mean()


def test_decisions_that_move_are_an_alarm_and_predict_warns(model):
    rows = customers(800, 1).drop("left").with_columns(pl.col("strong") + 1.2)
    with pytest.warns(fw.DataWarning, match="differ grossly.*given 'yes' went from 2.% to"):
        flagged = (model.predict(rows) == "yes").mean()
    answers = fw.validate(model, rows).to_dict()["answers"]
    assert answers["drifted"] and answers["now"]["decisions"]["yes"] == flagged


def test_another_threshold_is_no_drift_and_no_broken_promise(model):
    found = fw.validate(model.with_decision(threshold=0.02), customers(1000, 1)).to_dict()
    assert (found["passed"], found["metric"]) == (True, "log_loss")
    assert found["measures"]["accuracy"]["promised"] is None
    assert [each["kind"] for each in found["warnings"]] == ["other_decision"]


def test_texts_drift_by_length_and_dates_by_their_days():
    def notes(seed, words=8, start=date(2024, 1, 1)):
        random = np.random.default_rng(seed)
        vocabulary = ["late", "fine", "rude", "kind", "slow", "parcel", "staff", "price"]
        texts = [" ".join(random.choice(vocabulary, words)) for _ in range(300)]
        days = [start + timedelta(int(day)) for day in random.integers(300, size=300)]
        return pl.DataFrame({"note": texts, "day": days, "left": ["rude" in t for t in texts]})

    model = fitted(notes(0), text=["note"])
    found = fw.validate(model, notes(1))
    assert found.passed and not found.warnings
    note, day = fw.validate(model, notes(1, 5, date(2024, 7, 1))).to_dict()["drift"]
    assert (note["column"], note["drifted"], day["drifted"]) == ("note", True, True)
    assert "characters" in note["changes"][0]["trait"] and "2024-" in day["changes"][0]["trait"]


@pytest.mark.parametrize(("before", "now"), [(pl.Float64, pl.Float32), (pl.Float32, pl.Float64)])
def test_another_precision_is_no_drift(before, now):
    def doses(seed, dtype):
        dose = np.random.default_rng(seed).choice([0.1, 0.2, 0.3], 1000)
        rows = customers(1000, seed).with_columns(dose=dose, depth=-40.7128 - dose / 100)
        return rows.cast({"dose": dtype, "depth": dtype})

    found = fw.validate(fitted(doses(0, before)), doses(1, now))
    assert found.passed and not found.warnings


def test_large_numbers_that_float32_would_merge_still_drift():
    def stamped(seed, later):
        return customers(1000, seed).with_columns(pl.col("idle") * 20 + 1.7e9 + later)

    assert list(drifted(fitted(stamped(0, 0)), stamped(1, 20))) == ["idle"]


def test_a_column_wholly_out_of_range_comes_first(model):
    rows = customers(2000, 1).with_columns(pl.col("strong", "weak") + 0.5, pl.col("idle") * 100)
    found = fw.validate(model, rows).to_dict()
    assert list(drifted(model, rows)) == ["idle", "strong", "weak"]
    assert "In 'idle', the share of rows outside -4 to 3.5 went from 0% to 9" in str(found)


def reviews(seed, n_words, letter="w"):
    random = np.random.default_rng(seed)
    words = random.integers(n_words, size=(500, 8))
    texts = [" ".join(f"{letter}{word:04}" for word in row) for row in words]
    return customers(500, seed).select("strong", "left", note=pl.Series(texts))


@pytest.mark.parametrize(("n_words", "method"), [(30, "tree"), (1000, "logistic")])
def test_unknown_words_of_the_same_length_are_drift(n_words, method, foldwise):
    model = fitted(reviews(0, n_words), method, text=["note"])
    assert not any(drifted(model, reviews(seed, n_words)) for seed in range(1, 6))
    foreign = reviews(1, n_words, "q")
    assert list(drifted(model, foreign)) == ["note"]
    assert list(drifted(model, pl.concat([foreign[:150], reviews(2, n_words)]))) == ["note"]
    fw.save(model, "model.fw")
    foreign.write_csv("new.csv")
    assert "'note' shifted" in foldwise("predict", "model.fw", "new.csv").err
    with pytest.warns(fw.DataWarning, match="'note' shifted"):
        model.predict(foreign)
