import os

import pytest
from hypothesis import settings

from skgd.datasets import load_wine_quality

os.environ["MPLBACKEND"] = "Agg"
os.environ["HF_HUB_OFFLINE"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture
def wine():
    return load_wine_quality(return_X_y=True)
