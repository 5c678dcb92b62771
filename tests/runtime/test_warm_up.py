"""`foldwise compile` leaves nothing to compile."""

import subprocess
import sys

_UNREACHED = """
import pkgutil
from importlib import import_module
from numba.core.dispatcher import Dispatcher
import foldwise
from foldwise.runtime.jit.watching import watch_compiling
from foldwise.api.warm_up import EXAMPLES

with watch_compiling(print):
    for example in EXAMPLES.values():
        example()
names = [each.name for each in pkgutil.walk_packages(foldwise.__path__, "foldwise.")]
modules = [import_module(name) for name in names if not name.endswith("__main__")]
kernels = {k for module in modules for k in vars(module).values() if isinstance(k, Dispatcher)}
assert len(kernels) > 100
for kernel in kernels:
    others = (other.py_func.__code__.co_names for other in kernels - {kernel})
    is_called = any(kernel.__name__ in names for names in others)
    if not (kernel.signatures or is_called or "inline" in kernel.targetoptions):
        print(kernel.py_func.__module__, kernel.__name__)
"""


def test_the_examples_call_every_kernel_that_no_other_kernel_calls(foldwise):
    ran = foldwise("compile")
    assert ran.status == 0 and ran.out.startswith("Everything is compiled, in ")
    command = [sys.executable, "-W", "ignore", "-c", _UNREACHED]
    assert subprocess.check_output(command, text=True) == ""
