"""Good wine against poor, from the raw measurements, beside scikit-learn's classifiers."""

import warnings

from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from skgd import GDClassifier
from skgd.datasets import load_wine_quality

wines, quality = load_wine_quality("both", return_X_y=True, as_frame=True)
verdict = (quality >= 6).map({True: "good", False: "poor"})
X, X_test, y, y_test = train_test_split(wines, verdict, random_state=0)

for model in (GDClassifier(), LogisticRegression(), SGDClassifier("log_loss", random_state=0)):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(X, y)
    accuracy, loss = model.score(X_test, y_test), log_loss(y_test, model.predict_proba(X_test))
    print(f"{type(model).__name__:18} accuracy {accuracy:.3f}, log loss {loss:.3f}")
