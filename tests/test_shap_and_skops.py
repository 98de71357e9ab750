"""Other libraries explain and store the models."""

import numpy as np
import pandas as pd
import pytest
import shap
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from skgd import GDClassifier, GDClassifierCV, GDRegressor, GDRegressorCV
from skgd.datasets import load_wine_quality

X, Y = (each[:400] for each in load_wine_quality(return_X_y=True))
GRADES, BACKGROUND, ROWS = Y.clip(5, 7), X[:50], X[50:55]
STRONG = X[:, 10] > 10
FRAME = pd.DataFrame(
    {
        "acid": np.where(X[:, 2] > 0, X[:, 1], np.nan),
        "kind": np.where(X[:, 0] > 8, "sharp", None),
        "strong": pd.Categorical(STRONG),
        "bottled": pd.Categorical(pd.to_datetime(np.arange(400) // 150, unit="D")),
    }
)


@pytest.mark.parametrize("explainer", [shap.Explainer, shap.LinearExplainer])
@pytest.mark.parametrize(
    ("model", "y", "linear_predictor"),
    [
        (GDRegressor(), Y, lambda model: model.predict(ROWS)),
        (GDRegressorCV(l2s=3), np.c_[Y, Y**2], lambda model: model.predict(ROWS)),
        (GDRegressor(loss="poisson"), Y, lambda model: np.log(model.predict(ROWS))),
        (GDClassifierCV(l2s=3), Y > 5, lambda model: model.decision_function(ROWS)),
        (GDClassifier(), GRADES, lambda model: model.decision_function(ROWS)),
    ],
)
def test_shap_values_are_the_coefficients_times_the_distances(
    explainer, model, y, linear_predictor
):
    explained = explainer(model.fit(X, y), BACKGROUND)(ROWS)
    by_hand = (ROWS - BACKGROUND.mean(axis=0))[..., None] * np.atleast_2d(model.coef_).T
    assert_allclose(explained.values, by_hand.squeeze(), atol=1e-10)
    assert_allclose(explained.base_values + explained.values.sum(axis=1), linear_predictor(model))


def test_shap_explains_a_frame_of_levels_through_predict():
    frame = pd.DataFrame({"acid": X[:, 1], "kind": np.where(STRONG, "strong", "mild")})
    model = GDRegressor().fit(frame, Y)

    def predict(rows):
        return model.predict(pd.DataFrame(rows, columns=frame.columns))

    values = shap.KernelExplainer(predict, frame[:50]).shap_values(frame[50:55], silent=True)
    effects = np.c_[X[:, 1] * model.coef_[0], np.where(STRONG, model.coef_[2], model.coef_[1])]
    assert_allclose(values, effects[50:55] - effects[:50].mean(axis=0), atol=1e-10)


def through_skops(model):
    trusted = [f"skgd.{type(model).__name__}", "datetime.datetime"]
    return skops.io.loads(skops.io.dumps(model), trusted=trusted)


@pytest.mark.parametrize(
    ("model", "rows", "y"),
    [
        (GDRegressor(store_path=True), X, Y),
        (GDRegressor(missing="indicator"), FRAME, Y),
        (GDRegressorCV(l2s=3), X, Y),
        (GDClassifier(missing="indicator"), FRAME, GRADES.astype(str)),
        (GDClassifierCV(l2s=3), X, Y > 5),
    ],
)
def test_skops_stores_a_fitted_model(model, rows, y):
    loaded = through_skops(model.fit(rows, y))
    assert loaded.get_params() == model.get_params()
    assert_array_equal(loaded.coef_names_, model.coef_names_)
    assert_array_equal(loaded.predict(rows), model.predict(rows))


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (GDRegressor(), X),
        (GDRegressor(missing="indicator"), FRAME),
        (GDRegressor(loss="huber", half_life=300), X),
        (GDRegressor(loss="poisson", missing="indicator"), FRAME),
        (GDRegressor(batch_size=8, alpha=0.01, optimizer="adam", average=True), X),
        (GDRegressor(), sparse.csr_array(X)),
        (GDClassifier(class_weight={7: 2.0}), X),
    ],
)
def test_a_stream_learns_on_identically_after_skops(model, rows):
    def learn(model, start):
        classes = {"classes": [5, 6, 7]} if isinstance(model, GDClassifier) else {}
        return model.partial_fit(rows[start : start + 100], GRADES[start : start + 100], **classes)

    model = learn(learn(clone(model).set_params(random_state=0), 0), 100)
    loaded = through_skops(model)
    for start in (200, 300):
        assert_array_equal(learn(loaded, start).coef_, learn(model, start).coef_)
    assert_array_equal(loaded.predict(rows), model.predict(rows))


def test_the_weights_of_boolean_labels_survive_skops():
    model = GDClassifier(class_weight={False: 5.0, True: 1.0})
    assert_array_equal(
        through_skops(model).fit(X, GRADES > 5).coef_, model.fit(X, GRADES > 5).coef_
    )
