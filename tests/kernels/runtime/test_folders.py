import os
import subprocess
import sys
from pathlib import Path

PROGRAM = "import bayesieve, pytensor; print(pytensor.config.base_compiledir)"


def test_pytensor_gets_a_temporary_folder_when_the_home_folder_cannot_be_written(tmp_path):
    (home := tmp_path / "home").touch()  # a file in its place stops even root
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTENSOR")}
    environment |= {"HOME": str(home), "TMPDIR": str(tmp_path)}
    command = [sys.executable, "-c", PROGRAM]
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
    folder = Path(run.stdout.strip())
    assert folder.parent == tmp_path and not folder.exists()
