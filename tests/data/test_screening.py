"""Each warning is given where its fault is planted, and none on sound data."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import foldwise as fw
from foldwise.data.labels import as_labels
from foldwise.data.screening import screen
from foldwise.data.screening.leaks import _mistakes_by_vote
from foldwise.schema.frames import as_table
from support import real_table, shared

N = 400
RANDOM = np.random.default_rng(0)
Y = RANDOM.integers(2, size=N)
X = pl.DataFrame({"a": RANDOM.normal(Y), "b": RANDOM.choice(list("uvw"), N)})
NOISE = RANDOM.random(N)


def found(X, y=Y):
    return [(finding.kind, finding.column) for finding in fw.check_data(X, y)]


def screened(X, y=Y, **options):
    return screen(as_table(X), as_labels(y, len(y)), **options)


@pytest.mark.parametrize(("n_rows", "n_columns"), [(30, 5), (60, 800), (3000, 10)])
def test_noise_raises_no_warning(n_rows, n_columns):
    for seed in range(3):
        random = np.random.default_rng(seed)
        y = random.permutation(np.arange(n_rows) % 3)
        assert found(random.normal(size=(n_rows, n_columns)), y) == []
        assert found(random.integers(3, size=(n_rows, n_columns)), y) == []


def test_classes_of_equal_size_raise_no_false_leak():
    for n_classes in range(2, 8):
        y = np.arange(25 * n_classes) % n_classes
        assert found(np.random.default_rng(0).normal(size=(len(y), 3)), y) == []


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "house_votes", "credit_g"])
def test_a_strong_honest_column_is_no_leak(name):
    assert not {"leak", "identifier", "row_order"} & dict(found(*real_table(name))).keys()


@pytest.mark.parametrize(
    "values",
    [
        np.array(["kept", "left"])[Y],
        Y + NOISE / 2,
        np.where(Y == 1, NOISE, np.nan),
        np.where(np.arange(N) < 8, 1 - Y, Y),
    ],
    ids=["renamed", "threshold", "filled afterwards", "nearly"],
)
def test_a_column_that_gives_away_the_label_is_named_and_still_used(values):
    leaky = X.with_columns(c=values)
    assert found(leaky) == [("leak", "c")]
    assert screened(leaky).used == [0, 1, 2]


def test_the_vote_is_leave_one_out():
    random = np.random.default_rng(1)
    groups, codes = random.integers(30, size=90), random.choice(3, 90, p=[0.6, 0.3, 0.1])
    prior, mistakes = np.bincount(codes) / 91, 0
    for row in range(90):
        others = (groups == groups[row]) & (np.arange(90) != row)
        mistakes += (np.bincount(codes[others], minlength=3) + prior).argmax() != codes[row]
    assert _mistakes_by_vote(groups, codes) == mistakes


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("c", np.arange(N) + 1000, "identifier"),
        ("c", RANDOM.permutation(N), "identifier"),
        ("orderId", RANDOM.integers(10**9, size=N), "identifier"),
        ("Order no.", [None, *RANDOM.integers(10**9, size=N - 1).tolist()], "identifier"),
        ("c", [f"K-{row}" for row in range(N)], "identifier"),
        ("c", [f"it came on day {row} as promised" for row in range(N)], None),
        ("c", [f"It came on day {min(row, 12)} as promised." for row in range(N)], "free_text"),
        ("c", ["same"] * N, "constant"),
        ("c", [np.nan] * N, "empty"),
        ("paid", RANDOM.integers(10**9, size=N), None),
        ("Number of children", RANDOM.integers(5, size=N), None),
        ("hour", np.arange(N) % 24, None),
        ("c", [("yes", None)[row % 3 == 0] for row in range(N)], None),
        ("c", [f"I agree with point {row % 12} in full." for row in range(N)], None),
    ],
)
def test_columns_are_set_aside_with_a_reason_unless_asked_for(name, values, kind):
    wider = X.with_columns(pl.Series(name, values))
    assert found(wider) == ([(kind, name)] if kind else [])
    assert screened(wider).used == ([0, 1] if kind else [0, 1, 2])
    assert screened(wider, use=[name]).used == [0, 1, 2]


def test_a_lone_column_that_counts_up_is_used():
    assert screened(pl.DataFrame({"x": np.arange(N)})).used == [0]


def test_numbers_held_as_text_get_their_own_remedy():
    (finding,) = fw.check_data(
        X.with_columns(c=pl.Series(NOISE).cast(pl.String).cast(pl.Categorical)), Y
    )
    assert "convert it" in finding.message


def test_a_repeated_subject_suggests_grouping():
    visits = X.with_columns(patient=RANDOM.permutation(N) // 8)
    assert found(visits) == [("repeated_identifier", "patient")]
    assert screened(visits, groups=np.arange(N)).findings == []


def test_labels_that_follow_a_date():
    days = [date(2024, 1, 1) + timedelta(int(day)) for day in 20 * Y + 40 * NOISE]
    dated = X.with_columns(day=pl.Series(days))
    assert found(dated) == [("date_leak", "day")]
    assert screened(dated, times=np.arange(N)).findings == []


@pytest.mark.parametrize(
    "y",
    [np.sort(Y), np.arange(N) // 10 % 2, np.linspace(0.2, 0.8, 4000) > RANDOM.random(4000)],
    ids=["sorted", "runs", "trend"],
)
def test_labels_that_follow_row_order(y):
    noise = np.random.default_rng(1).random((len(y), 2))
    assert found(noise, y) == [("row_order", None)]
    assert screened(noise, y, times=np.arange(len(y))).findings == []


def test_duplicates_are_counted_even_under_new_identifiers():
    rows = np.r_[:N, :40]
    findings = fw.check_data(X[rows].with_row_index("id"), Y[rows])
    assert [finding.kind for finding in findings] == ["identifier", "duplicate_rows"]
    assert findings[1].message.startswith("40 of 440 rows")


def test_rare_classes_and_imbalance():
    y = np.where(NOISE < 0.9, "no", "yes")
    y[:3] = "odd"
    rare, imbalance = fw.check_data(X, y)
    assert (rare.kind, imbalance.kind) == ("rare_class", "imbalance")
    assert "'odd' (3 rows)" in rare.message
    assert f"'no' is right in {np.mean(y == 'no'):.1%}" in imbalance.message


def test_two_spellings_of_one_value_are_named():
    y = np.array(["Yes", "no", "yes."])[np.arange(N) % 3]
    column, labels = fw.check_data(X.with_columns(b=pl.Series(["U", *X["b"][1:]])), y)
    assert "'U', 'u'" in column.message
    assert "'Yes', 'yes.'" in labels.message


def test_a_wide_table_gets_few_warnings():
    findings = fw.check_data(np.c_[NOISE, np.zeros((N, 799))], Y)
    assert len(findings) == 6
    assert "794 more columns" in findings[-1].message


def test_the_penguins_bookkeeping_is_named():
    frame = fw.read_table(shared("files/penguins_raw.csv"))
    findings = fw.check_data(frame.drop("Species"), frame["Species"])
    messages = {(finding.kind, finding.column): finding.message for finding in findings}
    assert {("identifier", "Sample Number"), ("identifier", "Individual ID")} <= messages.keys()
    assert "against 44%" in messages["date_leak", "Date Egg"]
    assert "groups=" in messages["repeated_key", "Individual ID"]


def test_copies_inside_one_class_are_named():
    random = np.random.default_rng(0)
    X = np.vstack([random.normal(size=(10_000, 5)), random.normal(size=(30, 5)).repeat(4, axis=0)])
    y = np.repeat(["no", "yes"], [10_000, 120])
    [message] = [f.message for f in fw.check_data(X, y) if f.kind == "copies_in_class"]
    assert message.startswith("90 of the 120 rows of class 'yes'")


def test_a_rare_class_may_repeat_coarse_values_by_chance():
    X = np.random.default_rng(0).integers(0, 3, size=(10_000, 3))
    y = (X[:, 0] == 0) & (X[:, 1] == 0) & (np.arange(10_000) % 10 == 0)
    assert not {"copies_in_class", "duplicate_rows"} & {f.kind for f in fw.check_data(X, y)}


def _pairs(joint):
    words = [a + b + c for a in "bdfgk" for b in "aeiou" for c in "pr"]
    return [joint.join(pair) for pair in np.random.default_rng(0).choice(words, (400, 2))]


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("job title", _pairs(" "), "text"),
        ("product name", _pairs(" "), "text"),
        ("Customer Name", _pairs(" "), "identifier"),
        ("contact", _pairs("@"), "identifier"),
        ("job title", _pairs(" ")[:80] * 5, "feature"),
        ("order", [f"Order number {row}" for row in range(400)], "identifier"),
    ],
)
def test_short_strings_are_text_if_they_are_rare_and_their_words_recur(name, values, role):
    assert screen(as_table(pl.DataFrame({name: values})), None).roles == [role]
