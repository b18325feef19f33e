"""Text files and workbooks as a header and rows of strings."""

import bz2
import csv
import gzip
import lzma
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, CellError

from bayesieve.data.errors import InputError, listing, unknown_name
from bayesieve.data.readers.spelling import cell_text, is_gap, looks_numeric

type Line = tuple[int, str]
type Row = tuple[int, list[str]]

OPENERS: dict[str, Any] = {".gz": gzip.open, ".bgz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
HEAD_ROWS, HEAD_SIZE = 200, 200_000
TITLE_ROWS = 20
TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}
_UNIT = re.compile(r"\s*(|-|[(\[]\D.*[)\]])\s*")


@dataclass
class Grid:
    """A header and the rows under it, each as wide as the header and with its number in the file."""

    header: list[str]
    head: list[Row]  # The first few rows, which `rows` yields too.
    rows: Iterator[Row]
    header_line: int
    notes: list[str]

    def headerless(self, names: Iterable[str] = ()) -> "Grid":
        """Put the header back among the rows. Columns beyond these `names` are left without one."""
        self.notes.append(f"There is no header: row {self.header_line} holds data.")
        header = [*names, *[""] * len(self.header)][: len(self.header)]
        return replace(self, header=header, rows=chain([(self.header_line, self.header)], self.rows))


@contextmanager
def reading(path: Path, folder: str = "") -> Iterator[None]:
    """Turn whatever goes wrong with a file into an error that names it, once."""
    if not path.exists():
        raise unknown_name(str(path), sorted(map(str, path.parent.glob("*"))), "file")
    name = folder + (path.name or path.resolve().name)
    try:
        yield
    except InputError as error:
        raise InputError(
            str(error) if str(error).startswith((f"{name}: ", f"{name} ")) else f"{name}: {error}"
        ) from None
    except UnicodeError as error:
        raise InputError(
            f"{name} is not text in the expected encoding ({error}). Save it as UTF-8, or give "
            "--encoding: cp1252 for CSV from Excel on Windows, utf-16 for its Unicode text."
        ) from None
    except (OSError, EOFError, ValueError, CalamineError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{name} can't be read: {error}") from error


def text_lines(path: Path, encoding: str) -> Iterator[Line]:
    """The numbered lines of a plain or compressed file."""
    line = 0
    with OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=encoding) as stream:
        try:
            for line, text in enumerate(stream, 1):
                yield line, text
        except EOFError:
            raise InputError(f"The compressed file is cut short after row {line}.") from None


def text_rows(lines: Iterable[Line], delimiter: str | None = None) -> Iterator[Row]:
    """Split lines into cells."""
    lines = iter(lines)
    if not (head := _head(lines)):
        return
    delimiter, line = delimiter or _delimiter([text for _, text in head]), head[0][0]
    texts = (text.strip() if delimiter == " " else text for _, text in chain(head, lines))
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield line, cells
            line = head[0][0] + reader.line_num
    except csv.Error as error:
        raise InputError(f"Row {line} can't be split into cells; is a quote left open? ({error})") from None


def workbook_rows(path: Path, sheet: str | None, notes: list[str]) -> Iterator[Row]:
    """The rows of one sheet: the named one, or else the largest."""
    with CalamineWorkbook.from_path(path) as workbook:
        names = workbook.sheet_names
        if sheet is not None and sheet not in names:
            raise unknown_name(sheet, names, "sheet")
        sheets = (
            workbook.get_sheet_by_name(x, load_merged_cells=False) for x in ([sheet] if sheet else names)
        )
        chosen = max(sheets, key=lambda each: each.height * each.width)
        if sheet is None and (others := [name for name in names if name != chosen.name]):
            notes.append(
                f"Read the largest sheet, {chosen.name!r}; --sheet chooses another ({listing(others)})."
            )
        rows: Any = chosen.to_python(skip_empty_area=False, preserve_errors=True)
    return enumerate(
        ([x.value if isinstance(x, CellError) else cell_text(x) for x in row] for row in rows), 1
    )


def find_table(rows: Iterable[Row], notes: list[str]) -> Grid:
    """Find the header under any title, and check each later row against it."""
    filled = (row for row in rows if any(map(str.strip, row[1])))
    if not (head := _head(filled)):
        raise InputError("The file is empty.")
    if start := _header_place([cells for _, cells in head]):
        notes.append(f"The header is row {head[start][0]}; the text above it was skipped.")
    (line, header), *body = head[start:]
    header, below = [" ".join(name.split()) for name in header], [cells for _, cells in body]
    if not body:
        raise InputError(f"There is a header ({listing(header, 3)}) but no data under it.")
    named = {cells[0] for cells in below if len(cells) == len(header) + 1}
    if 2 * len(named) > len(body) and max(map(_reach, below)) > len(header):
        header = ["", *header]  # R's write.table puts no cell above the row names.
    header = header[: max(map(_reach, [header, *below]))]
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


def _delimiter(lines: list[str]) -> str:
    """The first that splits all rows alike, or most. `csv.Sniffer` trips on titles and decimal commas."""
    lines = [re.sub(r'"[^"]*"', "_", x) for x in lines if x.strip() and not x.startswith("#")] or lines

    def evenness(mark: str) -> tuple[bool, float]:
        counts = Counter(len(line.split()) - 1 if mark == " " else line.count(mark) for line in lines)
        share = max((rows for count, rows in counts.items() if count), default=0) / len(lines)
        return (False, 0.3 * (share > 0.5)) if mark == " " else (share == 1, min(share, 0.5))

    return max("\t;,| ", key=evenness)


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
    first = next(i for i in range(comments, len(rows)) if 2 * sizes[i] >= max(sizes[comments:]))
    wider = next((i for i in range(first, len(rows))[:TITLE_ROWS] if sizes[i] > sizes[first]), None)
    return wider if wider and _names_columns(rows[wider:]) else first


def _names_columns(rows: list[list[str]]) -> bool:
    """Whether the first row reads as names: no numbers, and nothing that recurs under it."""
    columns = [[cell.strip().casefold() for cell in cells] for cells in zip(*rows, strict=False)]
    if any(looks_numeric(top) or is_gap(top) or (top and top in below) for top, *below in columns):
        return False
    return any(len(set(below)) < len(below) or any(map(looks_numeric, below)) for _, *below in columns)


def _checked(rows: Iterator[Row], header: list[str], notes: list[str]) -> Iterator[Row]:
    width = len(header)
    for place, (line, cells) in enumerate(rows):
        first = cells[0].strip()
        if first.startswith("#") and not any(map(looks_numeric, cells[1:])) and 2 * _filled(cells) <= width:
            notes.append(f"Skipped the comment in row {line}.")
        elif len(cells) != width and (len(cells) < width or _reach(cells) > width):
            raise InputError(
                f"Row {line} has {len(cells)} cells (starting {first[:40]!r}), but the header has {width}. "
                "Is the file cut short, or does it hold a note, a stray quote or a stray delimiter?"
            )
        elif place == 0 and all(map(_UNIT.fullmatch, cells)) and set(cells) != {"-"}:
            notes.append(f"Skipped row {line}, which holds units.")
        elif first.casefold() in TOTALS and all(looks_numeric(cell) or not cell for cell in cells[1:]):
            notes.append(f"Skipped row {line}, which starts with {first!r}.")
        elif first == header[0] and cells[:width] == header and not all(map(looks_numeric, header[1:])):
            notes.append(f"Skipped row {line}, which repeats the header.")
        else:
            yield line, cells[:width]
