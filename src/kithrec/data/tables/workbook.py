"""One sheet of a workbook."""

import io
import re
import zipfile
from xml.etree import ElementTree

import polars as pl

from kithrec.data.tables.layout import HEAD_ROWS, find_table
from kithrec.data.tables.raw import Raw, check_expansion, check_width, is_dense, listed, numbered, quoted
from kithrec.data.tables.roles import locate
from kithrec.data.tables.source import Source
from kithrec.data.tables.values import id_text
from kithrec.errors import InputError, unknown

MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # A zip archive, or the old xls.
_FILLED_CELL = re.compile(rb'[<:]c [^>]*?\br="([A-Z]{1,3}\d{1,9})"[^>]*(?<!/)><(?!/)')


def read_sheet(name: str, source: Source, data: bytes, words: frozenset[str]) -> Raw:
    import fastexcel

    try:
        archive = zipfile.ZipFile(io.BytesIO(data)) if data.startswith(b"PK") else None
        check_expansion(name, len(data), sum(part.file_size for part in archive.infolist()) if archive else 0)
        book = fastexcel.read_excel(data)
        sheets, asked = book.sheet_names, str(source.sheet or "")
        if (position := locate(asked, sheets) if asked else 0) is None:
            raise InputError(f"{name}: {unknown('sheet', asked, sheets)}")
        unchosen = len(sheets) > 1 and not asked
        notes = [f"{name}: read the first of the sheets {listed(sheets)}; see --sheet"] if unchosen else []
        name = name if len(sheets) == 1 else f"{name}, sheet {quoted(sheets[position])}"
        if archive and "xl/workbook.xml" in archive.namelist():
            _check_extent(name, _sheet_xml(archive, position))
        frame = book.load_sheet(position, header_row=None, skip_rows=0, dtypes="string").to_polars()
    except (fastexcel.FastExcelError, zipfile.BadZipFile, ElementTree.ParseError, LookupError) as error:
        raise InputError(f"{name} is no workbook that can be read; unpack a zip archive first ({error})") from error
    check_width(name, frame.width)
    frame = frame.select(column.name for column in frame if column.count())
    rows = [[id_text(cell or "") for cell in row] for row in frame.head(HEAD_ROWS).rows()]
    first, header, skipped = find_table(name, source, rows, words)
    columns = [column[first:].alias(header[at] if header else numbered(at)) for at, column in enumerate(frame)]
    return Raw(name, source, columns, lambda row: f"row {first + row + 1}", bool(header), True, None, notes + skipped)


def _sheet_xml(archive: zipfile.ZipFile, position: int) -> bytes:
    sheet = ElementTree.fromstring(archive.read("xl/workbook.xml")).findall("{*}sheets/{*}sheet")[position]
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.attrib["Target"] for link in links}
    target = targets[next((value for name, value in sheet.items() if name.endswith("}id")), "")]
    return archive.read(target[1:] if target.startswith("/") else f"xl/{target}")


def _check_extent(name: str, xml: bytes) -> None:
    """fastexcel makes room for the whole rectangle around a sheet's values, and aborts the process if there is none."""
    cells = pl.Series(_FILLED_CELL.findall(xml), dtype=pl.Binary).cast(pl.String)
    if cells.is_empty():
        return
    rows, letters = cells.str.extract(r"(\d+)").cast(pl.Int64).to_numpy(), cells.str.extract(r"(\D+)").unique()
    last = max(letters, key=lambda column: (len(column), column))
    width = sum((ord(letter) - ord("@")) * 26**power for power, letter in enumerate(reversed(last)))
    if not is_dense(int(rows.max()), width, len(cells)):
        raise InputError(
            f"{name}: {len(cells):,} values are spread as far as row {rows.max():,} and column {last}; "
            "delete the cells that lie outside the table"
        )
