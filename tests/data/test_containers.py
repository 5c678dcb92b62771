"""Archives, JSON, statistical packages, and formats that are refused by name."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import sys
import tarfile
import zipfile
from datetime import date

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import foldwise as fw

pytestmark = pytest.mark.filterwarnings("error::foldwise.DataWarning")

TABLE = pd.DataFrame(
    {"size": [1.5, 2.125, 3.0, 4.5], "town": ["Köln", "Oslo", "Köln", "Bonn"], "y": list("abab")}
)
CSV = TABLE.to_csv(index=False).encode()
ROWS = list(TABLE.itertuples(index=False, name=None))


def zipped(**files):
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return saved.getvalue()


def saved_by(write):
    write(saved := io.BytesIO())
    return saved.getvalue()


SAME = {
    "zip": zipped(**{"d/t.csv": CSV, "__MACOSX/d/._t.csv": b"\0", "README.txt": b"Hello"}),
    "zipped Parquet": zipped(t=TABLE.to_parquet()),
    "zipped xlsx": zipped(t=saved_by(lambda file: TABLE.to_excel(file, index=False))),
    "gzipped zip": gzip.compress(zipped(t=CSV)),
    "bzip2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "Excel's Unicode text": TABLE.to_csv(index=False, sep="\t").encode("utf-16"),
    "big-endian UTF-16": b"\xfe\xff" + CSV.decode().encode("utf-16-be"),
    "JSON lines": TABLE.to_json(orient="records", lines=True).encode(),
    "JSON under a key": json.dumps({"n": 4, "results": TABLE.to_dict("records")}).encode(),
    "JSON of columns": json.dumps(TABLE.to_dict("list"), indent=2).encode("utf-16"),
    "JSON of lists": json.dumps([list(TABLE), *ROWS]).encode(),
    **{
        f"JSON by {orient}": TABLE.to_json(orient=orient).encode()
        for orient in ("records", "columns", "index", "split")
    },
    "JSON by table": TABLE.to_json(orient="table", index=False).encode(),
}


@pytest.mark.parametrize("form", SAME)
def test_a_table_is_the_same_in_any_container(table_of, monkeypatch, form):
    table = table_of(SAME[form])
    assert (table.columns, table.rows()) == (list(TABLE), ROWS)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SAME[form])))
    assert fw.read_table("-").equals(table)


def test_a_named_encoding_outranks_a_mark_that_looks_like_another(table_of):
    assert table_of(CSV.decode().encode("utf-32"), encoding="utf-32").rows() == ROWS


def test_json_records_may_nest_and_lack_keys(table_of):
    lines = '{"a": {"b": 1, "c": "2024-01-31"}, "y": "p"}\n\n{"a": null, "y": "q", "z": 0.5}\n'
    assert table_of(lines).to_dict(as_series=False) == {
        "a.b": [1, None],
        "a.c": [date(2024, 1, 31), None],
        "y": ["p", "q"],
        "z": [None, 0.5],
    }


@pytest.mark.parametrize("format_", ["sav", "dta", "xport", "por"])
def test_statistical_files_give_their_value_labels(tmp_path, format_):
    frame = pd.DataFrame({"SIZE": [1.5, np.nan, 3.0], "TOWN": ["a", "", "b"], "Y": [1, 2, 1]})
    has_labels = format_ in ("sav", "dta")
    labels = {"variable_value_labels": {"Y": {1: "no", 2: "yes"}}} if has_labels else {}
    getattr(pyreadstat, f"write_{format_}")(frame, tmp_path / "data", **labels)
    assert fw.read_table(tmp_path / "data", target="Y").to_dict(as_series=False) == {
        "SIZE": [1.5, None, 3.0],
        "TOWN": ["a", None, "b"],
        "Y": ["no", "yes", "no"] if has_labels else [1, 2, 1],
    }


def test_a_labelled_code_among_measurements_is_missing(tmp_path):
    ages = [*range(20, 60), 99]
    labels = {"age": {99: "Refused"}}
    pyreadstat.write_sav(pd.DataFrame({"age": ages}), tmp_path / "d", variable_value_labels=labels)
    with pytest.warns(fw.DataWarning, match="'Refused' in row 41"):
        assert fw.read_table(tmp_path / "d")["age"].to_list() == [*ages[:-1], None]


def test_the_missing_extra_is_named(table_of, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(ValueError, match=r"SPSS.*foldwise\[stats\]"):
        table_of(b"$FL2@(#) SPSS DATA FILE")


def tarred(file):
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("t.csv"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (saved_by(TABLE.to_feather), "Feather"),
        (saved_by(lambda file: np.save(file, np.ones(3))), "NumPy"),
        (saved_by(tarred), "tar archive"),
        (pickle.dumps(ROWS, protocol=4), "Pickle"),
        (b"\x89PNG\r\n\x1a\n" + bytes(20), "Portable Network Graphics"),
        (TABLE.to_html().encode(), "web page"),
        (zipped(**{"word/document.xml": b""}), "Word"),
        (zipped(**{"train.csv": CSV, "test.csv": CSV}), "several files: 'train.csv', 'test.csv'"),
        (zipped(t=zipped(t=zipped(t=CSV))), "within archives"),
        (b'{"a": 1}\n{"a": 2,}\n', "not valid JSON at line 2"),
        (b'{"a": 1}\n3\n', "line 2 .* as a row"),
        (b"[" * 100_000, "deeply nested"),
        (b"<stata_dta>cut short", "not a readable Stata"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_table_is_refused_by_name(table_of, content, message):
    with pytest.raises(ValueError, match=message):
        table_of(content)


def test_a_model_is_refused_by_name(tmp_path):
    fw.save(fw.NaiveBayes().fit(TABLE[["size"]], TABLE["y"]), tmp_path / "b")
    with pytest.raises(ValueError, match="Foldwise model file"):
        fw.read_table(tmp_path / "b")


@pytest.mark.parametrize("name", ["BMI", "MZ", "FORM", "ID3"])
def test_text_is_not_taken_for_a_format_that_starts_alike(table_of, name):
    with pytest.raises(ValueError, match="encoding='cp1252'"):
        table_of(f"{name},âge\n1,2\n".encode("cp1252"))
