import json
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import foldwise as fw

pytestmark = pytest.mark.filterwarnings("ignore::foldwise.DataWarning")


def patients(n_rows, seed):
    """The marker says nothing of those aged 60 and over."""
    random = np.random.default_rng(seed)
    age, marker = random.integers(18, 70, n_rows), random.standard_normal(n_rows)
    ill = np.where(4 * marker * (age < 60) > random.logistic(size=n_rows), "yes", "no")
    days = [date(2024, 1, 1) + timedelta(int(day)) for day in random.integers(366, size=n_rows)]
    others = {"ward": random.integers(1, 13, n_rows), "seen": days, "ratio 1:2": age / 10}
    return pl.DataFrame({"marker": marker.round(3), "Age": age, **others, "ill": ill})


NEW = patients(1500, 1).with_columns(pl.when(pl.int_range(pl.len()) >= 9).then("Age"))


@pytest.fixture(scope="module")
def model():
    rows = patients(1000, 0)
    return fw.fit(rows["marker", "Age"], rows["ill"], "logistic")


def sizes(found):
    return {group["value"]: group["rows"] for group in found["groups"]}


def test_a_number_goes_in_a_few_bands_that_show_the_gap(model):
    found = fw.validate(model, NEW, by="Age").to_dict()
    *bands, missing = sizes(found).items()
    assert len(bands) == 5 and all(200 < rows < 400 for _, rows in bands) and missing == (None, 9)
    gap = next(gap for gap in found["gaps"] if gap["measure"] == "accuracy")
    assert gap["low"] > 0 and gap["lowest"] == bands[-1][0] == "60 and over"


AGE, SEEN = NEW["Age"], NEW["seen"]
BY_AGE = {
    "under 25": (AGE < 25).sum(),
    "25 to under 60": AGE.is_between(25, 59).sum(),
    "60 and over": (AGE >= 60).sum(),
    None: 9,
}
EXPECTED = {
    "Age:25,60": BY_AGE,
    "ratio 1:2:2.5": {
        "under 2.5": (NEW["ratio 1:2"] < 2.5).sum(),
        "2.5 and over": (NEW["ratio 1:2"] >= 2.5).sum(),
    },
    "seen:2024-07-01": {
        "before 2024-07-01": (date(2024, 7, 1) > SEEN).sum(),
        "2024-07-01 or later": (date(2024, 7, 1) <= SEEN).sum(),
    },
    "ward": {str(ward): rows for ward, rows in NEW["ward"].value_counts().rows()},
    "Age:each": {age and str(age): rows for age, rows in AGE.value_counts().rows()},
}


@pytest.mark.parametrize("by", [*EXPECTED, "Age", "seen", "ratio 1:2"])
def test_files_and_frames_give_the_same_groups(model, by, foldwise):
    fw.save(model, "model.fw")
    NEW.write_csv("new.csv", separator=";", decimal_comma=True, date_format="%d/%m/%Y")
    found = sizes(json.loads(foldwise("validate", "model.fw", "new.csv", "--by", by, "--json").out))
    for frame in (NEW, NEW.to_pandas()):
        given = sizes(fw.validate(model, frame, by=by).to_dict())
        assert list(given.values()) == list(found.values())
        assert given == EXPECTED[by] if by in EXPECTED else len(given.keys() - {None}) == 5
    in_notation = {"ratio 1:2:2.5": "under 2,5", "seen:2024-07-01": "before 01/07/2024"}
    assert by not in in_notation or in_notation[by] in found


def test_a_sorted_file_of_many_batches_gets_even_bands(model, foldwise, monkeypatch):
    monkeypatch.setattr("foldwise.io.parquet._BATCH_CELLS", 600)
    fw.save(model, "model.fw")
    NEW.sort("seen").write_parquet("new.parquet", row_group_size=100)
    found = json.loads(
        foldwise("validate", "model.fw", "new.parquet", "--by", "seen", "--json").out
    )
    assert sizes(found) == sizes(fw.validate(model, NEW, by="seen").to_dict())


def test_a_common_lowest_value_gets_a_band_of_its_own(model):
    spent = np.where(np.arange(len(NEW)) < 100, 100.0 + np.arange(len(NEW)), 0)
    assert sizes(fw.validate(model, NEW, by=spent).to_dict()) == {
        "under 100": 1400,
        "100 and over": 100,
    }


def test_a_study_goes_by_bands():
    study = fw.compare(
        NEW["marker", "Age"], NEW["ill"], ["bayes"], by="Age:25,60", folds=3, progress=False
    )
    assert list(sizes(study.to_dict()).items()) == list(BY_AGE.items())


def test_compare_goes_by_bands_of_a_column_that_it_drops(foldwise):
    NEW.write_csv("rows.csv")
    flags = ["--by", "Age:25,60", "--drop", "Age", "--by", "ratio 1:2:each", "--by", "seen"]
    ran = foldwise("compare", "rows.csv", "--target", "ill", "--methods", "bayes", *flags)
    assert ran.status == 0, ran.err
    groups = json.loads(Path("run/results.json").read_text())["groups"]
    assert [(each["value"], each["rows"]) for each in groups[:4]] == list(BY_AGE.items())
    assert len(groups) == 4 + 52 + 5


def test_a_small_group_at_one_end_does_not_hide_a_gap_between_large_ones():
    model = fw.DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"])
    sizes, right = {"a": 3000, "b": 3000, "c": 30}, {"a": 2400, "b": 2220, "c": 22}
    by = np.repeat(list(sizes), list(sizes.values()))
    is_right = np.concatenate([np.arange(sizes[name]) < right[name] for name in sizes])
    x = np.arange(len(by)) % 2
    y = np.where((x == 1) == is_right, "yes", "no")
    said = str(fw.validate(model, x[:, None], y, by={"site": by}))
    assert "0.733 for 'c' to 0.800 for 'a', with a clear gap between 'a' and 'b'" in said
