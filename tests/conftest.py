from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared/data"


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip(f"the public check data is not at {SHARED}")
    return SHARED
