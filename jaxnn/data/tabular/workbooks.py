"""Excel and OpenDocument workbooks. A sheet is converted to CSV text, so that the same rules apply."""

import csv
import datetime
import io
import re
import zipfile
from dataclasses import replace
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from jaxnn._utils.formatting import format_list, normalize_text, quote_value
from jaxnn.data.schema import InputSchema, ReadOptions
from jaxnn.data.tabular.delimited import read_delimited
from jaxnn.data.tabular.table import Table, check_byte_count, check_column_count
from jaxnn.errors import InputError

# python-calamine allocates a sheet's whole range of values, and refuses one above its limit with this message.
_CELL_LIMIT_PATTERN = re.compile(r"Cell limit exceeded \((\d+) cells requested, max (\d+)\)")


def read_workbook(path: Path, schema: InputSchema | None, options: ReadOptions) -> Table:
    """Read the sheet `options.sheet`, else the model's sheet, else the first visible sheet with several columns.

    Raises:
        InputError: If the file is not a readable workbook, has no such sheet, or exceeds a limit.
    """
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                check_byte_count(sum(member.file_size for member in archive.infolist()))
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheet = _select_sheet(workbook, options.sheet, schema)
            sheet_names = workbook.sheet_names
    except (CalamineError, zipfile.BadZipFile) as error:
        if match := _CELL_LIMIT_PATTERN.search(str(error)):
            raise InputError(
                f"A sheet's values span {int(match[1]):,} cells, and the limit is {int(match[2]):,}. "
                "Delete stray values outside the table, or use fewer rows."
            ) from error
        raise InputError(
            f"It is an archive, or a workbook that is damaged or encrypted ({error}). Unpack it, or save it again."
        ) from error
    check_column_count(sheet.width)
    decimal = options.decimal or "."
    text = io.StringIO()
    text.write("\n" * (sheet.start or (0, 0))[0])  # Row numbers count the empty rows above the used range.
    csv.writer(text).writerows([_format_cell(cell, decimal) for cell in row] for row in sheet.to_python())
    table = read_delimited(text.getvalue().encode(), schema, replace(options, delimiter=",", decimal=decimal))
    notes = table.notes
    if len(sheet_names) > 1 and options.sheet is None:
        notes = (
            f"Read sheet {quote_value(sheet.name)} of {format_list(sheet_names)}. Pass sheet= for another.",
            *notes,
        )
    return replace(table, layout=replace(table.layout, separator="", sheet=sheet.name), notes=notes)


def _select_sheet(
    workbook: CalamineWorkbook, sheet: str | int | None, schema: InputSchema | None
) -> CalamineSheet:
    names = workbook.sheet_names
    if sheet is not None:
        for name in names:
            if isinstance(sheet, str) and normalize_text(name) == normalize_text(sheet):
                return _load_sheet(workbook, name)
        if str(sheet).isdecimal() and 1 <= int(sheet) <= len(names):
            return _load_sheet(workbook, names[int(sheet) - 1])
        raise InputError(
            f"It has no sheet {quote_value(sheet)}. Give a position from 1 to {len(names)}, "
            f"or one of {format_list(names, 20)}."
        )
    if schema and schema.layout and schema.layout.sheet in names:
        return _load_sheet(workbook, schema.layout.sheet)
    single_column_sheets = []
    for metadata in workbook.sheets_metadata:
        is_visible = metadata.visible == SheetVisibleEnum.Visible
        if is_visible and (candidate := _load_sheet(workbook, metadata.name)).height:
            if candidate.width > 1:
                return candidate
            single_column_sheets.append(candidate)
    if single_column_sheets:
        return single_column_sheets[0]
    raise InputError("It holds no rows on any visible sheet. Check that the export finished.")


def _format_cell(value: object, decimal: str) -> str:
    match value:
        case float():
            return repr(value).removesuffix(".0").replace(".", decimal)
        case datetime.timedelta():
            return _format_cell(value.total_seconds(), decimal)
    return str(value)


def _load_sheet(workbook: CalamineWorkbook, name: str) -> CalamineSheet:
    return workbook.get_sheet_by_name(name, load_merged_cells=False)
