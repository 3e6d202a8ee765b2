"""The quicker ways to sum and to select keep their digits."""

import numpy as np
import pytest

import microgradopt as mg
from microgradopt.engine.tuning import select


@pytest.mark.parametrize("columns", [1, 3])
def test_a_long_column_of_float32(columns):
    x = np.full((1_000_000, columns), 0.1, np.float32)
    np.testing.assert_allclose(mg.Tensor(x).mean(0).data, 0.1, rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", [np.array, np.transpose, lambda x: x[::2, ::-1]])
def test_a_long_mask_keeps_every_bit(dtype, layout):
    rng = np.random.default_rng(0)
    x = layout(rng.choice([np.nan, np.inf, -np.inf, -0.0, -1.5, 1e-30], (80, 70)).astype(dtype))
    for mask in (rng.random(x.shape) < 0.5, rng.random(x.shape[1]) < 0.5):
        found, expected = np.where(mask, mg.Tensor(x), 0).data, np.where(mask, x, 0)
        assert found.dtype == dtype and found.tobytes() == expected.tobytes()
        assert select(mask, x, 0).tobytes() == expected.tobytes()
