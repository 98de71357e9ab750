import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize, rosen, rosen_der

from skgd import DivergenceError, gradient_descent


def bowl(x, center=3.0):
    return ((x - center) ** 2).sum()


@pytest.mark.parametrize("start", [[-1.2, 1], [100, 100], [1, 1], [0.5] * 3])
@pytest.mark.parametrize("unit", [1, 1e-12, 1e12])
@pytest.mark.parametrize("exact", [True, False])
def test_rosenbrock(start, unit, exact):
    jac = (lambda x: unit * rosen_der(x)) if exact else None
    result = gradient_descent(lambda x: unit * rosen(x), start, jac=jac)
    assert result.success
    assert_allclose(result.x, 1, atol=1e-3)
    assert (np.diff(result.loss_curve) <= 0).all()


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_a_numeric_rate_stops_at_the_same_point_in_any_units(unit):
    result = gradient_descent(lambda x: unit * bowl(x), [1e4], alpha=0.1 / unit)
    assert result.success
    assert_allclose(result.x, 3, atol=1e-6)


def test_a_stiff_variable_does_not_hide_another():
    def trough(x):
        return 1e8 * (x[0] - 1) ** 2 + 1e-4 * (x[1] - 5) ** 2

    assert_allclose(gradient_descent(trough, [0, 0]).x, [1, 5], rtol=1e-4)
    assert not gradient_descent(trough, [0, 0], alpha=4e-9).success


def test_differences_suit_a_single_precision_function():
    result = gradient_descent(lambda x: bowl(x.astype(np.float32)) + 1000, [1, 2])
    assert_allclose(result.x, 3, atol=0.02)


def test_a_numeric_rate_follows_a_naive_loop():
    options = {
        "alpha": 1e-3,
        "momentum": 0.8,
        "schedule": "invscaling",
        "max_iter": 30,
        "tol": None,
    }
    result = gradient_descent(rosen, [-1.2, 1], jac=rosen_der, **options)
    x, velocity = np.array([-1.2, 1]), 0
    for step in range(1, 31):
        velocity = 0.8 * velocity - 1e-3 / step**0.25 * rosen_der(x)
        x = x + velocity
        assert_allclose(result.path[step], x)
    assert_allclose(result.loss_curve, rosen(result.path.T))


@pytest.mark.parametrize("alpha", ["auto", 0.1])
def test_maximum_of_a_matrix_argument(alpha):
    result = gradient_descent(
        lambda x, c: 7 - bowl(x, c), np.zeros((2, 2)), (2,), alpha=alpha, maximize=True
    )
    assert_allclose(result.x, np.full((2, 2), 2), atol=1e-5)
    assert (result.fun, result.loss_curve[0]) == (pytest.approx(7), -9)


def test_stopping_at_a_target_value():
    curve = gradient_descent(
        lambda x: -bowl(x), [0.0], alpha=0.1, maximize=True, stop="loss", tol=-1
    ).loss_curve
    assert curve[-2] < -1 <= curve[-1]


def test_as_a_scipy_method():
    seen = []
    result = minimize(
        rosen, [-1.2, 1], method=gradient_descent, jac=rosen_der, tol=1e-10, callback=seen.append
    )
    assert_allclose(result.x, 1, atol=1e-9)
    assert_allclose(seen, result.path[1:])
    short = minimize(rosen, [-1.2, 1], method=gradient_descent, options={"maxiter": 3})
    assert (short.nit, short.success) == (3, False)


@pytest.mark.parametrize(
    "limit", [{"bounds": [(0, 1)]}, {"constraints": {"type": "ineq", "fun": bowl}}]
)
def test_limits_are_refused(limit):
    with pytest.raises(ValueError, match="neither bounds nor constraints"):
        minimize(bowl, [0.5], method=gradient_descent, **limit)


def test_steps_stay_where_the_function_is_defined():
    assert gradient_descent(lambda x: 9 * x - np.log(x), 0.9).x == pytest.approx(1 / 9)


def test_failures_are_not_success():
    assert not gradient_descent(bowl, [0.0], alpha=1e-9).success
    assert not gradient_descent(lambda x: x[0], [0.0], max_iter=20).success
    for unit in (1, 1e-12):
        uphill = gradient_descent(
            lambda x, u: u * bowl(x), [0.0], unit, lambda x, u: u * (6 - 2 * x)
        )
        assert (uphill.success, uphill.status) == (False, 2)
    with pytest.raises(DivergenceError, match=r"alpha=0\.15 is stable"):
        gradient_descent(bowl, [0.0], alpha=1.5)
    with pytest.raises(ValueError, match="not finite at x0"):
        gradient_descent(np.log, -1.0)
