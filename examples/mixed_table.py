"""A table of text, flags and raw numbers through a ColumnTransformer, beside SGDRegressor."""

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import SGDRegressor
from sklearn.model_selection import ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skgd import GDRegressor
from skgd.datasets import load_wine_quality

# Predict the alcohol from the laboratory's other numbers, the colour and the tasters' verdict.
wines = pd.concat(
    load_wine_quality(c, as_frame=True).frame.assign(color=c) for c in ("red", "white")
)
wines["verdict"] = pd.cut(wines.pop("quality"), [0, 4, 6, 10], labels=["poor", "fair", "fine"])
wines["sweet"] = wines["residual sugar"] > 12
X, y = wines.drop(columns="alcohol"), wines["alcohol"]

for name, numbers, model in [
    ("GDRegressor, raw", "passthrough", GDRegressor()),
    ("SGDRegressor, raw", "passthrough", SGDRegressor(random_state=0)),
    ("SGDRegressor, scaled", StandardScaler(), SGDRegressor(random_state=0)),
]:
    columns = make_column_transformer((OneHotEncoder(), ["color", "verdict"]), remainder=numbers)
    scores = cross_val_score(
        make_pipeline(columns, model), X, y, cv=ShuffleSplit(5, random_state=0)
    )
    print(f"{name:22} R² {scores.mean():.4g}")
