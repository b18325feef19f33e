"""Text files and workbooks as a header and rows of strings."""

import bz2
import csv
import gzip
import lzma
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from python_calamine import CalamineWorkbook, CellError

from bayesieve.data.errors import InputError, listing, unknown_name
from bayesieve.data.readers.spelling import MISSING_WORDS, looks_numeric

type Line = tuple[int, str]
type Row = tuple[int, list[str]]

WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
DELIMITERS = "\t;,|"
HEAD_ROWS, HEAD_SIZE = 200, 200_000
TITLE_ROWS = 20
_UNIT = re.compile(r"|-|[(\[]\D.*[)\]]")
TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}


@dataclass
class Grid:
    """A header and the rows under it, each as wide as the header and with its number in the file."""

    header: list[str]
    head: list[Row]  # The first few rows, which `rows` yields too.
    rows: Iterator[Row]
    header_line: int
    notes: list[str]


def text_lines(path: Path, encoding: str) -> Iterator[Line]:
    """The numbered lines of a plain or compressed file."""
    with OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=encoding) as stream:
        yield from enumerate(stream, 1)


def text_rows(lines: Iterable[Line], delimiter: str | None = None) -> Iterator[Row]:
    """Split lines into cells, at the delimiter that gives the first rows an even width."""
    lines = iter(lines)
    head = _head(lines)
    if not head:
        return
    delimiter = delimiter or _delimiter([text for _, text in head])
    reader = _split((text for _, text in chain(head, lines)), delimiter)
    line = head[0][0]
    try:
        for cells in reader:
            yield line, cells
            line = head[0][0] + reader.line_num
    except csv.Error as error:
        raise InputError(f"Row {line} can't be split into cells; is a quote left open? ({error})") from None


def sheet_names(path: Path) -> list[str]:
    with CalamineWorkbook.from_path(path) as workbook:
        return workbook.sheet_names


def workbook_rows(path: Path, sheet: str | None, notes: list[str]) -> Iterator[Row]:
    """The rows of one sheet: the named one, or else the largest."""
    with CalamineWorkbook.from_path(path) as workbook:
        names = workbook.sheet_names
        if sheet is not None and sheet not in names:
            raise unknown_name(sheet, names, "sheet")
        sheets = (
            workbook.get_sheet_by_name(name, load_merged_cells=False)
            for name in (names if sheet is None else [sheet])
        )
        chosen = max(sheets, key=lambda each: each.height * each.width)
        if sheet is None and len(names) > 1:
            others = listing([name for name in names if name != chosen.name])
            notes.append(f"Read the largest sheet, {chosen.name!r}; --sheet chooses another ({others}).")
        rows: Any = chosen.to_python(skip_empty_area=False, preserve_errors=True)
    return ((line, [cell_text(cell) for cell in cells]) for line, cells in enumerate(rows, 1))


def cell_text(cell: Any) -> str:
    """A typed cell as it would be written."""
    if isinstance(cell, CellError):
        return cell.value
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def find_table(rows: Iterable[Row], notes: list[str]) -> Grid:
    """Find the header under any title, and check each later row against it."""
    filled = (row for row in rows if any(map(str.strip, row[1])))
    head = _head(filled)
    if not head:
        raise InputError("The file is empty.")
    start = _header_place([cells for _, cells in head])
    if start:
        notes.append(f"The header is row {head[start][0]}; the text above it was skipped.")
    line, header = head[start][0], [" ".join(name.split()) for name in head[start][1]]
    body = head[start + 1 :]
    if not body:
        raise InputError(f"There is a header ({listing(header, 3)}) but no data under it.")
    if _lacks_corner(header, [cells for _, cells in body]):
        header = ["", *header]
    reach = max(_reach(cells) for cells in [header, *(cells for _, cells in body)])
    header = header[:reach]
    checked = _checked(chain(body, filled), header, notes)
    first = list(islice(checked, len(body)))
    return Grid(header, first, chain(first, checked), line, notes)


def _head[T: (Line, Row)](items: Iterator[T]) -> list[T]:
    """The first lines or rows: enough to judge the layout, and few of a very wide table."""
    head, size, entries = [], 0, 0
    for item in items:
        head.append(item)
        if "".join(item[1][:1])[:1] != "#":
            size, entries = size + len(item[1]), entries + 1
        if entries >= HEAD_ROWS or (size > HEAD_SIZE and entries >= TITLE_ROWS):
            break
    return head


