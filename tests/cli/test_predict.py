import gzip
import tracemalloc
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest

import foldwise as fw
from foldwise.io import parquet, sources
from foldwise.io.writers import write_batches
from support import mixed_table, shared

pytestmark = pytest.mark.filterwarnings("ignore::foldwise.DataWarning")


def as_text(source):
    return pl.read_csv(source, infer_schema=False)


@pytest.fixture
def rows(foldwise):
    """Rows saved as data.csv, with model.fw fitted to them."""
    X, y = mixed_table()
    rows = X.with_columns(label=pl.Series(y), id=pl.format("00{}", pl.int_range(len(y))))
    rows.write_csv("data.csv")
    assert foldwise("fit", "data.csv", "--target", "label", "--method", "bayes").status == 0
    return rows


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(sources, "_BLOCK_LENGTH", 1000)
    monkeypatch.setattr(parquet, "_BATCH_CELLS", 250)


@pytest.fixture
def telco(foldwise):
    """Predict for the training rows of Telco after a change."""
    rows = as_text(shared("files/Telco-Customer-Churn.csv")).head(1500)
    rows.write_csv("telco.csv")
    assert foldwise("fit", "telco.csv", "--target", "Churn", "--method", "bayes").status == 0

    def predict(*changes):
        rows.with_columns(changes).write_csv("new.csv")
        return foldwise("predict", "model.fw", "new.csv")

    return predict


@pytest.mark.parametrize("source", ["data.csv", "data.parquet"])
@pytest.mark.parametrize("out", ["o.csv", "o.tsv", "o.csv.gz", "o.parquet", "o.xlsx"])
def test_batches_give_the_models_answers_in_order(foldwise, rows, small_batches, source, out):
    rows.write_parquet("data.parquet")
    ran = foldwise("predict", "model.fw", source, "--keep", "ID", "--out", out)
    assert (ran.status, ran.out, ran.err) == (0, "", f"Wrote 120 predictions to {out}.\n")
    scored, model = fw.read_table(out), fw.load("model.fw")
    assert scored.columns == ["id", "prediction", "p_a", "p_b", "p_c"]
    assert scored["id"].equals(rows["id"])
    assert scored["prediction"].to_list() == model.predict(rows).tolist()
    np.testing.assert_allclose(scored[:, 2:].to_numpy(), model.predict_proba(rows), rtol=1e-9)


def test_the_form_of_the_new_file_does_not_matter(foldwise, rows):
    expected = foldwise("predict", "model.fw", "data.csv").out
    assert len(expected.splitlines()) == 121
    rows.drop("label", "id")[:, ::-1].rename(str.upper).write_csv("reordered.csv")
    rows.write_csv("european.csv", separator=";", decimal_comma=True)
    rows.drop("label").write_csv("headless.csv", include_header=False)
    Path("packed").write_bytes(gzip.compress(Path("data.csv").read_bytes()))
    for name in ("reordered.csv", "european.csv", "headless.csv", "packed"):
        assert foldwise("predict", "model.fw", name).out == expected, name


def test_a_row_alone_is_read_as_it_was_in_training(foldwise):
    lines = [f"{n % 2 + 1:02};{n + 1}/02/2024;{n},250;{'ab'[n % 2]}" for n in range(1, 25)]
    lines[-1] = lines[-1].replace(",250", ",5")
    Path("all.csv").write_text("\n".join(["code;day;amount;y", *lines]))
    foldwise("fit", "all.csv", "--target", "y", "--method", "bayes")
    Path("one.csv").write_text("code;day;amount\n" + lines[0][:-2])
    whole, alone = (foldwise("predict", "model.fw", name) for name in ("all.csv", "one.csv"))
    assert (alone.err, alone.out.splitlines()) == ("", whole.out.splitlines()[:2])


def test_names_that_are_numbers_are_not_scored_as_a_row(foldwise):
    rows = pl.DataFrame(np.random.default_rng(0).random((30, 2)), ["400", "402"])
    rows.with_columns(y=pl.Series(list("ab" * 15))).write_csv("all.csv")
    rows.write_csv("new.csv")
    foldwise("fit", "all.csv", "--target", "y", "--method", "bayes")
    assert len(foldwise("predict", "model.fw", "new.csv").out.splitlines()) == 31


def test_a_bare_estimator_fitted_on_an_array_takes_columns_by_position(foldwise):
    fw.save(fw.NaiveBayes().fit([[0, 5], [1, 6], [10, 5], [11, 6]], [3, 3, 7, 7]), "bare.fw")
    Path("new.csv").write_text("name,u,v\nann,10,5\nbo,1,5\n")
    scored = as_text(foldwise("predict", "bare.fw", "new.csv", "--keep", "name").out.encode())
    assert scored[:, :2].rows() == [("ann", "7"), ("bo", "3")]


