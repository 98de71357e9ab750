"""The search over rates and strengths that `GDRegressorCV` and `GDClassifierCV` share."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache, partial
from time import perf_counter
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import indexable

from .._data.census import is_table_of_counts
from .._data.folds import Fold, folds_by_count, folds_by_position, folds_by_value
from .._data.inputs import (
    check_columns,
    is_dask,
    read_offset,
    read_rows,
    read_table,
    read_weights,
    require_weight,
)
from .._data.matrix import Array
from .._data.moments import Moments, column_moments
from .._data.source import Source
from .._data.table import Table
from .._data.threads import borrow_threads
from .._objective.penalty import Penalty
from .._solvers.fit import Result
from .._solvers.problem import Problem
from .._solvers.settings import Settings
from .._solvers.stability import DivergenceError
from .._solvers.trials import Candidate, needs_summaries, trials
from .base import LinearModel
from .grid import Grid
from .parameters import COUNT, draw_seed
from .report import fitted_attributes, warn_if_short
from .scoring import MEASURES, Score, scorer_score, tabulate

_CANDIDATES, _FOLDS = 10, 5  # by default
_PATH_COLUMNS = 100  # whose coefficients are kept along the path; a plot can show no more


class Local(NamedTuple):
    """Rows in memory, also as the user gave them, for a splitter and a scorer."""

    table: Table
    X: Any
    y: Any
    groups: Any
    weight: Array | None
    offset: Array | None


@dataclass(eq=False, repr=False, kw_only=True)
class Search(LinearModel):
    """A linear model whose penalties or rate are chosen by cross-validation."""

    _model: ClassVar[Any]  # the estimator that a scorer is shown
    _own_scores: ClassVar[Any]  # the names of the scores that need no scorer
    _searched: ClassVar[str]  # unless the user says what to search
    _decades: ClassVar[int] = 16  # that a grid of strengths may grow to span

    alphas: Any = None
    l1s: Any = None
    l2s: Any = None
    cv: Any = None
    scoring: str | Callable[..., float] | None = None

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, offset: Any = None
    ) -> Self:
        """Score every candidate on every fold, and fit all the rows with the best.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The features, in any units.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        sample_weight : array-like of shape (n_samples,), optional
            The rows' weights, in training and in scoring.
        groups : array-like of shape (n_samples,), optional
            Passed to the splitter.
        offset : array-like of shape (n_samples,), optional
            For a regressor: added to X w + b, as the log of an exposure is for counts.

        Returns
        -------
        self

        Raises
        ------
        DivergenceError
            If every rate diverges.
        """
        with self._all_or_nothing(), borrow_threads():
            if is_dask(X):
                if groups is not None:
                    raise ValueError("groups need rows in memory; X is a Dask collection.")
                (rows, flat), local = read_rows(X, y, sample_weight, self._reading(), offset), None
            else:
                table, flat = read_table(X, y, sample_weight, self._reading(), offset)
                by_row = (
                    read_weights(sample_weight, table.n_rows),
                    read_offset(offset, table.n_rows),
                )
                rows = require_weight(table)
                local = Local._make([table, *indexable(X, y, groups), *by_row])
            check_columns(self, X, reset=True)
            outcome = self._search(rows, flat, local)
        warn_if_short(*outcome)
        return self

    def fit_dataset(
        self,
        dataset: Any,
        target: str | Sequence[str],
        *,
        features: Sequence[str] | None = None,
        weight: str | None = None,
        offset: str | None = None,
    ) -> Self:
        """Search on a Hugging Face dataset or a Dask frame, without holding it in memory.

        A hash of each row's values gives its fold.

        Parameters
        ----------
        dataset, target, features, weight, offset
            As in `GDRegressor.fit_dataset`.

        Returns
        -------
        self
        """
        with self._all_or_nothing(), borrow_threads():
            rows = self._read_dataset(dataset, target, features, weight, offset)
            outcome = self._search(rows, isinstance(target, str), None)
        warn_if_short(*outcome)
        return self

    @property
    def _scoring(self) -> Any:
        return self.scoring

    @abstractmethod
    def _own_score(
        self, fold: Fold, train: Moments | None, targets: Any, local: Local | None
    ) -> Score | None:
        """One of `_own_scores`, unless a scorer has to give it."""

    def _search(
        self, rows: Source, flat: bool, local: Local | None
    ) -> tuple[list[Result], Settings, Any]:
        flat = self._keep_targets(rows.targets, flat)
        for name in ("alphas_", "l1s_", "l2s_", "path_columns_", "path_effects_"):
            self.__dict__.pop(name, None)
        given = {name: getattr(self, f"{name}s") for name in ("alpha", "l1", "l2")}
        given = {name: each for name, each in given.items() if each is not None}
        given = given or {self._searched: _CANDIDATES}
        settings, seed = self._search_settings(given, rows), draw_seed(self.random_state)
        prepare = partial(self._prepare, settings=settings, seed=seed)
        grid = Grid(given, whole := prepare(rows))
        self._keep_encoding(rows.encoding, whole[0].data.moments)
        folds = self._folds(rows, whole[0], local)

        scorer = partial(self._scorer, targets=rows.targets, local=local)
        # Each candidate's measures on each fold, and its coefficients on the columns in use.
        known: dict[Candidate, tuple[Array, Array]] = {}
        while True:
            params = grid.params()
            new = [each for each in params if _candidate(each) not in known]
            measured = self._measure(new, folds, whole[0], prepare, seed, scorer)
            known |= zip(map(_candidate, new), zip(*measured, strict=True), strict=True)
            measures, coefs = map(
                np.array, zip(*(known[_candidate(p)] for p in params), strict=True)
            )
            if not grid.extend(measures[..., 0].mean(axis=1), self._decades):
                break
        self.cv_results_ = tabulate(params, measures)
        self.__dict__.update({f"{name}s_": values for name, values in grid.values.items()})
        if given.keys() - {"alpha"}:
            self._keep_path(coefs, whole[0])
        results = self._refit(whole, seed, flat, len(folds))
        return results, settings, self.best_params_.get("alpha")

    def _search_settings(self, given: dict[str, Any], rows: Source) -> Settings:
        """The settings with 1 for each searched strength, which the candidates multiply."""
        settings = self._settings("alpha" in given, rows)
        if isinstance(self.scoring, list | tuple | set | dict):
            raise ValueError("The 'scoring' parameter must be one score, by name or callable.")
        if settings.solver != "batch":
            rows.require_sequence(settings.solver)
        l1, l2 = (
            1.0 if name in given else getattr(settings.penalty, name) for name in ("l1", "l2")
        )
        unitless, choose_l2 = settings.unitless, settings.choose_l2 and "l2" not in given
        if isinstance(self.scale_penalty, str):
            unitless = COUNT.allows(given.get("l1")), COUNT.allows(given.get("l2")) or choose_l2
        return settings._replace(
            penalty=Penalty.of(l1, l2, self.positive),
            choose_l2=choose_l2,
            unitless=unitless,
            average=settings.average and "l1" not in given,
        )

    def _folds(self, rows: Source, whole: Problem, local: Any) -> list[Fold]:
        from sklearn.model_selection import check_cv

        summarised, moments = needs_summaries(whole, rows), whole.data.moments
        is_count, has_labels = self.cv is None or COUNT.allows(self.cv), is_classifier(self)
        count = check_cv(self.cv or _FOLDS).get_n_splits() if is_count else 0
        may_count = count and has_labels and local and local.weight is not None
        if may_count and is_table_of_counts(whole.data.rows, moments):
            folds = folds_by_count(local.table, local.weight, count)
        elif local:
            splitter = check_cv(self.cv, local.y, classifier=has_labels)
            folds = folds_by_position(local.table, splitter.split(*local[1:4]), summarised)
        elif count and self._scoring in self._own_scores:
            # Like rows share a fold, so labels in the hash would set each fold against the rest.
            hashed = slice(0 if has_labels else None)
            folds = folds_by_value(rows, moments, count, summarised, hashed)
        else:
            raise ValueError(
                "Rows that are not in memory have no positions, and no scorer can be shown them. "
                f"Give cv as a number, and scoring as one of {list(self._own_scores)}."
            )
        if not folds:
            raise ValueError("The 'cv' parameter gave no splits.")
        return folds

    def _measure(
        self,
        params: list[dict[str, float]],
        folds: list[Fold],
        whole: Problem,
        prepare: Callable[[Source], list[Problem]],
        seed: int,
        scorer_for: Callable[[Fold, list[dict]], Score],
    ) -> tuple[Array, Array]:
        """By candidate: `MEASURES` and divergence on each fold; and the mean coefficients."""
        from tqdm.auto import tqdm

        candidates = list(map(_candidate, params))
        measures = np.zeros((len(params), len(folds), len(MEASURES) + 1))
        coefs = np.zeros((len(params), whole.data.rows.n_features))
        used = whole.columns.positions if whole.columns else slice(-1)
        scorer = lru_cache(1)(lambda k: scorer_for(folds[k], params))
        with tqdm(total=measures[..., 0].size, unit=" fits", disable=not self.verbose) as bar:
            began = perf_counter()
            for k, fits in trials(folds, candidates, whole.settings, prepare, seed):
                fitted, numbers = perf_counter(), [trial.number for trial in fits]
                failed = fits[0].params is None  # a descent that diverged comes alone
                score = np.nan if failed else scorer(k)(fits)
                times = np.array([fitted - began, (began := perf_counter()) - fitted]) / len(fits)
                columns = score, [trial.epochs for trial in fits], *times, failed
                measures[numbers, k] = np.column_stack(np.broadcast_arrays(*columns))
                for trial in fits:
                    coefs[trial.number] += np.nan if trial.params is None else trial.params[0, used]
                bar.update(len(fits))
        return measures, coefs / len(folds)

    def _scorer(self, fold: Fold, params: list[dict], targets: Any, local: Any) -> Score:
        from sklearn.metrics import check_scoring

        encoding, train = fold.train.encoding, fold.summaries and fold.summaries[0].moments
        train = encoding and (train or column_moments(fold.train))
        is_own = not callable(self.scoring) and self._scoring in self._own_scores
        if is_own and (score := self._own_score(fold, train, targets, local)):
            return score
        shared = {field.name for field in fields(self._model)} & vars(self).keys()
        model = self._model(**{name: getattr(self, name) for name in shared})
        known = {"n_features_in_", "feature_names_in_", "classes_"} & vars(self).keys()
        model.__dict__.update({name: getattr(self, name) for name in known})
        model._keep_encoding(encoding, train)
        if local.offset is not None:  # which a scorer knows nothing of
            model.predict = partial(model.predict, offset=local.offset[fold.positions])
        scorer = check_scoring(model, self._scoring or ("r2" if local.offset is not None else None))
        weight = None if local.weight is None else local.weight * fold.shares
        return scorer_score(scorer, model, params, (local.X, local.y, weight), fold.positions)

    def _keep_path(self, coefs: Array, whole: Problem) -> None:
        effects = coefs * whole.data.moments.std[: coefs.shape[1]]
        kept = np.argsort(-np.nansum(abs(effects), axis=0), kind="stable")[:_PATH_COLUMNS]
        self.path_effects_ = effects[:, kept]
        self.path_columns_ = whole.columns.positions[kept] if whole.columns else kept

    def _refit(self, whole: list[Problem], seed: int, flat: bool, n_folds: int) -> list[Result]:
        """Fit with the preferred candidate, or with the next if that diverges on all the rows."""
        results = self.cv_results_
        score, usable = results["mean_test_score"], ~results["diverged"]
        best = np.argmin(results["rank_test_score"])
        candidates = list(map(_candidate, results["params"]))
        close = score >= score[best] - results["std_test_score"][best] / max(n_folds - 1, 1) ** 0.5
        close &= [candidate[1:] == candidates[best][1:] for candidate in candidates]
        preference = np.lexsort((-score, np.where(close, results["mean_epochs"], np.inf)))
        if usable.any() and np.isnan(score).all():
            warnings.warn("No candidate got a score, so the choice is arbitrary.", stacklevel=4)
        for row in preference[usable[preference]]:
            try:
                fits = candidates[row].fit(whole, seed, None)
            except DivergenceError:
                continue
            self.best_params_ = dict(results["params"][row])
            self._adopt(fitted_attributes(fits, flat))
            return fits
        stable = min(problem.stability.stable_rate() for problem in whole)
        raise DivergenceError(
            f"Every learning rate in alphas diverged. Include alpha={stable:.2g}, which is stable."
        )


def _candidate(params: dict[str, Any]) -> Candidate:
    return Candidate(**params)
