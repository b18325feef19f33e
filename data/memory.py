"""How much memory this process may still take, so that a job that can't fit is refused before the work."""

import gc
import math
from collections.abc import Iterator
from pathlib import Path

import psutil

from bayesieve.data.errors import InputError

BYTES_BETWEEN_COLLECTIONS = 2e8
_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For each version of control groups: the files of the limit and the use, and the cache that can be dropped.
_GROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}
_NO_LIMIT = 2**62  # version 1 writes a number near 2**63 for none
_claimed = 0.0


def available_memory() -> float:
    """The bytes left by the machine, by a container's or a batch job's limit, and by ``ulimit -v``."""
    return max(0.0, min(psutil.virtual_memory().available, _left_by_ulimit(), *_left_by_groups()))


def require_memory(needed: float, what: str, advice: str) -> None:
    """Refuse a job that needs more bytes than are available. ``what`` is the subject of "need"."""
    if needed > available_memory():
        gc.collect()
        if needed > (available := available_memory()):
            raise InputError(
                f"{what} need about {needed / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB is "
                f"available. {advice}"
            )


def make_room(size: float) -> None:
    """Free dropped traces before this many bytes are taken for another.

    A DataTree's nodes refer to each other, so only the collector frees it, which is blind to its size.
    """
    global _claimed
    _claimed += size
    if _claimed > BYTES_BETWEEN_COLLECTIONS:
        _claimed = 0.0
        gc.collect()


def _left_by_ulimit() -> float:
    if not hasattr(psutil, "RLIMIT_AS"):
        return math.inf
    process = psutil.Process()
    limit, _ = process.rlimit(psutil.RLIMIT_AS)
    return math.inf if limit == psutil.RLIM_INFINITY else limit - process.memory_info().vms


def _left_by_groups() -> Iterator[float]:
    """The room in this process's control group, and in each one above it."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller in _GROUP_FILES:
            group = Path(path.lstrip("/"))
            for folder in (group, *group.parents):
                yield _left_in(_GROUPS / controller / folder, *_GROUP_FILES[controller])


def _left_in(folder: Path, limit: str, use: str, cache: str) -> float:
    try:
        if (most := int((folder / limit).read_text())) > _NO_LIMIT:
            return math.inf
        left = most - int((folder / use).read_text())
        counts = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
    except (OSError, ValueError):  # no such group here, or the limit is "max"
        return math.inf
    return left + int(counts.get(cache, 0))
