import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import cost
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skgd import GDRegressor, GDRegressorCV, plot


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def lines(ax):
    ax.figure.canvas.draw()
    return {
        line.get_label(): line.get_xydata()
        for line in ax.get_lines()
        if not line.get_label().startswith("_")
    }


def test_convergence_of_fitted_models(wine):
    pipeline, mine = make_pipeline(StandardScaler(), GDRegressor(alpha=0.3)).fit(*wine), plt.gca()
    assert plot.convergence([pipeline, GDRegressor(batch_size=8).fit(*wine)], ax=mine) is mine
    assert list(lines(mine)) == ["batch, alpha = 0.3", "minibatch of 8, alpha = auto"]
    assert_array_equal(lines(mine)["batch, alpha = 0.3"][:, 1], pipeline[-1].loss_curve_)
    with pytest.raises(NotFittedError):
        plot.convergence(GDRegressor())


def test_labels_tell_models_apart(wine):
    search = GridSearchCV(GDRegressor(momentum=0.5), {"alpha": [0.3]})
    ax = plot.convergence([GDRegressor(alpha=0.3).fit(*wine), search.fit(*wine)])
    assert list(lines(ax)) == [f"batch, alpha = 0.3, momentum = {value}" for value in (0.0, 0.5)]


def test_descent_path_with_weights_and_pipelines(wine):
    X, y = wine[0][:, -2:], wine[1]
    scaled = make_pipeline(StandardScaler(), GDRegressor())
    drawn = lines(plot.descent_path({"scaled": scaled}, X, y, sample_weight=y**4))
    assert_allclose(drawn["scaled"][-1], drawn["minimum"][0])
    with pytest.raises(ValueError, match="different units"):
        plot.descent_path([scaled, GDRegressor()], X, y)


def test_convergence_of_rates_keeps_a_readable_scale(wine):
    ax = plot.convergence(X=wine[0], y=wine[1], alphas=[0.1, 1e200])
    assert list(lines(ax)) == ["alpha = 0.1", "alpha = 1e+200 (diverged)"]
    assert ax.get_ylim()[1] < 1


@pytest.mark.filterwarnings(
    "ignore:One or more of the test", "ignore::sklearn.exceptions.FitFailedWarning"
)
@pytest.mark.parametrize("effort", ["epochs", "fit time (ms)"])
def test_learning_rates(wine, effort):
    rates, budget = [0.3, 0.001, 9.0], {"max_iter": 10, "tol": None}
    search = GDRegressorCV(alphas=rates, **budget)
    if effort != "epochs":
        search = GridSearchCV(make_pipeline(GDRegressor(**budget)), {"gdregressor__alpha": rates})
    ax = plot.learning_rates(search.fit(*wine))
    drawn, scores = lines(ax), search.cv_results_["mean_test_score"]
    assert_array_equal(drawn["score ± 1 sd"][:2], [[0.001, scores[1]], [0.3, scores[0]]])
    assert drawn["best: alpha = 0.3"].tolist() == [[0.3, scores[0]]]
    assert drawn["diverged"][:, 0].tolist() == [9]
    assert ax.figure.axes[1].get_ylabel() == effort


@pytest.mark.parametrize("d", [1, 2])
def test_descent_path_lies_on_the_right_contours(wine, d):
    X, y = wine[0][:, -d:], wine[1]
    model = GDRegressor(alpha=0.1, l2=0.1, store_path=True).fit(X, y)
    ax = plot.descent_path({"stored": model, "fresh": GDRegressor(l2=0.1)}, X, y)
    drawn = lines(ax)
    assert_array_equal(drawn["stored"][:, 0], model.coef_path_[:, 0])
    assert_allclose(drawn["fresh"][-1], drawn["minimum"][0])
    contours = ax.collections[0]
    point = contours.get_paths()[10].vertices[0]
    at = (point[:1], point[1]) if d == 1 else (point, np.mean(y - X @ point))
    assert cost(model, X, y, at=at) == pytest.approx(contours.levels[10], rel=0.01)
    with pytest.raises(ValueError, match="two parameters"):
        plot.descent_path(GDRegressor(), *wine)
