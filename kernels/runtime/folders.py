"""A place for PyTensor's compiled code, without which it refuses to be imported."""

import atexit
import os
import shutil
import sys
import tempfile
from pathlib import Path


def ensure_pytensor_folder() -> None:
    """Use a temporary folder if the usual one is read-only or full, unless the user chose another."""
    flags = os.environ.get("PYTENSOR_FLAGS", "")
    if "pytensor" in sys.modules or "compiledir" in flags or sys.platform == "win32":
        return
    try:
        (usual := Path.home() / ".pytensor").mkdir(exist_ok=True)
        with tempfile.TemporaryFile(dir=usual, buffering=0) as probe:
            probe.write(b"\0")
    except (OSError, RuntimeError):  # the latter if there is no home at all
        folder = tempfile.mkdtemp(prefix="bayesieve-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={folder},{flags}"
