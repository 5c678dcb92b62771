"""A row goes by the number that its file gives it."""

import json
import re
from pathlib import Path

import pytest
import xlsxwriter

ODD = 21  # The one row with the wrong label.


@pytest.fixture(params=["d.csv", "d.xlsx"])
def data(request, tmp_path):
    """A file with a title and an unlabelled row, its word for rows, and the odd row's number."""
    rows = [[f"P-{n:03}", n % 2 * 10 + n / 100, "ab"[n % 2 != (n == ODD)]] for n in range(60)]
    rows[3][2] = ""
    rows = [["Patients"], [], ["patient_id", "dose", "y"], *rows]
    (tmp_path / "d.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    with xlsxwriter.Workbook(tmp_path / "d.xlsx") as book:
        sheet = book.add_worksheet()
        for at, row in enumerate(rows):
            sheet.write_row(at, 0, row)
    return request.param, "line" if request.param == "d.csv" else "row", ODD + 4


def test_the_report_gives_the_files_number_and_the_identifier(foldwise, data):
    name, unit, number = data
    flags = ["--target", "y", "--methods", "logistic", "--keep-rows"]
    assert foldwise("compare", name, *flags).status == 0
    cells = re.findall(
        r"<t[hd]\b[^>]*>([^<]*)<",
        Path("run/report.html").read_text().rpartition("The rows most confidently wrong")[2],
    )
    assert (cells[0], cells[4]) == (unit.capitalize(), "patient_id")
    assert cells[cells.index(f"P-{ODD:03}") - 4] == str(number)


def test_an_explanation_gives_the_files_numbers(foldwise, data):
    name, unit, number = data
    foldwise("fit", name, "--target", "y", "--method", "knn", "--set", "n_neighbors=1")
    told = json.loads(foldwise("explain", "model.fw", name, "--row", ODD + 1, "--json").out)
    assert told["in_file"] == {unit: number}
    assert told["members"][0]["terms"][0]["source"] == f"training {unit} {number}"