def _split(lines: Iterable[str], delimiter: str) -> Any:
    if delimiter == " ":
        lines = (line.strip() for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _delimiter(lines: list[str]) -> str:
    lines = [line for line in lines if line.strip() and not line.startswith("#")] or lines
    evenness = {delimiter: _evenness(lines, delimiter) for delimiter in DELIMITERS}
    best = max(evenness, key=evenness.__getitem__)
    # Decimal commas make a row as even as its delimiter does, so a comma must win by more than a title.
    for delimiter in "\t;":
        if best == "," and evenness[delimiter] > 0.5:
            return delimiter
    return " " if evenness[best] < 0.3 and _evenness(lines, " ") > 0.5 else best


def _evenness(lines: list[str], delimiter: str) -> float:
    """The share of rows that have the commonest width, or R's header of one cell less."""
    try:
        widths = [len(cells) for cells in _split(lines, delimiter)]
    except csv.Error:
        widths = [line.count(delimiter) + 1 for line in lines]
    counts = Counter(width for width in widths if width > 1)
    if not counts:
        return 0
    width, count = counts.most_common(1)[0]
    if delimiter == ";" and not any(";" in line and not re.search(r"\d", line) for line in lines):
        count *= count == len(widths) or width > 2  # Else a semicolon inside a text column.
    return (count + (widths[0] == width - 1)) / len(widths)


def _filled(cells: list[str]) -> int:
    return sum(map(bool, map(str.strip, cells)))


def _reach(cells: list[str]) -> int:
    """The width without empty cells at the end."""
    return next((end for end in range(len(cells), 0, -1) if cells[end - 1].strip()), 0)


def _header_place(rows: list[list[str]]) -> int:
    """The first row that is neither a comment nor a title."""
    sizes = [_filled(cells) for cells in rows]
    comments = next((i for i, cells in enumerate(rows) if not cells[0].startswith("#")), 0)
    if comments and sizes[comments - 1] >= sizes[comments] > 1 and not _names_columns(rows[comments:]):
        return comments - 1
    widest = max(sizes[comments:])
    first = next(i for i in range(comments, len(rows)) if 2 * sizes[i] >= widest)
    for later in range(first + 1, min(first + TITLE_ROWS, len(rows))):
        if sizes[later] > sizes[first]:
            return later if _names_columns(rows[later:]) else first
    return first


def _names_columns(rows: list[list[str]]) -> bool:
    """Whether the first row reads as names: no numbers, and nothing that recurs under it."""
    columns = [[cell.strip().casefold() for cell in cells] for cells in zip(*rows, strict=False)]
    if any(looks_numeric(top) or (top and (top in below or top in MISSING_WORDS)) for top, *below in columns):
        return False
    return any(len(set(below)) < len(below) or any(map(looks_numeric, below)) for _, *below in columns)


def _lacks_corner(header: list[str], body: list[list[str]]) -> bool:
    """Whether the header has no cell above the row names, as R's write.table leaves it."""
    longer = [cells for cells in body if len(cells) == len(header) + 1]
    named = len({cells[0] for cells in longer}) == len(longer)
    return 2 * len(longer) > len(body) and named and any(cells[-1].strip() for cells in longer)


def _checked(rows: Iterator[Row], header: list[str], notes: list[str]) -> Iterator[Row]:
    width = len(header)
    for line, cells in rows:
        first = cells[0].strip()
        if first.startswith("#") and not any(map(looks_numeric, cells[1:])) and 2 * _filled(cells) <= width:
            notes.append(f"Skipped the comment in row {line}.")
        elif len(cells) < width or _reach(cells) > width:
            raise InputError(
                f"Row {line} has {len(cells)} cells (starting {first[:40]!r}), but the header has {width}. "
                "Is the file cut short, or does it hold a note, a stray quote or a stray delimiter?"
            )
        elif all(_UNIT.fullmatch(cell.strip()) for cell in cells) and len(set(cells) - MISSING_WORDS - {""}):
            notes.append(f"Skipped row {line}, which holds units.")
        elif first.casefold() in TOTALS and all(looks_numeric(cell) or not cell for cell in cells[1:]):
            notes.append(f"Skipped row {line}, which starts with {first!r}.")
        elif first == header[0] and cells[:width] == header and not all(map(looks_numeric, header[1:])):
            notes.append(f"Skipped row {line}, which repeats the header.")
        else:
            yield line, cells[:width]
