"""A file of finished work, one JSON line each, from which a killed run resumes."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bayesieve.data.errors import InputError

_MARK = "bayesieve journal"


class OtherJobError(InputError):
    """The journal is that of other data or settings."""


class Journal:
    """The first line describes the job. Lines are only ever added, so a crash can spoil only the last."""

    def __init__(self, path: Path) -> None:
        self.path, self.job = path, None
        if path.is_dir():
            raise InputError(f"{path} is a folder. A checkpoint is a file, such as {path / 'targets.jsonl'}.")
        if path.exists() and path.stat().st_size:
            with path.open("rb") as file:
                first = _parsed(file.readline(10_000))
            if not isinstance(first, dict) or _MARK not in first:
                raise InputError(f"{path} is not a checkpoint, and stays as it is. Choose another name.")
            self.job = first[_MARK]

    def begin(self, job: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Start on this job, and return the entries of earlier runs of it."""
        if self.job is None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._write(json.dumps({_MARK: job}))
        elif changed := [key for key in job | self.job if job.get(key) != self.job.get(key)]:
            raise OtherJobError(
                f"{self.path} holds the targets of another job, which differs in: {', '.join(changed)}. "
                "Restore that to resume, or save this job elsewhere."
            )
        return self._entries()

    def add(self, entry: dict[str, Any]) -> None:
        """The line break comes first, so that an entry never continues a torn line."""
        self._write("\n" + json.dumps(entry))

    def _entries(self) -> Iterator[dict[str, Any]]:
        with self.path.open("rb") as file:
            yield from (entry for entry in map(_parsed, file) if entry and _MARK not in entry)

    def _write(self, text: str) -> None:
        with self.path.open("ab") as file:
            file.write(text.encode())


def _parsed(line: bytes) -> Any:
    try:
        return json.loads(line)
    except ValueError:
        return None
