import os
import subprocess
import sys

CALLEE = "from bayesieve.kernels.runtime.compiled import kernel\n@kernel\ndef inner():\n    return {}\n"
CALLER = """
from callee import inner
from bayesieve.kernels.runtime.compiled import kernel
@kernel
def outer():
    return inner()
print(outer(), sum(outer.stats.cache_hits.values()))
"""


def test_the_cache_is_used_until_a_callee_in_another_file_changes(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)

    def run_with(value):
        (tmp_path / "callee.py").write_text(CALLEE.format(value))
        command = [sys.executable, "-B", "-c", "import caller"]
        return subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, check=True
        ).stdout.split()

    assert [run_with(1), run_with(1), run_with(2)] == [["1", "0"], ["1", "1"], ["2", "0"]]


def test_a_read_only_install_caches_in_the_users_folder_and_runs_without_one(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "callee.py").write_text(CALLEE.format(1))
    (tmp_path / "__pycache__").touch()  # a file in its place stops even root

    def run_with(home):
        environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
        environment |= {"HOME": str(home), "XDG_CACHE_HOME": str(home)}
        command = [sys.executable, "-B", "-c", "import caller"]
        run = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True
        )
        return run.stdout.split()[1], run.stderr.count("Set NUMBA_CACHE_DIR")

    homes = [tmp_path / "home", tmp_path / "home", tmp_path / "__pycache__"]
    assert [run_with(home) for home in homes] == [("0", 0), ("1", 0), ("0", 1)]


def run(folder, program):
    command = [sys.executable, "-B", "-c", program]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout.split()


def test_a_damaged_cache_is_replaced_whether_it_is_ours_or_numbas_own(tmp_path):
    (tmp_path / "callee.py").write_text(CALLEE.format(1))
    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "plain.py").write_text(CALLER.replace("@kernel", "import numba\n@numba.njit(cache=True)"))
    assert run(tmp_path, "import caller, plain") == ["1", "0"] * 2
    for file in (tmp_path / "__pycache__").iterdir():
        file.write_bytes(file.read_bytes()[:100])
    assert run(tmp_path, "import caller, plain") == ["1", "0"] * 2
    assert run(tmp_path, "import caller, plain") == ["1", "1"] * 2


def test_a_full_disk_costs_only_the_cache(tmp_path):
    (tmp_path / "callee.py").write_text(CALLEE.format(1))
    (tmp_path / "caller.py").write_text(CALLER)
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))"
    assert run(tmp_path, f"{limit}; import caller") == ["1", "0"]
    assert not list((tmp_path / "__pycache__").iterdir())


def test_another_version_of_numba_compiles_anew(tmp_path):
    (tmp_path / "callee.py").write_text(CALLEE.format(1))
    (tmp_path / "caller.py").write_text(CALLER)
    assert run(tmp_path, "import caller") == ["1", "0"]
    assert run(tmp_path, "import numba; numba.__version__ += '.1'; import caller") == ["1", "0"]
