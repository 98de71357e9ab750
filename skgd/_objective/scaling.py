"""The coordinates of a descent, and the way to and from the user's units."""

from typing import Any, NamedTuple

import numpy as np

from .._data.matrix import EPS, Array, Matrix, reciprocal
from .._data.moments import Moments, varies


class Scaling(NamedTuple):
    """A row is z = [(x - center) * inverse_scale, intercept], and y is (y - y_center) / y_scale.

    Parameters theta have the intercept last, and a row for each target if there are several.
    X is never rewritten: the scaling is folded into theta on the way in, and into the gradient on
    the way out. An inverse scale of 0 removes a column, and `intercept` is 1 or 0.

    A loss with a link has a `cost_unit`, which J is divided by. Its y stays as it is, and only the
    linear predictor is measured from `y_center`.
    """

    center: Array
    inverse_scale: Array
    intercept: float
    y_center: Any = 0.0
    y_scale: Any = 1.0
    cost_unit: float | None = None

    @property
    def n_parameters(self) -> int:
        return len(self.center) + 1

    def in_use(self) -> Array:
        """Which parameters change a prediction."""
        return self.per_parameter(self.inverse_scale, self.intercept) > 0

    def per_parameter(self, by_column: Any, for_intercept: float) -> Array:
        """An entry for each parameter, from one value or one for each coefficient."""
        values = np.empty(len(self.center) + 1)
        values[:-1], values[-1] = by_column, for_intercept
        return values

    @classmethod
    def identity(cls, n_features: int, intercept: bool) -> Scaling:
        return cls(np.zeros(n_features), np.ones(n_features), float(intercept))

    @classmethod
    def standard(cls, moments: Moments, d: int, target: int | slice, intercept: bool) -> Scaling:
        """Mean 0 and variance 1 with an intercept; root mean square 1 without."""
        center, scale = moments.mean, moments.std
        if not intercept:
            center, scale = 0 * center, np.hypot(center, scale)
        inverse_scale = reciprocal(scale[:d] * varies(center[:d], scale[:d]))
        y_center, y_scale = center[d:][target], scale[d:][target]
        y_scale = y_scale + (y_scale == 0) * (EPS * abs(y_center) + (y_center == 0))
        return cls(center[:d], inverse_scale, float(intercept), y_center, y_scale)

    def matvec(self, X: Matrix, theta: Array) -> Array:
        """The linear predictor, Z theta."""
        coef = (theta[..., :-1] * self.inverse_scale).T
        eta = X @ coef
        eta += self.intercept * theta.T[-1] - self.center @ coef
        return eta

    def rmatvec(self, X: Matrix, values: Array) -> Array:
        """Z' values, for one value per row."""
        total, product = values.sum(), np.empty(len(self.center) + 1)
        np.multiply(X.rmatvec(values) - total * self.center, self.inverse_scale, out=product[:-1])
        product[-1] = self.intercept * total
        return product

    def target(self, y: Any) -> Any:
        return y if self.cost_unit else self.predictor(y)

    def predictor(self, eta: Any) -> Any:
        """X w + b in the scaled units."""
        return (eta - self.y_center) / self.y_scale

    def on(self, columns: Array) -> Scaling:
        """The scaling of some of the columns."""
        return self._replace(center=self.center[columns], inverse_scale=self.inverse_scale[columns])

    def to_user(self, theta: Array) -> Array:
        """[coef, intercept] in the user's units, for one theta or for a path of them."""
        params = theta * np.asarray(self.y_scale)[..., None]
        params[..., :-1] *= self.inverse_scale
        params[..., -1] *= self.intercept
        params[..., -1] += self.y_center - params[..., :-1] @ self.center
        return params

    def from_user(self, params: Array) -> Array:
        theta, coef = np.empty_like(params), params[..., :-1]
        theta[..., :-1] = coef * reciprocal(self.inverse_scale)
        theta[..., -1] = self.intercept * (params[..., -1] - self.y_center + coef @ self.center)
        return theta / np.asarray(self.y_scale)[..., None]


class JointScaling(Scaling):
    """For one loss of several linear predictors, whose parameters are joined in one flat theta."""

    __slots__ = ()

    @property
    def n_parameters(self) -> int:
        return len(self.y_center) * (len(self.center) + 1)

    def per_parameter(self, by_column: Any, for_intercept: float) -> Array:
        values = np.empty((len(self.y_center), len(self.center) + 1))
        values[:, :-1], values[:, -1] = by_column, for_intercept
        return values.ravel()

    def matvec(self, X: Matrix, theta: Array) -> Array:
        return Scaling.matvec(self, X, self._by_class(theta))

    def rmatvec(self, X: Matrix, values: Array) -> Array:
        totals = np.ones(len(values)) @ values
        products = (X.rmatvec(values).T - np.outer(totals, self.center)) * self.inverse_scale
        return np.column_stack([products, self.intercept * totals]).ravel()

    def to_user(self, theta: Array) -> Array:
        return Scaling.to_user(self, self._by_class(theta))

    def from_user(self, params: Array) -> Array:
        return Scaling.from_user(self, params).reshape(*params.shape[:-2], -1)

    def _by_class(self, theta: Array) -> Array:
        return theta.reshape(*theta.shape[:-1], len(self.y_center), -1)
