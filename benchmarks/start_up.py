"""What a new process pays before its first fit."""

import compileall
import os
import subprocess
import sys
import tempfile

from harness import Figure

import skgd

FIRST_CALLS = {
    job: f"skgd.GDRegressor('stochastic').{method}([[0.0], [1.0], [3.0]], [0, 1, 2])"
    for job, method in (("stochastic fit", "fit"), ("single pass", "partial_fit"))
}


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
    yield Figure("import skgd, after scikit-learn", 1000 * seconds, "ms")
    for job, call in FIRST_CALLS.items():
        with tempfile.TemporaryDirectory() as cache:
            for label in ("compiling", "from Numba's cache"):
                seconds = seconds_in_new_process("import skgd", call, NUMBA_CACHE_DIR=cache)
                yield Figure(f"first {job}, {label}", seconds, "s")


GROUPS = [start_up]
