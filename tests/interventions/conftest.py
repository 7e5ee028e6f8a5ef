from functools import cache

import pytest
from agreement import Hooked


@pytest.fixture(scope="session")
def hooked(tmp_path_factory):
    """From a model type to its tiny model, which is made once."""
    return cache(lambda model_type: Hooked(tmp_path_factory.mktemp(model_type), model_type))
