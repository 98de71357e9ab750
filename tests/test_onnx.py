"""An exported model predicts what the model does, or the export is refused."""

import sys

import numpy as np
import onnx
import pandas as pd
import pytest
import skl2onnx
from numpy.testing import assert_allclose, assert_array_equal
from reference import LOSSES
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, PolynomialFeatures, StandardScaler

from skgd import GDClassifier, GDClassifierCV, GDRegressor, GDRegressorCV, to_onnx

# No skip, so that a missing onnxruntime fails wherever it has a build.
if sys.version_info < (3, 15):
    from onnxruntime import InferenceSession as Runtime
else:
    from onnx.reference import ReferenceEvaluator as Runtime

RNG = np.random.default_rng(0)
Z = RNG.standard_normal((300, 3))
X = Z * [20, 1, 1e-3] + [1.8e9, 0, 5]  # in float32, the timestamps would nearly all be equal
ETA = Z @ RNG.standard_normal((3, 3)) + RNG.standard_normal((300, 3))
Y, CODES = np.exp(ETA / 3), ETA.argmax(axis=1)
CLOSE = {"rtol": 1e-6, "atol": 1e-7}  # X w cancels against b in eight of its digits


def run(model, X):
    exported = to_onnx(model)
    onnx.checker.check_model(exported, full_check=True)
    with np.errstate(over="ignore", invalid="ignore"):  # in the sigmoid of the reference runtime
        outputs = Runtime(exported.SerializeToString()).run(None, {"X": X})
    return dict(zip([each.name for each in exported.graph.output], outputs, strict=True))


def assert_exports(model, X=X):
    outputs = run(model, X)
    if not is_classifier(model):
        assert_allclose(outputs["prediction"], model.predict(X).reshape(len(X), -1), **CLOSE)
        return
    assert_array_equal(outputs["label"], model.predict(X))
    if hasattr(model, "predict_proba"):
        assert_allclose(outputs["probabilities"], model.predict_proba(X), **CLOSE)
    else:
        scores = model.decision_function(X)
        scores = np.c_[-scores, scores] if scores.ndim == 1 else scores
        assert_allclose(outputs["scores"], scores, **CLOSE)


@pytest.mark.parametrize("y", [Y[:, 0], Y[:, :2]], ids=["one target", "two"])
@pytest.mark.parametrize("loss", [*LOSSES, "poisson", "gamma", "tweedie"])
def test_regressors(loss, y):
    assert_exports(GDRegressor(loss=loss).fit(X, y))


@pytest.mark.parametrize("y", [CODES.clip(max=1), CODES], ids=["two classes", "three"])
@pytest.mark.parametrize("loss", ["log_loss", "hinge", "squared_hinge", "modified_huber"])
def test_classifiers(loss, y):
    model = GDClassifier(loss=loss).fit(X, y)
    assert_exports(model)
    assert_exports(model, X + 300 * (X - X.mean(axis=0)))  # where probabilities are 0 or 1


def test_modified_huber_where_no_class_claims_a_row():
    model = GDClassifier(loss="modified_huber").fit(X, CODES)
    model.intercept_ -= 1.5
    assert 0 < (model.decision_function(X).max(axis=1) < -1).mean() < 1
    assert_exports(model)


LABELS = {
    "text": np.array(["red", "rosé", "white"]),
    "objects": np.array(["a", "b", "c"], object),
    "large": np.array([-1, 7, 2**40]),
    "unsigned": np.array([1, 2, 200], np.uint8),
    "floats": np.array([1.0, 2.0, 5.0]),
    "booleans": np.array([False, True, True]),
}


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_labels(labels):
    assert_exports(GDClassifier().fit(X, labels[CODES]))


