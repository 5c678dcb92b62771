"""Small files that expand are refused before they do."""

import gzip
import io
import subprocess
import sys
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

import foldwise as fw

LONG, N_ROWS = "x" * 32_000, 200_000
UNDER_A_CAP = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 * 2**30, 2 * 2**30))
import foldwise
for path in sys.argv[1:]:
    try:
        print(foldwise.read_table(path).shape)
    except ValueError as error:
        print(error)
"""


def write_sheet(path, rows):
    """A workbook whose one shared string is long, and whose rows are the given XML."""
    with xlsxwriter.Workbook(plain := io.BytesIO()) as book:
        book.add_worksheet().write(0, 0, LONG)
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            sheet = f"<worksheet><sheetData>{rows}</sheetData></worksheet>"
            new.writestr(name, sheet if name.endswith("sheet1.xml") else old.read(name))


def write_open_document(path):
    cell = '<table:table-cell office:value="1" table:number-columns-repeated="9000"/>'
    row = f'<table:table-row table:number-rows-repeated="900000">{cell}</table:table-row>'
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="a">{row}</table:table>')


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
def test_files_that_expand_are_refused_under_a_cap_on_memory(tmp_path):
    first = '<row><c r="A1"><v>1</v></c></row>'
    write_sheet(tmp_path / "corner", first + '<row><c t="n" r="XFD1048576"><v>1</v></c></row>')
    write_sheet(
        tmp_path / "unaddressed", first + f"<row r='999999'>{'<c><v>1</v></c>' * 999}</row>"
    )
    write_sheet(tmp_path / "shared", '<row><c t="s"><v>0</v></c></row>' * N_ROWS)
    write_open_document(tmp_path / "repeated")
    column = pa.DictionaryArray.from_arrays(np.zeros(N_ROWS, np.int32), [LONG])
    pq.write_table(pa.table({"x": column}), tmp_path / "categories")
    pq.write_table(pa.table({"x": column}), tmp_path / "dictionary", store_schema=False)
    pq.write_table(pa.table({"x": ["x" * 110_000_000]}), tmp_path / "page", compression="zstd")
    shared = pa.table({"x": pa.chunked_array([[LONG] * 1000] * 10)})
    pq.write_table(
        shared, tmp_path / "prefixes", use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY"
    )
    million = b"1,2\n" * 250_000
    (tmp_path / "gzip").write_bytes(gzip.compress(million) * 5_000)
    with zipfile.ZipFile(tmp_path / "zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("t.csv", million * 110)

    paths = sorted(tmp_path.iterdir())
    ran = subprocess.run(
        [sys.executable, "-c", UNDER_A_CAP, *paths], capture_output=True, text=True
    )
    assert (ran.returncode, ran.stderr) == (0, "")
    for path, line in zip(paths, ran.stdout.splitlines(), strict=True):
        assert "The limit is 100 MB" in line, path.name


def test_a_category_may_repeat_in_parquet_without_limit(tmp_path):
    column = pa.DictionaryArray.from_arrays(np.zeros(1_200_000, np.int32), ["x" * 90])
    pq.write_table(pa.table({"x": column}), tmp_path / "data")
    assert fw.read_table(tmp_path / "data").shape == (1_200_000, 1)
