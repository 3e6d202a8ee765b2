import os
import warnings
from pathlib import Path

import pytest


@pytest.fixture
def shared_data():
    """The folder of public data sets beside the checkout. Its absence never goes unreported."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        absent = f"the tests on NIST's problems and on real tables need the data sets in {folder}"
        if os.environ.get("CI"):
            pytest.fail(absent)
        warnings.warn(absent, stacklevel=1)
        pytest.skip(absent)
    return folder
