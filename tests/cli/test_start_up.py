import subprocess
import sys

import sklearn

import foldwise as fw

_PROGRAM = """
import sys
from foldwise.cli import main
try:
    main()
finally:
    print(*sys.modules, file=open("modules.txt", "w"))
    import scipy.stats
    from sklearn.utils import fixes
    assert scipy.stats.norm.cdf(0) == 0.5 and fixes.pd.Series([1, 2]).sum() == 3
"""
_SLOW = {"pandas", "scipy.stats", "scipy.optimize", "sklearn.metrics", "numba.np.arraymath"}
_SLOW |= {"numpy.f2py"}
if sklearn.__version__.startswith("1.6."):  # With the oldest libraries, these cannot wait.
    _SLOW -= {"pandas", "scipy.optimize"}


def imported_by(folder, *arguments):
    subprocess.run([sys.executable, "-c", _PROGRAM, *arguments], cwd=folder, check=True)
    return set((folder / "modules.txt").read_text().split())


def test_the_main_commands_leave_slow_libraries_for_later(tmp_path):
    fw.read_table("example:iris").write_csv(tmp_path / "iris.csv")
    assert not imported_by(tmp_path, "compare", "example:iris") & _SLOW
    predicting = imported_by(tmp_path, "predict", "run/model.fw", "iris.csv")
    assert "numba" in predicting and not predicting & {*_SLOW, "matplotlib"}
