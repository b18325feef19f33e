import gc
import weakref

import psutil
import pytest
import xarray as xr

import bayesieve as bs
from bayesieve.data import memory

VERSIONS = [
    ("0::/job/step", "job", "memory.max", "memory.current", "inactive_file"),
    ("4:memory:/absent", "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
]


@pytest.mark.parametrize(("line", "folder", "limit", "use", "cache"), VERSIONS)
def test_a_containers_limit_counts_less_the_cache_that_can_be_dropped(
    tmp_path, monkeypatch, line, folder, limit, use, cache
):
    (tmp_path / folder / "step").mkdir(parents=True)
    files = {limit: "5000\n", use: "3000\n", "memory.stat": f"anon 7\n{cache} 500\n", f"step/{limit}": "max"}
    for name, text in files.items():
        (tmp_path / folder / name).write_text(text)
    (tmp_path / "own").write_text(f"1:cpu:/\n{line}\n")
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    assert memory.available_memory() == 2500
    memory.require_memory(2000, "The draws", "Ask for less.")
    with pytest.raises(bs.InputError, match=r"The draws need about 3\.0 GB .* Ask for less"):
        memory.require_memory(3e9, "The draws", "Ask for less.")


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_AS"), reason="no limit on the address space here")
def test_a_limit_on_the_address_space_counts(monkeypatch):
    limit = psutil.Process().memory_info().vms + 10**7
    monkeypatch.setattr(psutil.Process, "rlimit", lambda process, resource: (limit, limit))
    assert memory.available_memory() < 10**8


def test_a_dropped_trace_is_freed_before_a_large_one_is_made():
    gc.disable()
    try:
        dropped = weakref.ref(xr.DataTree(children={"posterior": xr.DataTree()}))
        assert dropped() is not None
        memory.make_room(2 * memory.BYTES_BETWEEN_COLLECTIONS)
        assert dropped() is None
    finally:
        gc.enable()
