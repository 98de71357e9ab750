"""What a new process pays before its first fit."""

import compileall
import os
import subprocess
import sys
import tempfile

from harness import Limit

import skgd

FIRST_FIT = "skgd.GDRegressor('stochastic').fit([[0.0], [1.0], [3.0]], [0, 1, 2])"


def seconds_in_new_process(setup, statement, **environment):
    code = (
        f"import timeit; {setup}; print(timeit.timeit({statement!r}, globals=globals(), number=1))"
    )
    return float(
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | environment)
    )


def start_up(inputs):
    compileall.compile_dir(skgd.__path__[0], quiet=1)  # as pip does, unless the install is editable
    seconds = min(seconds_in_new_process("import sklearn", "import skgd") for _ in range(5))
    yield Limit("import skgd, after scikit-learn", 1000 * seconds, 50, "ms")
    with tempfile.TemporaryDirectory() as cache:
        for label, most in (("compiling", 5), ("from Numba's cache", 1)):
            seconds = seconds_in_new_process("import skgd", FIRST_FIT, NUMBA_CACHE_DIR=cache)
            yield Limit(f"first stochastic fit, {label}", seconds, most, "s")


GROUPS = [start_up]