def test_a_number_turned_text_is_read_as_the_number(telco):
    amount = pl.col("TotalCharges")
    assert telco(amount.str.replace(r"^(\d)", "$$${1}")) == telco()
    ran = telco(amount.replace("29.85", "29.85 USD"))
    assert (ran.status, ran.out) == (1, "")
    assert "'TotalCharges' must hold numbers, but holds '29.85 USD' in line 2" in ran.err


def test_changed_units_get_a_warning_with_both_ranges(telco):
    assert telco().err == ""
    ran = telco(pl.col("tenure").cast(int) * 30)
    assert "'tenure' runs from 0 to 2160, against 0 to " in ran.err


def test_changed_spelling_gives_the_same_result_and_a_warning(telco):
    ran = telco(pl.col("Contract").str.to_lowercase())
    assert ran.out == telco().out
    assert "'Contract' holds 'month-to-month', 'one year', 'two year'" in ran.err


def test_warnings_are_gathered_over_batches(foldwise, rows, small_batches):
    rows.with_columns(colour=pl.lit("teal")).write_csv("new.csv")
    (warning,) = foldwise("predict", "model.fw", "new.csv").err.splitlines()
    assert "'colour' holds 'teal' in 120 of 120 rows" in warning


AWKWARD = ["=1+1", "@cmd", "<script>", "[/b]", "$x^{$", "数据", "<r>&</r>", "007", "NA", 'a,"b"']


def test_users_text_stays_text(foldwise, rows):
    kept = {"=sum": AWKWARD, "prediction": AWKWARD, "*": ["-1.50"] * 10}
    rows[:10].hstack(pl.DataFrame(kept)).write_csv("new.csv")
    flags = ["predict", "model.fw", "new.csv", "--keep-all", "--out"]

    ran = foldwise(*flags, "o.csv")
    assert ran.err.count(".xlsx") == 2
    assert as_text("o.csv")[:, 5:8].rows() == pl.DataFrame(kept).rows()
    assert as_text("o.csv").columns[5:9] == ["=sum", "prediction_", "*", "prediction"]

    assert "Warning" not in foldwise(*flags, "o.xlsx").err
    cells = openpyxl.load_workbook("o.xlsx").active["F"]
    assert [(cell.value, cell.data_type) for cell in cells] == [
        (t, "s") for t in ["=sum", *AWKWARD]
    ]


@pytest.mark.parametrize("out", ["o.csv", "o.parquet", "o.xlsx", "-"])
def test_a_failure_midway_leaves_no_output(foldwise, rows, small_batches, out):
    Path("bad.csv").write_text(Path("data.csv").read_text() + "9 lb,red,1,a,7\n" + "1,red,1,a,7\n")
    Path("o.csv").write_text("earlier")
    before = sorted(Path().iterdir())
    ran = foldwise("predict", "model.fw", "bad.csv", "--out", out)
    assert (ran.status, ran.out) == (1, "")
    assert "'9 lb' in line 122" in ran.err
    assert (sorted(Path().iterdir()), Path("o.csv").read_text()) == (before, "earlier")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("renamed.csv", "lacks column 'weight', which the model needs. Did you mean 'wieght'?"),
        ("data.csv --keep lable", "Did you mean 'label'"),
        ("data.csv --keep id,size", "Repeat the flag"),
        ("data.csv --out data.csv", "overwrite"),
        ("data.csv --out o.json", "End the name in .csv"),
        ("data.csv --out .", "is a folder"),
        ("absent.csv", "no file"),
    ],
)
def test_a_mistake_gets_one_message(foldwise, rows, arguments, message):
    rows.rename({"weight": "wieght"}).write_csv("renamed.csv")
    ran = foldwise("predict", "model.fw", *arguments.split())
    assert (ran.status, ran.out, len(ran.err.splitlines())) == (1, "", 1)
    assert message in ran.err


def test_too_many_rows_for_a_sheet_are_refused(tmp_path):
    with pytest.raises(ValueError, match="1,048,575 rows"):
        write_batches([pl.DataFrame({"x": range(600_000)})] * 2, tmp_path / "o.xlsx")
    assert list(tmp_path.iterdir()) == []


def test_ten_times_the_rows_take_the_same_memory(foldwise, rows, monkeypatch):
    """This sees what Python and NumPy hold; benchmarks/streaming.py measures the process."""
    monkeypatch.setattr(sources, "_BLOCK_LENGTH", 100_000)

    def peak(copies):
        pl.concat([rows] * copies).write_csv("many.csv")
        tracemalloc.start()
        try:
            assert foldwise("predict", "model.fw", "many.csv", "--out", "o.csv").status == 0
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(60) * 1.3 > peak(600)
