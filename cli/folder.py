"""Results on disk: whole or absent, never over earlier ones unasked, and safe to open in a spreadsheet."""

import os
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from bayesieve.data.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

CHECKPOINT = "targets.jsonl"
MANIFEST = ".results"  # Lists what a run wrote, which is all that a later one may remove.
STAGING = ".bayesieve-"  # Begins the name of a folder of unfinished results.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def choose_folder(out: Path | None, table: Path, command: str, overwrite: bool) -> Path:
    """Where the results will go. Whatever would stop them from being written is an error now."""
    if out is None:
        default_name = f"{table.name.split('.')[0]}-{command}"
        names = chain([default_name], (f"{default_name}-{number}" for number in count(2)))
        out = next(Path(name) for name in names if overwrite or not Path(name).exists())
    _refuse_occupied(out, overwrite)
    existing = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        raise InputError(f"{out} can't be written, since {existing} is not a writable folder.")
    return out


@contextmanager
def results_folder(out: Path, overwrite: bool, keep: str | None = None) -> Iterator[Path]:
    """A hidden folder to write in. Its files appear in `out` only once all of them are complete."""
    out.parent.mkdir(parents=True, exist_ok=True)
    staging = (out if out.is_dir() else out.parent) / f"{STAGING}{uuid4().hex[:8]}"
    try:
        staging.mkdir()
        yield staging
        (staging / MANIFEST).write_text("\n".join(sorted(file.name for file in staging.iterdir())))
        _refuse_occupied(out, overwrite, staging)  # Another run may have finished meanwhile.
        with _uninterrupted():
            if not out.exists():
                staging.rename(out)
                return
            earlier = {*_listed(out), *_left_by_a_killed_run(out, staging), CHECKPOINT} - {keep}
            for file in [file for file in out.iterdir() if file.name in earlier]:
                file.unlink()
            (out / MANIFEST).unlink(missing_ok=True)
            for name in [*_listed(staging), MANIFEST]:  # The manifest goes last, and marks a finished run.
                (staging / name).replace(out / name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def write_whole(path: Path, text: str) -> None:
    """Write one file, which is never seen half-written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid4().hex[:8]}")
    try:
        partial.write_text(text, encoding="utf-8", newline="")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def as_csv(table: "pd.DataFrame") -> str:
    """The table without its index. Text that a spreadsheet would run as a formula gets a leading quote."""
    safe = table.apply(lambda column: column if column.dtype.kind in "biuf" else column.map(_as_text))
    return safe.rename(columns=_as_text).to_csv(index=False, float_format="%.6g", lineterminator="\n")


def write_csv(path: Path, table: "pd.DataFrame") -> None:
    write_whole(path, for_excel(as_csv(table)))


def for_excel(text: str) -> str:
    """Excel shows "TGF-β" properly only after a byte-order mark, which plain ASCII is better without."""
    return text if text.isascii() else "\ufeff" + text


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell


def _refuse_occupied(out: Path, overwrite: bool, staging: Path | None = None) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. --out takes a folder.")
    if overwrite or not out.exists():
        return
    names = {entry.name for entry in out.iterdir() if not entry.name.startswith(STAGING)}
    if names - _left_by_a_killed_run(out, staging):
        raise InputError(f"The folder {out} is not empty. Choose another --out, or add --overwrite.")


def _listed(folder: Path) -> list[str]:
    return (folder / MANIFEST).read_text().splitlines() if (folder / MANIFEST).exists() else []


def _left_by_a_killed_run(out: Path, own: Path | None) -> set[str]:
    """The files that a run had moved into `out` when it was killed, before its manifest followed."""
    others = [] if (out / MANIFEST).exists() else [each for each in out.glob(f"{STAGING}*") if each != own]
    return {name for other in others for name in _listed(other) if not (other / name).exists()}


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ignore Ctrl-C for the instant that the last renames take."""
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
