import subprocess
import sys

CALLEE = "from bayesieve.logic.compiled import kernel\n@kernel\ndef inner():\n    return {}\n"
CALLER = """
from callee import inner
from bayesieve.logic.compiled import kernel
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
