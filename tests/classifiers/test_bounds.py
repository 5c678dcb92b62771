import os
import subprocess
import sys
from pathlib import Path


def test_odd_tables_stay_within_bounds():
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    command = [sys.executable, "-m", "pytest", "-q", Path(__file__).with_name("odd_tables.py")]
    run = subprocess.run(command, env=checked, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout[-6000:]
