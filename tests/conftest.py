from pathlib import Path

import pytest


@pytest.fixture
def shared_data():
    """The folder of public data sets that may lie beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return folder
