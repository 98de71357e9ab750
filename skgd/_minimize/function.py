"""`gradient_descent`: its parameters, its loop and its result."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy  # loads `optimize`, which is slow to import, only on first use

from .._data.moments import require_finite
from .._estimators.descent import Descent
from .._estimators.parameters import FLAG, check_parameters, number, one_of, rules_of
from .._estimators.steps import asks_for_steps
from .._solvers.gradient import Optimizer
from .._solvers.loop import Iterate, Run
from .._solvers.rules import UpdateRule
from .._solvers.schedules import Schedule
from .lbfgs import lbfgs_steps
from .objective import Objective
from .stopping import OptimumTest
from .textbook import WRONG_JAC, Textbook

DEFAULT_TOL = 1e-6  # its square, the relative error in the value, is still above rounding
_RULES = rules_of(Descent) | {"maximize": FLAG}
_ANY_TARGET = {"tol": one_of("auto", None) | number("a number", lambda value: True)}
_SCIPY_TOLERANCES = {"gtol", "ftol", "xtol", "xrtol", "xatol", "fatol"}
_SCIPY_OPTIONS = {"disp", "return_all", "maxfun", "maxfev", "iprint", "workers", "norm", "eps"}
_SCIPY_OPTIONS |= {"finite_diff_rel_step", "maxcor", "maxls", "c1", "c2", "hess_inv0"}
_FAILURES = {
    "max_iter": (1, "Took all max_iter steps without meeting the stopping rule."),
    "maxfun": (1, "Used all maxfun evaluations without meeting the stopping rule."),
    "stuck": (2, "No step gains anything: fun is unbounded or not smooth, or tol is out of reach."),
    "callback": (99, "The callback raised StopIteration."),
}


def gradient_descent(
    fun: Callable[..., Any],
    x0: Any,
    args: Any = (),
    jac: Callable[..., Any] | bool | None = None,
    *,
    alpha: float | str = "auto",
    maximize: bool = False,
    tol: float | str | None = "auto",
    stop: str = "optimum",
    max_iter: int = 1000,
    optimizer: str = "plain",
    momentum: float | str = "auto",
    decay: float | str = "auto",
    schedule: str | Callable[[int], float] = "auto",
    power_t: float = 0.25,
    n_iter_no_change: int = 5,
    callback: Callable[..., Any] | None = None,
    bounds: None = None,
    constraints: Any = (),
    hess: Any = None,
    hessp: Any = None,
    maxiter: int | None = None,
    **options: Any,
) -> scipy.optimize.OptimizeResult:
    """Find a local minimum or maximum of any smooth function.

    It also serves as ``scipy.optimize.minimize(..., method=gradient_descent, options={...})``.

    Parameters
    ----------
    fun : callable
        ``fun(x, *args)`` returns a number.
    x0 : array-like
        The start. `fun` is given arrays of this shape.
    args : tuple, default=()
        More arguments for `fun` and `jac`.
    jac : callable or bool, optional
        ``jac(x, *args)`` returns the gradient. True says that `fun` returns the value and the
        gradient. By default it comes from central differences.
    alpha : float or "auto", default="auto"
        The learning rate. "auto" takes L-BFGS steps with a line search. But if an `optimizer`,
        `momentum` or `schedule` is asked for, it runs that, at a rate picked by trial descents of
        up to 100 steps.
    maximize : bool, default=False
        Climb instead.
    tol : float, "auto" or None, default="auto"
        The threshold for `stop`; "auto" is 1e-6. None runs `max_iter` steps.
    stop : {"optimum", "loss_change", "loss"}, default="optimum"
        "optimum": the Newton step would change each parameter by at most `tol` of its size, or
        rounding in `fun` hides any gain. "loss_change": a step moved `fun` by at most `tol`.
        "loss": `fun` is down to `tol`, or up to it when maximising.
    max_iter : int, default=1000
        The most steps.
    optimizer, momentum, decay, schedule, power_t, n_iter_no_change
        As in `GDRegressor`, for batch descent of a smooth loss.
    callback : callable, optional
        Called after each step with ``x``, or with an ``OptimizeResult`` if its argument is
        named ``intermediate_result``. It can raise ``StopIteration``.
    bounds, constraints
        Not supported: giving any raises a ValueError.
    hess, hessp
        Not used; ``minimize`` passes them.
    maxiter : int, optional
        SciPy's name for `max_iter`.
    **options
        SciPy's ``disp``, ``return_all`` and ``maxfun`` or ``maxfev``. The least of its tolerances,
        such as ``gtol``, replaces ``tol="auto"``. Its tuning options, such as ``eps``, are ignored.

    Returns
    -------
    scipy.optimize.OptimizeResult
        With ``x``, ``fun``, ``jac``, ``success``, ``status``, ``message``, ``nit``, ``nfev`` and
        ``njev``; ``loss_curve`` and ``path``, the value and the point at the start and after each
        step; and ``alpha``, the rate that was used, which is "auto" for L-BFGS.

    Raises
    ------
    DivergenceError
        If `fun` blows up at a numeric `alpha`. The message gives the cause.

    Examples
    --------
    >>> result = gradient_descent(lambda x: 5 - (x[0] - 3) ** 2, [0.0], maximize=True)
    >>> result.x.round(4), round(result.fun, 4)
    (array([3.]), 5.0)
    """
    for name in options.keys() - _SCIPY_OPTIONS - _SCIPY_TOLERANCES:
        raise TypeError(f"gradient_descent() got an unexpected keyword argument {name!r}")
    max_iter = max_iter if maxiter is None else int(maxiter)
    if tol == "auto":
        given = (options.get(name) for name in _SCIPY_TOLERANCES)
        tol = min((value for value in given if value is not None), default=DEFAULT_TOL)
    check_parameters(locals(), _RULES | _ANY_TARGET if stop == "loss" else _RULES)
    if bounds is not None or (constraints is not None and constraints not in ((), [])):
        raise ValueError("gradient_descent supports neither bounds nor constraints.")
    start = np.array(x0, dtype=float)
    require_finite(start.ravel(), "x0")
    sign = -1.0 if maximize else 1.0
    function = Objective(fun, jac, args if isinstance(args, tuple) else (args,), start, sign)
    threshold = None if tol is None else float(tol) * (sign if stop == "loss" else 1)
    max_values = options.get("maxfun") or options.get("maxfev") or np.inf

    with np.errstate(all="ignore"):
        x = start.ravel()
        if not np.isfinite(np.append(*function(x))).all():
            raise ValueError("fun or its gradient is not finite at x0.")
        distance = threshold if stop == "optimum" and threshold is not None else np.nan
        test = OptimumTest(function, x, distance, max_iter)
        rule = UpdateRule.named(optimizer, momentum, decay)
        if alpha == "auto" and not asks_for_steps(rule, schedule):
            steps = lbfgs_steps(function, x, test)
        else:
            if alpha == schedule == "auto" and rule.hovers:
                schedule = "adaptive"
            rates = Schedule.named(schedule, np.nan, power_t, n_iter_no_change)
            descents = Textbook(function, x, test, Optimizer(rates, rule))
            alpha = descents.picked_rate() if isinstance(alpha, str) else float(alpha)
            steps = descents.steps(alpha)
        run = Run((Iterate(*step) for step in steps), stop, threshold, max_iter, keep_path=True)
        while run.reason is None:
            before = run.latest
            run.advance()
            if callback is not None and _stops(callback, run.latest, start.shape, sign):
                run.reason = "callback"
            elif (
                run.latest is before
                and tol is not None
                and not (run.reason == stop and test.at_rest)
            ):
                run.reason = "stuck"
            elif run.reason is None and function.n_values >= max_values:
                run.reason = "maxfun"
        gradient = function(run.result.theta)[1]

    status, message = _FAILURES.get(run.reason, (0, f"Met the rule stop={stop!r}."))
    if status in (1, 2) and test.wrong_jac:
        message = WRONG_JAC if status == 2 else f"{message} {WRONG_JAC}"
    result = scipy.optimize.OptimizeResult(
        x=run.result.theta.reshape(start.shape),
        fun=sign * float(run.result.cost),
        jac=sign * gradient.reshape(start.shape),
        success=status == 0,
        status=status,
        message=message,
        nit=len(run.costs) - 1,
        nfev=function.n_values,
        njev=function.n_gradients,
        loss_curve=sign * np.array(run.costs),
        path=np.reshape(run.path, (-1, *start.shape)),
        alpha=alpha,
    )
    if options.get("return_all"):
        result.allvecs = list(result.path)
    if options.get("disp"):
        print(f"{message} fun={result.fun:g}, nit={result.nit}, nfev={result.nfev}.")
    return result


gradient_descent.__module__ = "skgd"
__test__ = {"gradient_descent": gradient_descent.__doc__}  # doctest skips a foreign __module__


def _stops(callback: Callable[..., Any], now: Iterate, shape: tuple[int, ...], sign: float) -> bool:
    x = now.theta.reshape(shape).copy()
    try:
        if "intermediate_result" in inspect.signature(callback).parameters:
            callback(
                intermediate_result=scipy.optimize.OptimizeResult(x=x, fun=sign * float(now.cost))
            )
        else:
            callback(x)
    except StopIteration:
        return True
    return False
