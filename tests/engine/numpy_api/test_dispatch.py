"""What is refused, by which name, and which foreign arrays may meet a Tensor."""

import operator
import re

import numpy as np
import pytest
from numpy import linalg
from scipy import special

import microgradopt as mg

from .cases import CALLS
from .test_same_as_numpy import name_of, variant

VALUES = np.array([0.3, 0.9, 0.5])


def tracked():
    return mg.Tensor(VALUES, requires_grad=True)


@pytest.mark.parametrize(
    ("f", "name"),
    [
        (np.unique, "np.unique"),
        (np.spacing, "np.spacing"),
        (np.fft.rfft, "np.fft.rfft"),
        (lambda x: linalg.eigvals(np.diag(x)), "np.linalg.eigvals"),
        (special.j0, "scipy.special.j0"),
        (np.maximum.accumulate, "np.maximum.accumulate"),
        (lambda x: np.sum(x, initial=2), "np.sum with initial="),
        (lambda x: np.pad(x, 1, "mean"), "np.pad with mode='mean'"),
        (lambda x: np.exp(x, out=np.zeros(3)), "np.exp with out="),
    ],
)
def test_a_refusal_gives_the_true_name_and_constants_pass(f, name):
    with pytest.raises(TypeError) as refusal:
        f(tracked())
    assert str(refusal.value).startswith(name)
    assert np.array_equal(f(mg.Tensor(VALUES)), f(VALUES))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.stack([x, x[1:]]),
        lambda x: np.diff(x, -1),
        lambda x: np.interp(x, [0, 1], [0, 1, 2]),
        lambda x: np.tensordot(x, np.ones(1), 1),
        lambda x: linalg.norm(x, "nuc"),
        linalg.eigh,
    ],
)
def test_wrong_arguments_get_the_error_of_numpy(f):
    with pytest.raises(ValueError) as expected:
        f(VALUES)
    with pytest.raises(expected.type, match=re.escape(str(expected.value))):
        f(tracked())


def test_an_option_may_come_by_position_or_be_given_its_default():
    x = tracked()
    assert np.sum(x, 0, None, None, True).shape == (1,)
    assert np.take(a=x, indices=[2], mode="raise", out=None).tolist() == [0.5]


def test_other_floats_become_float64():
    for dtype in (np.float16, np.longdouble):
        assert np.mean(mg.Tensor(np.full(500, 200, dtype))).data == np.float64(200)


OPERATORS = [operator.add, operator.sub, operator.mul, operator.truediv, operator.pow, np.hypot]


@pytest.mark.parametrize("combine", OPERATORS)
def test_pandas_on_either_side(combine):
    pd = pytest.importorskip("pandas")
    for table in (pd.Series([1, 2, 3], index=[7, 5, 6]), pd.DataFrame([[1, 2.5, 3], [4, 5, 6]])):
        for f in (combine, lambda x, y: combine(y, x)):
            found, expected = f(table, tracked()), f(table.to_numpy(), tracked())
            assert found.requires_grad and found.tolist() == expected.tolist()


def test_a_frame_times_a_tensor_names_the_cure():
    frame = pytest.importorskip("pandas").DataFrame(np.eye(3))
    assert (tracked() @ frame).tolist() == VALUES.tolist()
    with pytest.raises(TypeError, match=r"\.to_numpy\(\)"):
        frame @ tracked()


# NumPy does not hand np.select or np.pad over for the sake of a Tensor that is only the fill value.
WITH_SEVERAL = [
    call
    for call in CALLS
    if len(variant(call, "").arrays) > 1 and call.function not in (np.select, np.pad)
]


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("call", WITH_SEVERAL, ids=name_of)
def test_masked_arrays_and_matrices_are_refused_as_any_operand(call):
    case = variant(call, "")
    for k, array in enumerate(case.arrays):
        for odd in [np.ma.masked_array(array), *([np.matrix(array)] if array.ndim == 2 else [])]:
            operands = [odd if j == k else mg.Tensor(x) for j, x in enumerate(case.arrays)]
            with pytest.raises(TypeError, match=r"mask|np\.matrix"):
                case.function(*operands)
