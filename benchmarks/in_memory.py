"""The races on data in memory. Each function yields the races of one group."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
from harness import Figure, Race, best_time
from inputs import cost_of, diamonds, flights, least_squares_minimum, lectures, wages, wine
from sklearn import linear_model as lm
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from threadpoolctl import threadpool_limits

from skgd import GDRegressor, GDRegressorCV

LARGE = [(1_000_000, 11), (500_000, 100), (50_000, 1000)]
EPOCHS = 10


def fit(model, X, y):
    return lambda: clone(model).fit(X, y) if hasattr(model, "steps") else model.fit(X, y)


def scaled_sgd(**options):
    return make_pipeline(StandardScaler(), lm.SGDRegressor(penalty=None, random_state=0, **options))


def shape(X):
    n, d = X.shape
    return f"{count(n)} x {count(d)}"


def count(n):
    return f"{n / 1e6:.2g}M" if n >= 1e6 else f"{n / 1000:.0f}k" if n >= 10_000 else str(n)


def default_fit(inputs):
    from glum import GeneralizedLinearRegressor

    peers = {
        "scaler + SGDRegressor": scaled_sgd(),
        "Ridge": lm.Ridge(alpha=1e-6, solver="cholesky"),
        "glum": GeneralizedLinearRegressor(family="normal", alpha=1e-12),
    }
    try:
        from sklearnex.linear_model import LinearRegression

        peers["intelex"] = LinearRegression()
    except ImportError:
        print("scikit-learn-intelex does not install here.")

    def race(label, X, y):
        calls = {name: fit(peer, X, y) for name, peer in peers.items()}
        ours, job = fit(GDRegressor(), X, y), f"default fit, {label}"
        return Race(job, ours, calls, cost_of(X, y), least_squares_minimum(X, y))

    for n, d in [*LARGE, (1_400_000, 17), (45_000, 700)]:
        X, y = inputs.dense(n, d)
        yield race(shape(X), X, y)
    X, y = inputs.dense(400_000, 60)
    yield race(f"{shape(X)} Fortran", np.asfortranarray(X), y)
    yield race(f"{shape(X)} frame", pd.DataFrame(X).rename(columns=str), y)
    yield race(f"{shape(X)} float32", X.astype(np.float32), y)
    X[:, 0] += 1e9  # a column this far from 0 has to be shifted before it is squared
    yield race(f"{shape(X)} with a timestamp", X, y)


def floors(inputs):
    """What BLAS takes for the products that a fit cannot do without, on both cores."""

    def gram(X):
        def of_half(rows):
            blocks = (each.astype(float, copy=False) for each in np.array_split(rows, 100))
            return sum(block.T @ block for block in blocks)

        with threadpool_limits(1), ThreadPoolExecutor(2) as pool:
            return best_time(lambda: list(pool.map(of_half, np.array_split(X, 2))))

    for n, d, dtype in ((1_000_000, 11, float), (1_400_000, 17, float), (400_000, 60, "float32")):
        X = inputs.dense(n, d)[0].astype(dtype)
        yield Figure(f"X'X alone in float64, {shape(X)} {X.dtype}", 1000 * gram(X), "ms")
    for size in ((50_000, 1000), (500, 10_000)):
        X, y = inputs.dense(*size)
        yield Figure(f"X'y alone, {shape(X)}", 1000 * best_time(partial(np.dot, y, X)), "ms")


def small_fit(inputs):
    tables = {"wine": wine(), "wages": wages(), "diamonds frame": diamonds()}
    for label, (X, y) in tables.items():
        peers = {
            "scaler + SGDRegressor": fit(scaled_sgd(), X, y),
            "LinearRegression": fit(lm.LinearRegression(), X, y),
            "Ridge": fit(lm.Ridge(alpha=1e-6), X, y),
        }
        ours, least = fit(GDRegressor(), X, y), least_squares_minimum(X, y)
        yield Race(f"default fit, {label}, {shape(X)}", ours, peers, cost_of(X, y), least)


def textbook(inputs):
    X, y = inputs.dense(1_000_000, 11)
    X = scale(X)

    def loop():
        coef = np.zeros(X.shape[1])
        for _ in range(1000):
            coef -= 0.1 * ((X @ coef - y) @ X) / len(y)
        return SimpleNamespace(coef_=coef, intercept_=0.0)

    ours = GDRegressor("batch", alpha=0.1, tol=None, fit_intercept=False, standardize=False)
    yield Race(
        f"1,000 batch steps, {shape(X)}",
        fit(ours, X, y),
        {"NumPy loop": loop},
        cost_of(X, y),
    )


def epochs(inputs):
    """The same steps on both sides: scaled input, a constant rate, and all set-up counted."""

    def race(solver, X, y, loss="squared_error", penalty=None):
        rate = 1e-4 if isinstance(X, np.ndarray) else 1e-2
        sgd = lm.SGDRegressor(
            loss,
            penalty=penalty,
            learning_rate="constant",
            eta0=rate,
            max_iter=EPOCHS,
            tol=None,
            random_state=0,
        )
        ours = GDRegressor.from_sgd(sgd).set_params(
            solver=solver,
            alpha=rate if solver == "stochastic" else 100 * rate,
            schedule="constant",
            standardize=False,
            max_iter=EPOCHS,
            tol=None,
        )
        kind = "" if isinstance(X, np.ndarray) else " sparse"
        job = ", ".join(filter(None, [f"{solver} epoch", shape(X) + kind, loss, penalty]))
        return Race(
            job.replace(", squared_error", ""),
            fit(ours, X, y),
            {"SGDRegressor": fit(sgd, X, y)},
            share=EPOCHS,
        )

    variants = [
        {"loss": loss} for loss in ("huber", "epsilon_insensitive", "squared_epsilon_insensitive")
    ]
    variants += [{"penalty": penalty} for penalty in ("l2", "l1", "elasticnet")]
    for size in [*LARGE, None]:
        X, y = inputs.dense(*size) if size else wine()
        X = scale(X)
        yield race("stochastic", X, y)
        yield race("minibatch", X, y)
        if size == LARGE[1]:
            yield from (race("stochastic", X, y, **variant) for variant in variants)
    X, y = inputs.text(200_000, 100_000)
    yield from (race("stochastic", X, y, **variant) for variant in [{}, *variants])
    yield from (race("minibatch", X, y, penalty=penalty) for penalty in (None, "l2"))


def row_solvers(inputs):
    """Skgd's whole fit, which passes SGDRegressor's final cost on its way."""
    for X, y in (inputs.dense(*LARGE[0]), inputs.dense(*LARGE[1]), wine()):
        for solver in ("minibatch", "stochastic"):
            ours = fit(GDRegressor(solver, random_state=0), X, y)
            peers = {"scaler + SGDRegressor": fit(scaled_sgd(), X, y)}
            yield Race(
                f"{solver} fit, {shape(X)}", ours, peers, cost_of(X, y), least_squares_minimum(X, y)
            )


def sparse_ridge(inputs):
    tables = {"InstEval": lectures(), "flights": flights(), "text": inputs.text(200_000, 100_000)}
    for label, (X, y) in tables.items():
        l2, cost = 1e-4, cost_of(X, y, l2=1e-4)
        least = cost(lm.Ridge(l2 * len(y), solver="sparse_cg", tol=1e-10).fit(X, y))
        peers = {}
        for solver in ("lsqr", "sparse_cg"):
            # The loosest tolerance that reaches skgd's default accuracy.
            ridges = (
                lm.Ridge(l2 * len(y), solver=solver, tol=10.0**-digits) for digits in range(2, 11)
            )
            ridge = next(model for model in ridges if cost(model.fit(X, y)) < least * (1 + 1e-6))
            peers[f"Ridge {solver}"] = fit(ridge, X, y)
        peers["SGDRegressor"] = fit(lm.SGDRegressor(alpha=l2, random_state=0), X, y)
        yield Race(f"ridge, {label} {shape(X)}", fit(GDRegressor(l2=l2), X, y), peers, cost, least)


def wide_ridge(inputs):
    for size in ((2000, 5000), (500, 10_000)):
        X, y = inputs.dense(*size)
        X, l2 = scale(X), 1e-2
        peers = {"Ridge": fit(lm.Ridge(l2 * len(y)), X, y)}
        yield Race(f"ridge, {shape(X)}", fit(GDRegressor(l2=l2), X, y), peers, cost_of(X, y, l2=l2))


def lasso(inputs):
    import skglm

    cases = [
        wine(),
        inputs.dense(200_000, 100, informative=0.2),
        inputs.dense(5000, 2000, informative=0.02),
        inputs.dense(500, 10_000, informative=0.003),
        inputs.text(50_000, 100_000),
    ]
    for (X, y), l1_ratio in itertools.product(cases, (1.0, 0.5)):
        X = scale(X) if isinstance(X, np.ndarray) else X
        l1 = 0.05 * abs(X.T @ (y - y.mean())).max() / len(y)
        l2 = l1 / l1_ratio - l1
        cost = cost_of(X, y, l1, l2)
        least = cost(skglm.ElasticNet(l1 + l2, l1_ratio, tol=1e-12).fit(X, y))
        peers = {}
        tall = X.shape[0] > 10 * X.shape[1]
        for name, make in {
            "scikit-learn": partial(lm.ElasticNet, precompute=tall),
            "skglm": skglm.ElasticNet,
        }.items():
            models = (
                make(alpha=l1 + l2, l1_ratio=l1_ratio, tol=10.0**-digits) for digits in range(2, 13)
            )
            model = next(model for model in models if cost(model.fit(X, y)) < least * (1 + 1e-6))
            peers[name] = fit(model, X, y)
        job = f"{'elastic net' if l2 else 'lasso'}, {shape(X)}"
        yield Race(job, fit(GDRegressor(l1=l1, l2=l2), X, y), peers, cost, least)


def huber(inputs):
    """Each side estimates its own scale, so their costs are not comparable."""
    large = (inputs.dense(n, d, outliers=0.05) for n, d in ((500_000, 100), (150_000, 40)))
    for X, y in (*large, wine()):
        peer = make_pipeline(StandardScaler(), lm.HuberRegressor(alpha=0))
        ours = fit(GDRegressor(loss="huber"), X, y)
        yield Race(f"Huber, {shape(X)}", ours, {"scaler + HuberRegressor": fit(peer, X, y)})


def quantile(inputs):
    import statsmodels.api as sm

    def quant_reg(X, y):
        params = sm.QuantReg(y, sm.add_constant(X)).fit(q=0.8).params
        return SimpleNamespace(coef_=params[1:], intercept_=params[0])

    sizes = (5000, 15), (100_000, 20)
    for X, y in (wine(), *(inputs.dense(n, d, outliers=0.05) for n, d in sizes)):
        ours = fit(GDRegressor(loss="quantile", quantile=0.8), X, y)
        peers = {"QuantReg": partial(quant_reg, X, y)}
        if X.size < 100_000:  # beyond that it takes minutes
            peers["QuantileRegressor"] = fit(lm.QuantileRegressor(quantile=0.8, alpha=0), X, y)
        yield Race(
            f"quantile, {shape(X)}",
            ours,
            peers,
            cost_of(X, y, loss=lambda r: np.maximum(0.8 * r, -0.2 * r)),
        )


def targets(inputs):
    X, y = inputs.dense(200_000, 100, targets=20)
    peers = {"Ridge": fit(lm.Ridge(alpha=1e-6), X, y)}
    yield Race(
        f"20 targets, {shape(X)}",
        fit(GDRegressor(), X, y),
        peers,
        cost_of(X, y),
        least_squares_minimum(X, y),
    )


def predict(inputs):
    X, y = inputs.dense(1_000_000, 20)
    X = scale(X)
    ours, sgd = GDRegressor().fit(X, y), lm.SGDRegressor(max_iter=1, tol=None).fit(X, y)
    for rows in (X[:1], X):
        yield Race(
            f"predict, {shape(rows)}",
            partial(ours.predict, rows),
            {"SGDRegressor": partial(sgd.predict, rows)},
        )


def search(inputs):
    """8 rates and 5 folds. The gap is that of the best mean test score, as 1 - R squared."""
    rates = np.geomspace(1e-3, 3, 8)

    def cost(fitted):
        return 1 - np.nanmax(fitted.cv_results_["mean_test_score"])

    for X, y in (wine(), inputs.dense(80_000, 36)):
        sgd = GridSearchCV(scaled_sgd(), {"sgdregressor__eta0": np.geomspace(1e-4, 0.1, 8)})
        ours = GridSearchCV(GDRegressor("batch"), {"alpha": rates})
        peers = {"SGDRegressor search": fit(sgd, X, y)}
        for model in (ours, GDRegressorCV(alphas=rates)):
            yield Race(f"{type(model).__name__}, {shape(X)}", fit(model, X, y), peers, cost)


GROUPS = [
    default_fit,
    floors,
    small_fit,
    textbook,
    epochs,
    row_solvers,
    sparse_ridge,
    wide_ridge,
    lasso,
    huber,
    quantile,
    targets,
    predict,
    search,
]