MODELS = [
    (GDRegressorCV(l2s=3, loss="poisson"), Y[:, 0]),
    (GDClassifierCV(l2s=3), CODES),
    (GDRegressor(fit_intercept=False), Y[:, :1]),
    (GridSearchCV(GDRegressor(), {"l2": [0.0, 1.0]}), Y[:, 0]),
    (GridSearchCV(GDClassifier(), {"l2": [0.1, 1.0]}), CODES),
    (make_pipeline(StandardScaler(), GDRegressorCV(l2s=3)), Y),
    (make_pipeline(StandardScaler(), PolynomialFeatures(), GDRegressor(loss="gamma")), Y[:, 0]),
    (make_pipeline(StandardScaler(), PCA(2), GDClassifier()), LABELS["text"][CODES]),
    (make_pipeline(StandardScaler(), make_pipeline(GDClassifier(loss="hinge"))), CODES),
    (
        make_pipeline(
            make_column_transformer((StandardScaler(), [1, 2]), remainder="passthrough"),
            GDRegressor(),
        ),
        Y[:, 0],
    ),
]


@pytest.mark.parametrize(("model", "y"), MODELS)
def test_searches_and_pipelines(model, y):
    assert_exports(model.fit(X, y))


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("dtype", [float, object])
def test_a_stream_of_frames_of_numbers(dtype):
    frame = pd.DataFrame(X, columns=["time", "a", "b"]).astype({"a": dtype})
    assert_exports(GDRegressor().partial_fit(frame, Y[:, 0]))


NOT_NUMBERS = {
    "column 'c' holds text": (LABELS["text"][CODES], {}),
    "column 'c' holds categories": (CODES, {"categorical": ["c"]}),
    "column 'c' holds dates": (pd.to_datetime(CODES, unit="D"), {}),
    "column 'c' holds lists": (Z.tolist(), {}),
    "column 'c' holds only gaps": (np.nan, {}),
    "fills gaps": (Z[:, 1], {"missing": "indicator"}),
}


@pytest.mark.parametrize("reason", NOT_NUMBERS)
def test_an_encoding_is_refused(reason):
    column, options = NOT_NUMBERS[reason]
    frame = pd.DataFrame({"a": Z[:, 0], "c": column})
    for model in (GDRegressor(**options), make_pipeline(GDClassifier(**options))):
        with pytest.raises(ValueError, match=f"plain numbers.*{reason}"):
            to_onnx(model.fit(frame, CODES))


def test_a_step_that_gives_float32_is_refused():
    bins = KBinsDiscretizer(encode="ordinal", dtype=np.float32)
    columns = make_column_transformer((bins, [1]), remainder="passthrough")
    with pytest.raises(ValueError, match="does not give float64"):
        to_onnx(make_pipeline(columns, GDRegressor()).fit(X, Y[:, 0]))


def test_other_wrappers_are_left_to_skl2onnx_which_has_to_keep_to_float64():
    model = CalibratedClassifierCV(GDClassifier()).fit(X, CODES > 0)
    with pytest.raises(TypeError, match="got CalibratedClassifierCV"):
        to_onnx(model)
    exported = skl2onnx.to_onnx(model, X, options={"zipmap": False}, target_opset=18)
    _, probabilities = Runtime(exported.SerializeToString()).run(None, {"X": X})
    assert_allclose(probabilities, model.predict_proba(X), **CLOSE)
    with pytest.raises(ValueError, match="does not give float64"):
        skl2onnx.to_onnx(model, X.astype(np.float32), target_opset=18)


def test_the_extra_is_named_if_skl2onnx_is_missing(monkeypatch):
    monkeypatch.delitem(sys.modules, "skgd._onnx")
    monkeypatch.setitem(sys.modules, "skl2onnx", None)
    with pytest.raises(ModuleNotFoundError, match=r'pip install "\.\[onnx]"'):
        from skgd import to_onnx  # noqa: F401


def test_an_unfitted_model_is_refused():
    with pytest.raises(NotFittedError):
        to_onnx(GDRegressor())


def test_a_pipeline_may_start_with_a_step_that_is_switched_off():
    assert_exports(make_pipeline("passthrough", GDRegressor()).fit(X, Y[:, 0]))


def test_a_search_that_kept_no_model_is_refused():
    with pytest.raises(ValueError, match="refit=False"):
        to_onnx(GridSearchCV(GDRegressor(), {"l2": [0]}, refit=False).fit(X, Y))
