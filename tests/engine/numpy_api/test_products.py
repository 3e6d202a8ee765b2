"""Matrix products and einsum, on drawn shapes and formulas."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as shapes

import microgradopt as mg

from .checks import check, quick


@quick(30)
@given(
    shapes.mutually_broadcastable_shapes(
        signature=np.matmul.signature, max_dims=2, min_side=0, max_side=3
    )
)
def test_matmul(drawn):
    check(lambda a, b: a @ b, *drawn.input_shapes)


@pytest.mark.parametrize(
    ("f", "a", "b"),
    [
        *[(np.matmul, a, b) for a in [(3,), (2, 3), (2, 1, 3)] for b in [(3,), (3, 2), (2, 3, 4)]],
        *[(np.dot, a, b) for a in [(), (3,), (2, 2, 3)] for b in [(), (3,), (3, 2), (2, 3, 4)]],
        (np.inner, (2, 3), (4, 3)),
        (np.inner, (), (3,)),
        (np.vdot, (2, 3), (3, 2)),
        (np.outer, (2, 2), (3,)),
        (np.polyval, (3,), (2, 2)),
        (np.tensordot, (4, 2, 3), (2, 3)),
        (lambda a, b: np.tensordot(a, b, 0), (2,), (3,)),
        (lambda a, b: np.tensordot(a, b, ([0, -1], [1, 0])), (2, 4, 3), (3, 2)),
    ],
)
def test_products(f, a, b):
    check(f, a, b)


@pytest.mark.parametrize(
    ("formula", "operands"),
    [
        ("ij,jk", [(2, 3), (3, 4)]),
        ("ba", [(2, 3)]),
        ("aB, Bc -> ca", [(2, 3), (3, 4)]),
        ("aB", [(2, 3)]),
        ("ii", [(3, 3)]),
        ("iii->i", [(2, 2, 2)]),
        ("iji->ji", [(2, 3, 2)]),
        (",i->i", [(), (3,)]),
        ("i,i,i->", [(1,), (1,), (3,)]),
        ("ij,ij->ij", [(2, 1), (1, 3)]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
        ("...ij,...jk", [(2, 1, 2, 3), (4, 3, 2)]),
        ("i...i->...", [(2, 3, 2)]),
        ("i...,...->...i", [(2, 3), (4, 1)]),
        ("ab,cd,bc,de,e->a", [(2, 3), (2, 2), (3, 2), (2, 3), (3,)]),
    ],
)
def test_einsum(formula, operands):
    check(lambda *xs: np.einsum(formula, *xs), *operands)


def test_einsum_with_lists_of_labels():
    check(lambda a, b: np.einsum(a, [..., 0, 30], b, [30, 2]), (2, 2, 3), (3, 4))
    check(lambda a, b: np.einsum(a, [0, 1], b, [1, ...], [..., 0], optimize=True), (2, 3), (3, 4))


@quick(30)
@given(st.data(), st.lists(st.text("ijkl", max_size=3), min_size=1, max_size=4))
def test_einsum_of_drawn_formulas(data, words):
    length = {"i": 2, "j": 3, "k": 1, "l": 2}
    letters = data.draw(st.permutations(sorted(set("".join(words)))))
    output = data.draw(st.sampled_from(["", *("->" + "".join(letters[:n]) for n in range(4))]))
    formula = ",".join(words) + output
    operands = [tuple(length[letter] for letter in word) for word in words]
    check(lambda *xs: np.einsum(formula, *xs), *operands, batch=False)


@pytest.mark.parametrize(
    ("formula", "operands"),
    [("ij,jk", [(2, 3), (4, 2)]), ("ii", [(1, 3)]), ("i->j", [(2,)]), ("...i->i", [(2, 3)])],
)
def test_einsum_refuses_what_numpy_refuses(formula, operands):
    for kind in (np.asarray, mg.Tensor):
        with pytest.raises(ValueError):
            np.einsum(formula, *(kind(np.ones(shape)) for shape in operands))
