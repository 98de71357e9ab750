"""A search's held-out scores, and its table of results."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import _safe_indexing

from .._data.folds import Fold
from .._data.matrix import Array
from .._data.moments import Moments, column_moments
from .._data.prediction import likeliest
from .._data.source import Block
from .._objective.links import log_probabilities
from .._solvers.trials import Trial
from .report import coefficients, fitted_attributes

MEASURES = ("test_score", "epochs", "fit_time", "score_time")
_SAFE_ERROR = 1e-6  # of the terms of a mean squared error, which then keeps ten digits

# The scores that follow from each target's mean squared error and variance. As in scikit-learn, a
# constant target's R squared is 1 if it is hit and 0 if not.
SQUARED_SCORES: dict[str | None, Callable[[Array, Array], Array]] = {
    None: lambda error, variance: 1 - np.where(variance > 0, error / variance, error > 0),
    "neg_mean_squared_error": lambda error, _: -error,
    "neg_root_mean_squared_error": lambda error, _: -np.sqrt(error),
}
SQUARED_SCORES["r2"] = SQUARED_SCORES[None]

# Each row's score, from its linear predictors and the position of its class.
CLASS_SCORES: dict[str, Callable[[Array, Array], Array]] = {
    "accuracy": lambda eta, codes: likeliest(eta) == codes,
    "neg_log_loss": lambda eta, codes: log_probabilities(eta)[np.arange(len(codes)), codes],
    "neg_brier_score": lambda eta, codes: -_brier_scores(eta, codes),
}

type Score = Callable[[list[Trial]], Any]  # one value for each trial


def squared_score(fold: Fold, scoring: str | None, train: Moments | None, mean: Any) -> Score:
    """Score from the fold's covariances if they are exact enough, and otherwise from its rows.

    The training rows' moments are needed if there is an encoding, for levels that those lack.
    `mean` is the inverse link, if there is one; y then ends in the offset.
    """
    moments = fold.summaries[1].moments if fold.summaries else column_moments(fold.test)
    variance = moments.std[fold.test.n_features : -1 if mean else None] ** 2

    def score(trials: list[Trial]) -> Array:
        params = _params(trials, fold, train)
        coef, intercept = params[..., :-1], params[..., -1]
        error = _error_from_covariance(moments, coef, intercept)
        if (unknown := np.isnan(error).any(axis=1)).any():
            coef, intercept = np.concatenate(coef[unknown]), intercept[unknown].ravel()

            def of_block(block: Block) -> Array:
                y = np.tile(block.y[:, : len(variance)], unknown.sum())
                eta = block.X @ coef.T + intercept
                return block.total(((mean(eta + block.y[:, -1:]) if mean else eta) - y) ** 2)

            error[unknown] = fold.test.reduce(of_block).reshape(-1, len(variance)) / moments.total
        return SQUARED_SCORES[scoring](error, variance).mean(axis=1)

    return score


def class_score(fold: Fold, scoring: str, train: Moments | None, factors: Any) -> Score:
    """One of `CLASS_SCORES`, in a pass. The classes' `factors` are taken out of the weights."""
    of_rows = CLASS_SCORES[scoring]

    def score(trials: list[Trial]) -> Array:
        params = _params(trials, fold, train)

        def of_block(block: Block) -> Array:
            codes = likeliest(block.y)
            scores = [of_rows(block.X @ each[:, :-1].T + each[:, -1], codes) for each in params]
            weights = np.ones(len(codes)) if factors is None else 1 / factors[codes]
            return block.weigh(weights) @ np.column_stack([*scores, np.ones(len(codes))])

        *sums, total = fold.test.reduce(of_block)
        return np.array(sums) / total

    return score


def _brier_scores(eta: Array, codes: Array) -> Array:
    """The probabilities' squared error, which scikit-learn halves for two classes."""
    errors = np.exp(log_probabilities(eta))
    errors[np.arange(len(codes)), codes] -= 1
    return np.vecdot(errors, errors) / (2 if errors.shape[1] == 2 else 1)


def _params(trials: list[Trial], fold: Fold, train: Moments | None) -> Array:
    params = np.array([trial.params for trial in trials])
    return fold.train.encoding.centred(params, train.mean) if train else params


def _error_from_covariance(moments: Moments, coef: Array, intercept: Array) -> Array:
    """The mean squared error by trial and target, or NaN where the rows have to give it."""
    (_, _, mean, std, covariance, _), d = moments, coef.shape[-1]
    if covariance is None:
        return np.full(intercept.shape, np.nan)
    bias = coef @ mean[:d] + intercept - mean[d:]
    products = np.tensordot(coef, covariance[:, :d], 1) - 2 * covariance[:, d:].T
    error = std[d:] ** 2 + np.vecdot(products, coef)
    is_exact = error > _SAFE_ERROR * (std[d:] ** 2 + coef**2 @ std[:d] ** 2)
    return np.where(is_exact, error + bias**2, np.nan)


def scorer_score(
    scorer: Any, model: Any, params: Sequence[dict[str, Any]], data: tuple[Any, ...], rows: Any
) -> Score:
    """Show a scikit-learn scorer each fit as `model`, with some rows of X, y and the weights."""
    X, y, weight = (None if each is None else _safe_indexing(each, rows) for each in data)
    options = {} if weight is None else {"sample_weight": weight}
    flat = np.ndim(data[1]) == 1 and not is_classifier(model)

    def score(trial: Trial) -> float:
        own: Any = trial.params
        found = fitted_attributes(trial.results, flat) if trial.results else coefficients(own, flat)
        model._adopt(found | params[trial.number])
        try:
            return scorer(model, X, y, **options)
        except TypeError as error:
            if not options or "sample_weight" not in str(error):
                raise
            warnings.warn(
                "The scorer takes no sample_weight, so scores are unweighted.", stacklevel=6
            )
            options.clear()
            return score(trial)
        except ValueError as error:  # a poor fit can predict what a score is not defined for
            at = ", ".join(f"{name}={value:g}" for name, value in params[trial.number].items())
            warnings.warn(f"Scoring failed at {at}, which gets NaN: {error}", stacklevel=6)
            return np.nan

    return lambda trials: [score(trial) for trial in trials]


def tabulate(params: Sequence[dict[str, Any]], measured: Array) -> dict[str, Any]:
    """``cv_results_``, from the `MEASURES` and whether it diverged, by candidate and fold."""
    results: dict[str, Any] = {"params": list(params), "diverged": measured[..., -1].any(axis=1)}
    for name in params[0]:
        results[f"param_{name}"] = np.ma.masked_array([each[name] for each in params], mask=False)
    for name, values in zip(MEASURES, measured.T, strict=False):
        if not name.endswith("time"):
            results |= {f"split{fold}_{name}": row for fold, row in enumerate(values)}
        results |= {f"mean_{name}": values.mean(axis=0), f"std_{name}": values.std(axis=0)}
    ranked = np.nan_to_num(results["mean_test_score"], nan=-np.inf)
    results["rank_test_score"] = (np.sort(-ranked).searchsorted(-ranked) + 1).astype(np.int32)
    return results
