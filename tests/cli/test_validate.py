import gc
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import foldwise as fw
from foldwise.io.batch import RawBatch
from support import entries, rewrite

RELEASED = Path(__file__).parents[1] / "fixtures" / "notations"


def loans(n_rows, seed):
    random = np.random.default_rng(seed)
    debt, age = random.standard_normal((2, n_rows)).round(3)
    late = np.where(3 * debt - 2 > random.logistic(size=n_rows), "yes", "no")
    branch = random.choice(["007", "<b>$x$"], n_rows)
    return pl.DataFrame({"debt": debt, "age": age, "branch": branch, "late": late})


NEW = loans(400, 1)


@pytest.fixture
def validate(foldwise):
    rows = loans(600, 0)
    fw.save(fw.fit(rows["debt", "age"], rows["late"], "logistic"), "model.fw")

    def run(rows, *flags, model="model.fw"):
        rows.write_csv("new.csv")
        return foldwise("validate", model, "new.csv", *flags)

    return run


def results():
    return json.loads(Path("validation/validation.json").read_text())


def test_it_writes_a_page_and_what_python_gives(validate):
    fw.save(old := fw.fit(NEW["age"].to_frame(), NEW["late"], "bayes"), "old.fw")
    ran = validate(NEW, "--by", "branch", "--against", "old.fw", "--strict")
    assert ran.status == 0 and ran.out.startswith("As promised, with no drift.")
    in_python = fw.validate(fw.load("model.fw"), NEW, by="branch", against=old)
    written, expected = results(), in_python.to_dict()
    for found in (written, expected):
        del found["against"]["changed_rows"]
    assert written == expected
    changes = pl.read_csv("validation/validation-changes.csv")
    assert changes["line"].to_list() == (in_python.changes()["row"] + 2).to_list()
    page = Path("validation/validation.html").read_text()
    assert "&lt;b&gt;$x$" in page and "<b>$x$" not in page and 'class="absent"' not in page
    assert page.count("<svg") == 6
    assert validate(NEW, "--against", "old.fw").status == 0  # It replaces its own outputs.


def test_without_labels_it_tests_drift_and_strict_stops_on_it(validate, foldwise):
    shifted = NEW.drop("late").with_columns(pl.col("debt") + 1.2)
    assert validate(shifted, "--by", "branch").status == 0
    found = results()
    assert found["measures"] is found["calibration"] is found["against"] is None
    assert [(each["column"], each["drifted"]) for each in found["drift"]] == [
        ("debt", True),
        ("age", False),
    ]
    assert list(found["groups"][0]["measures"]) == ["selection_rate"]
    assert validate(shifted, "--strict").status == 3
    [line] = foldwise("predict", "model.fw", "new.csv").err.splitlines()
    assert "differ grossly" in line and "'debt' shifted" in line
    NEW.write_csv("new.csv")
    assert foldwise("predict", "model.fw", "new.csv").err == ""


def test_strict_stops_on_a_broken_promise_under_another_target(validate):
    rows = NEW.with_columns(outcome=pl.col("late").reverse())
    ran = validate(rows, "--target", "outcome", "--strict", "--json")
    assert ran.status == 3 and json.loads(ran.out)["verdict"] == "worse"


def test_one_class_gets_what_is_defined(validate):
    assert validate(NEW.filter(late="no"), "--by", "branch").status == 0
    found = results()
    assert found["measures"]["roc_auc"]["value"] is found["calibration"]["slope"] is None
    assert found["measures"]["specificity"]["value"] > 0.8
    assert "one_class" in [each["kind"] for each in found["warnings"]]


def test_unknown_labels_are_mistakes_and_unlabelled_rows_still_count_for_drift(validate, foldwise):
    labels = pl.Series(
        ["maybe"] * 10 + [None] * 90 + NEW["late"][100:].str.to_uppercase().to_list()
    )
    ran = validate(NEW.with_columns(late=labels), "--by", "branch", "--against", "model.fw")
    assert "'maybe' in 10 rows" in ran.err
    found, scored = results(), json.loads(foldwise("score", "model.fw", "new.csv", "--json").out)
    assert (found["rows"], found["labelled_rows"]) == (400, 310)
    for name, measure in scored["measures"].items():
        assert found["measures"][name]["value"] == pytest.approx(measure["value"])


@pytest.mark.parametrize(
    ("rows", "flags", "words"),
    [
        (NEW[:0], [], "no rows of data"),
        (NEW.drop("debt"), [], "lacks column 'debt'"),
        (NEW.with_columns(late=pl.lit("?!")), [], "the model's classes are 'no', 'yes'"),
        (NEW, ["--target", "lat"], "Did you mean 'late'?"),
        (NEW, ["--by", "brunch"], "Did you mean 'branch'?"),
        (NEW, ["--by", "debt:each"], "too many groups"),
        (NEW, ["--by", "debt:2,1"], "Give rising numbers"),
        (NEW, ["--by", "branch:1"], "does not hold numbers or dates"),
        (NEW, ["--by", "dept:1"], "Did you mean 'debt'?"),
        (NEW, ["--metric", "roc_acu"], "Did you mean 'roc_auc'?"),
        (NEW, ["--metric", "cost"], "needs costs"),
        (NEW, ["--out", "model.fw"], "is a file"),
    ],
)
def test_bad_input_gets_a_clear_error_and_writes_nothing(validate, rows, flags, words):
    ran = validate(rows, *flags)
    assert ran.status == 1 and words in ran.err
    assert not Path("validation").exists()


def test_a_users_file_is_never_replaced(validate):
    Path("validation.json").write_text('{"format": 1}')
    assert "not written by Foldwise" in validate(NEW, "--out", ".").err
    assert Path("validation.json").read_text() == '{"format": 1}'


def test_a_model_of_the_first_release_says_how_to_get_a_summary(foldwise):
    ran = foldwise("validate", RELEASED / "model.fw", RELEASED / "new.csv", "--strict")
    assert ran.status == 0 and "train it again" in ran.err
    assert results()["drift"] is None and results()["rows"] == 3


@pytest.mark.parametrize(("field", "other"), [("beyond", "level_rows"), ("histogram", "called")])
def test_a_damaged_summary_is_refused(validate, field, other):
    content = entries("model.fw")
    swapped = {f'"{field}":': f'"{other}":', f'"{other}":': f'"{field}":'}
    words = content["manifest.json"].decode().replace("{", "{ ").split(" ")
    content["manifest.json"] = " ".join(swapped.get(word, word) for word in words).encode()
    rewrite("model.fw", content)
    assert "its summary of" in validate(NEW).err


def test_compare_goes_by_a_column_that_it_drops(foldwise):
    NEW.write_csv("loans.csv")
    flags = ["--target", "late", "--methods", "bayes", "--by", "branch", "--drop", "branch"]
    assert "By 'branch': accuracy" in foldwise("compare", "loans.csv", *flags).out
    found = json.loads(Path("run/results.json").read_text())
    assert {g["value"]: g["rows"] for g in found["groups"]} == dict(
        NEW["branch"].value_counts().rows()
    )
    assert found["data"]["columns"] == ["debt", "age"]


def test_a_batch_is_freed_without_the_garbage_collector(validate):
    def n_batches():
        return sum(type(each) is RawBatch for each in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = n_batches()
        assert validate(NEW, "--by", "branch", "--against", "model.fw").status == 0
        assert n_batches() == before
    finally:
        gc.enable()
