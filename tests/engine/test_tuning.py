"""The quicker ways to sum keep a sum's digits."""

import numpy as np
import pytest

import microgradopt as mg


@pytest.mark.parametrize("columns", [1, 3])
def test_a_long_column_of_float32(columns):
    x = np.full((1_000_000, columns), 0.1, np.float32)
    np.testing.assert_allclose(mg.Tensor(x).mean(0).data, 0.1, rtol=1e-6)
