"""`predict` as a list to act on: ranked rows, suggestions, and rows left for a person."""

import io

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import foldwise as fw
from foldwise.explanation import reasons
from foldwise.io import sorting
from foldwise.model import batch


def customers(n_rows, names=("no", "yes"), seed=0):
    """Few distinct rows, so that probabilities tie."""
    random = np.random.default_rng(seed)
    codes = random.integers(len(names), size=n_rows)
    towns = np.array(["Ås", "Bø", "Os", None])[(codes + random.integers(3, size=n_rows)) % 4]
    return pl.DataFrame(
        {
            "id": [f"{row:04}" for row in range(n_rows)],
            "spend": random.normal(codes).round(1),
            "town": pl.Series(towns.tolist(), dtype=pl.String),
            "y": np.array(names)[codes],
        }
    )


@pytest.fixture
def predict(foldwise, monkeypatch, request):
    """With batches and runs so small that every ranking is a merge of many."""
    names = getattr(request, "param", ("no", "yes"))
    rows = customers(200, names)
    fw.save(fw.fit(rows["spend", "town"], rows["y"], "bayes"), "m.fw")
    customers(250, names, 1).with_columns(pl.col("town").replace("Bø", "Å")).write_csv("new.csv")
    monkeypatch.setattr(batch, "_MOST_SCORES", 80)
    monkeypatch.setattr(sorting, "_RUN_BYTES", 3_000)
    monkeypatch.setattr(sorting, "_BLOCKS_PER_RUN", 5)
    monkeypatch.setattr(sorting, "_BLOCKS_AT_ONCE", 2)

    def run(*flags):
        ran = foldwise("predict", "m.fw", "new.csv", "--keep", "id", *flags)
        if ran.status or "--out" in flags:
            return ran.err
        return pl.read_csv(io.StringIO(ran.out), schema_overrides={"id": pl.String})

    return run


def test_a_ranked_list_is_the_stable_sort_of_the_plain_one(predict):
    plain = predict().with_row_index("row", 2)
    for flags, by in ((), "p_yes"), (("--positive", "no"), "p_no"):
        expected = plain.sort(by, descending=True, maintain_order=True)
        assert_frame_equal(predict("--ranked", *flags), expected, check_dtypes=False)
    for limit, n_rows in {"2%": 5, "0.1": 25, "7": 7, "0.01%": 1, "100%": 250, "999": 250}.items():
        found = predict("--limit", limit, "--positive", "no")
        assert_frame_equal(found, expected.head(n_rows), check_dtypes=False)


@pytest.mark.parametrize("limit", ["0", "-3", "2.5", "101%", "few", "nan"])
def test_a_limit_that_is_none_is_refused(predict, limit):
    assert "Give --limit a whole number" in predict(f"--limit={limit}")


def test_only_rows_that_are_given_are_explained_and_for_the_class_ranked(predict, monkeypatch):
    plain, sizes, explain = predict("--reasons", 2, "--threshold", 0), [], reasons.reasons_for
    monkeypatch.setattr(
        reasons, "reasons_for", lambda *given: sizes.append(len(given[1])) or explain(*given)
    )
    found = predict("--limit", 180, "--reasons", 2)
    assert sum(sizes) == 180 and "no" in found["prediction"]
    expected = plain.sort("p_yes", descending=True, maintain_order=True).head(180)
    assert_frame_equal(found["id", "reason_1", "reason_2"], expected["id", "reason_1", "reason_2"])


@pytest.mark.parametrize("out", ["list.parquet", "list.xlsx"])
def test_kept_columns_keep_their_types_through_the_sort(predict, out):
    said = predict("--keep-all", "--limit", 30, "--out", out)
    assert "30 predictions, likeliest 'yes' first" in said
    found = pl.read_parquet(out) if "parquet" in out else pl.read_excel(out)
    expected = customers(250, seed=1)[(found["row"] - 2).to_list()]
    assert_frame_equal(found["id", "spend"], expected["id", "spend"])


@pytest.mark.parametrize("predict", [("a", "b", "c", "d")], indirect=True)
def test_suggestions_and_abstaining_follow_the_probabilities(predict):
    chances, names = predict().select("^p_.$").to_numpy(), np.array([*"abcd"])
    top = predict("--top-classes", 2, "--abstain-below", 0.5)
    assert top.columns == ["id", "prediction", "class_1", "p_1", "class_2", "p_2"]
    np.testing.assert_array_equal(top["p_1", "p_2"], np.sort(chances)[:, :-3:-1])
    np.testing.assert_array_equal(top["class_1", "class_2"], names[chances.argsort()[:, :-3:-1]])
    expected = np.where(chances.max(axis=1) < 0.5, None, top["class_1"])
    assert top["prediction"].to_list() == expected.tolist() and 0 < top["prediction"].count() < 250
    with pytest.warns(fw.DataWarning):
        in_python = fw.load("m.fw").predict_top(fw.read_table("new.csv"), 2)
    np.testing.assert_array_equal(in_python, top["class_1", "class_2"])
    assert "--positive" in predict("--ranked") and "1 to 4" in predict("--top-classes", 5)
    assert predict("--ranked", "--positive", "c")["p_c"].is_sorted(descending=True)
