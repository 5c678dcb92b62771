import os
import subprocess
import sys
from pathlib import Path


def test_odd_tables_and_damaged_models_stay_within_bounds():
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    files = [Path(__file__).with_name(name) for name in ("odd_tables.py", "damaged_models.py")]
    command = [sys.executable, "-m", "pytest", "-q", *files]
    run = subprocess.run(command, env=checked, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout[-6000:]
