import datetime

import pytest

from jaxnn.data.encoding import fit_encoding
from jaxnn.data.tabular import read_table, table_dataset
from jaxnn.errors import InputError
from tests.support.tables import NAMES, ROWS, assert_clean_dataset, fit_text, format_csv

openpyxl = pytest.importorskip("openpyxl")

TYPED_ROWS = [[int(age), float(income), *rest] for age, income, *rest in ROWS]


def write_workbook(path, **rows_by_sheet):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def test_read_workbook_skips_cover_sheets_titles_and_totals(tmp_path):
    rows = [[], ["Loans"], [], NAMES, *TYPED_ROWS, ["Total", 34000]]
    dataset = table_dataset(
        write_workbook(tmp_path / "book.xlsx", cover=[], notes=[["Exported in May"]], loans=rows)
    )
    assert_clean_dataset(dataset)
    assert dataset.inputs.get_row_numbers()[0] == 5 and "sheet 'loans'" in dataset.notes[0]


def test_read_workbook_selects_sheet_by_override_or_model(tmp_path):
    path = write_workbook(tmp_path / "book.xlsx", notes=[["a", "b"], [1, 2]], loans=[NAMES, *TYPED_ROWS])
    for sheet in ("Loans", 2, "2"):
        assert_clean_dataset(table_dataset(path, sheet=sheet))
    schema = fit_encoding(table_dataset(path, sheet=2).inputs).input_schema
    assert read_table(path, schema).names == tuple(NAMES)
    with pytest.raises(InputError, match="no sheet 'sales'.*'notes', 'loans'"):
        table_dataset(path, sheet="sales")


def test_read_workbook_gives_same_features_as_csv(tmp_path):
    start = datetime.datetime(2024, 1, 1)
    rows = [["when", "time", "member", "code", "size", "y"]] + [
        [
            start + datetime.timedelta(hours=31 * n),
            datetime.time(n, 30),
            n % 2 == 0,
            f"0{n % 3}a",
            n * 1.125,
            n % 2,
        ]
        for n in range(12)
    ]
    rows[3][4] = "#DIV/0!"
    encoder = fit_encoding(table_dataset(write_workbook(tmp_path / "book.xlsx", data=rows)).inputs)
    assert encoder.to_json()["columns"] == fit_text(tmp_path, format_csv(rows)).to_json()["columns"]


def test_read_workbook_refuses_oversized_range(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"], workbook.active["XFD1000000"] = 1, 1
    workbook.save(tmp_path / "book.xlsx")
    with pytest.raises(InputError, match="limit is 100,000,000"):
        read_table(tmp_path / "book.xlsx")


def test_read_workbook_ignores_formatted_empty_cells_beyond_limit(tmp_path):
    workbook = openpyxl.load_workbook(
        path := write_workbook(tmp_path / "book.xlsx", loans=[NAMES, *TYPED_ROWS])
    )
    workbook.active["XFD1048576"].number_format = "0.00"
    workbook.save(path)
    assert_clean_dataset(table_dataset(path))
