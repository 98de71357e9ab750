"""GDRegressorCV and GDClassifierCV."""

from dataclasses import dataclass
from typing import Any

from .._data.folds import Fold
from .._data.moments import Moments
from .classifier import Classification, GDClassifier
from .regressor import GDRegressor, Regression
from .scoring import CLASS_SCORES, SQUARED_SCORES, Score, class_score, squared_score
from .search import Local, Search


@dataclass(eq=False, repr=False, kw_only=True)
class GDRegressorCV(Regression, Search):
    """`GDRegressor`, with its penalties or its learning rate chosen by cross-validation.

    The scores are those of ``GridSearchCV`` over `GDRegressor`, but each fold's rows are
    summarised once, and each strength starts from the last. It picks the strengths with the best
    score. Among the rates within one standard error of that, it picks the one that needs the
    fewest epochs, then the one with the better score. Then it fits all the rows.

    Parameters
    ----------
    alphas : int or array-like, optional
        The rates to try, or how many to spread over the three decades below the largest that
        is stable on this data. By default 10, unless a penalty is searched: then the rate is
        automatic.
    l1s, l2s : int or array-like, optional
        The strengths to try in place of `l1` or `l2`, or how many to spread over the useful
        range; those have no units, and more are added while the best is at an edge. With both,
        every pair is tried.
    cv : int, splitter or iterable, optional
        As in ``GridSearchCV``; 5 folds by default.
    scoring : str or callable, optional
        As in ``GridSearchCV``, for one score; R squared by default.
    **others
        Every parameter of `GDRegressor` but ``alpha``. ``warm_start`` and ``half_life`` are
        ignored, and ``verbose`` shows the progress over the fits.

    Attributes
    ----------
    best_params_ : dict
        The chosen "alpha", "l1" and "l2", as far as they were searched.
    alpha_ : float or "auto"
        The rate of the final fit.
    alphas_, l1s_, l2s_ : ndarray
        The values that were tried, of whichever were searched.
    cv_results_ : dict
        The keys of ``GridSearchCV.cv_results_``, with ``mean_epochs``, ``std_epochs``,
        ``split<k>_epochs`` and ``diverged``. A rate that diverges scores NaN and ranks last.
    path_columns_, path_effects_ : ndarray
        If a penalty was searched: up to 100 columns that matter most, and for each row of
        ``cv_results_`` their coefficients times their standard deviations, for the first target
        and averaged over the folds.
    coef_, intercept_, l1_, l2_, loss_curve_
        And the other attributes of `GDRegressor`, from the final fit.

    Examples
    --------
    >>> from skgd import GDRegressorCV
    >>> from skgd.datasets import load_wine_quality
    >>> search = GDRegressorCV(alphas=[0.001, 0.3, 10], max_iter=20, tol=None)
    >>> search.fit(*load_wine_quality(return_X_y=True)).alpha_
    0.3
    """

    __module__ = "skgd"

    _model, _own_scores, _searched = GDRegressor, SQUARED_SCORES, "alpha"

    def _own_score(
        self, fold: Fold, train: Moments | None, targets: Any, local: Local | None
    ) -> Score | None:
        # On one row or none, the scorer says what is amiss. Only it sees y before an offset.
        if local and (fold.test.n_rows in (0, 1) or local.offset is not None):
            return None
        return squared_score(fold, self.scoring, train, self._mean)  # type: ignore[arg-type]


@dataclass(eq=False, repr=False, kw_only=True)
class GDClassifierCV(Classification, Search):
    """`GDClassifier`, with its penalties or its learning rate chosen by cross-validation.

    It has the parameters of `GDClassifier` but ``alpha``, and the search and the attributes of
    `GDRegressorCV`. By default it searches 10 L2 strengths, and scores them by the Brier score, or
    by the accuracy under a hinge loss, with the class weights. In memory the folds are stratified.

    Examples
    --------
    >>> from skgd import GDClassifierCV
    >>> from skgd.datasets import load_wine_quality
    >>> X, quality = load_wine_quality(return_X_y=True)
    >>> GDClassifierCV(l2s=[0.001, 100]).fit(X, quality > 5).best_params_
    {'l2': 0.001}
    """

    __module__ = "skgd"

    _model, _own_scores, _searched = GDClassifier, CLASS_SCORES, "l2"
    _decades = 8  # since on separable classes, a weaker penalty always gains a little

    @property
    def _scoring(self) -> Any:
        # Where a class is rare, accuracies tie, and one of its rows can decide the log loss.
        return self.scoring or ("neg_brier_score" if self.loss == "log_loss" else "accuracy")

    def _own_score(
        self, fold: Fold, train: Moments | None, targets: Any, local: Local | None
    ) -> Score | None:
        if self._scoring != "accuracy" and self.loss != "log_loss":
            if not local:
                raise ValueError(f"On large data, scoring={self.scoring!r} needs loss='log_loss'.")
            return None
        needs_scorer = self.scoring and (self.class_weight or self.scoring == "neg_log_loss")
        if local and (needs_scorer or not fold.test.n_rows):
            return None
        return class_score(fold, self._scoring, train, targets.factors if self.scoring else None)
