"""Where the adaptive learner keeps each of its numbers, in the arrays that its kernels share.

The positions are part of the format of stored models.
"""

# `columns` has a row for each column of X, with these side by side for each target. COEF lacks
# the penalty since the row SEEN. PEAK is the largest distance from the column's center, and
# SQUARES the sum of the squared gradients, over PEAK and UNIT. A centred column is in every step,
# so its SEEN holds -1 - its place in `centred`.
COEF, PEAK, SQUARES, SEEN = range(N_FIELDS := 4)

# `centred` has a row for each such column: which it is, its running mean, the share of the rows
# that store it, and the rows since it was centred.
COLUMN, CENTER, DENSITY, AGE = range(4)

# `totals` has a row for each target.
(
    INTERCEPT,  # the linear predictor at the columns' centers
    OWN_SQUARES,  # the intercept's SQUARES
    UNIT,  # of the loss's derivative, which keeps its squares within float64
    Y_MEAN,
    Y_STD,
    DISTANCE,  # the typical way from a prediction to its target
    SLOPE,  # the typical size of the derivative
    PACE,  # the rate, times the root of SQUARES
    FLOOR,  # the least rate, under a half-life
    DAMPING,  # the typical share of a gradient step that an implicit step takes
    EPSILON,
    LOSS,  # the mean over the last call's rows, each before its step
    # These four are of the whole stream, and only the first target has them.
    ROWS,
    MEAN_WEIGHT,
    MEAN_NORM,  # of a row over its PEAKs, squared, with the intercept's 1
    N_CENTRED,
    FIRST,  # from here on, the first values of y, until they have given a median; or their count
) = range(17)
N_FIRST = 5  # of which two may be outliers
N_TOTALS = FIRST + N_FIRST

# `options` has the kind of loss, the constants of its formula, and the estimator's parameters.
(
    FAMILY,
    HAS_INTERCEPT,
    IS_ROBUST,
    FINDS_EPSILON,  # Huber's is in `totals`, where it is TRACKED, or KEPT from a fit
    FADING,  # the share of its weight that a row loses with each later one
    SHUFFLE,
    IS_PENALISED,
    LOWEST,
    CONSTANTS,
) = range(9)
N_OPTIONS = CONSTANTS + 4
RESIDUAL, TWEEDIE, LOGISTIC, MARGIN, MULTINOMIAL = range(5)
TRACKED, KEPT = 1, 2
