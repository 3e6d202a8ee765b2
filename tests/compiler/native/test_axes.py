"""Following the batch axis."""

import numpy as np
import pytest

import microgradopt as mg
from microgradopt.compiler.native import axes

from .support import recorded


def batch_of(f, *arguments):
    program = recorded(f, *arguments)
    return axes.find_batch(program.instructions, []), program


def test_the_batch_is_told_from_a_layer_of_the_same_width():
    def loss(weights, x):
        return np.sum(np.tanh(np.tanh(x @ weights[0]) @ weights[1]) ** 2)

    batch, program = batch_of(mg.grad(loss), [np.ones((9, 16)), np.ones((16, 5))], np.ones((16, 9)))
    assert batch.rows == 16
    assert [batch.axis.get(x) for x in program.arguments] == [None, None, 0]
    assert not any(y in batch.axis for y in program.results)


def test_the_batch_is_followed_through_views():
    def f(x):
        return np.exp(np.exp(x.T[1:, None]).transpose(2, 1, 0).reshape(-1))

    batch, program = batch_of(f, np.ones((50, 4)))
    assert batch.rows == 50
    assert all(step.output in batch.row_wise for step in program.instructions)


@pytest.mark.parametrize(
    "mix", [lambda x: x @ x.T, lambda x: x[::-1], lambda x: x.max(0), lambda x: np.cumsum(x, 0)]
)
def test_what_mixes_rows_is_not_row_wise(mix):
    batch, program = batch_of(lambda x: mix(np.exp(np.sin(np.cos(x)))), np.ones((50, 1)))
    assert program.instructions[0].output in batch.row_wise
    assert program.results[0] not in batch.row_wise


@pytest.mark.parametrize("f", [lambda a, v: v @ a, lambda a, v: a @ v, lambda a, v: a.T @ v])
def test_a_square_matrix_is_cut_between_its_rows(f):
    batch, program = batch_of(lambda a, v: 2 * f(a, v), np.ones((300, 300)), np.ones(300))
    assert batch.axis[program.arguments[0]] == 0


def test_the_coordinates_of_pairs_of_points_are_no_batch():
    energy = mg.grad(lambda x: np.sum(np.exp(-np.sum((x[:, None] - x) ** 2, -1))))
    batch, _ = batch_of(energy, np.ones((40, 3)))
    assert batch.rows == 40
