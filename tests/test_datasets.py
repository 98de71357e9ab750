import hashlib

import pytest

from skgd.datasets import load_wine_quality


@pytest.mark.parametrize(
    ("color", "rows", "digest"),
    [("red", 1599, "d4f6a6d672e0ee31"), ("white", 4898, "8cc6071e55becf6a")],
)
def test_the_wines_are_the_published_ones(color, rows, digest):
    values = load_wine_quality(color, as_frame=True).frame.to_numpy()
    assert values.shape == (rows, 12)
    assert hashlib.sha256(values.tobytes()).hexdigest().startswith(digest)


def test_both_colors():
    wines = load_wine_quality("both")
    assert (wines.data.shape, wines.feature_names[-1]) == ((6497, 11), "alcohol")
    assert "Cortez" in wines.DESCR
    with pytest.raises(ValueError, match="rosé"):
        load_wine_quality("rosé")
