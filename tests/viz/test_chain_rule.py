import numpy as np
import pytest

import microgradopt as mg
from microgradopt.viz import chain_rule, stepping

from .drawings import variable


def backward_steps(y):
    return stepping._story(y, None, None, "right")[1][1:]


def numbers(term):
    return np.array([line.split() for line in term.lines], float)


def test_each_edge_is_upstream_times_local_and_the_shares_add_up():
    a, b = variable(2.0, "a"), variable(-3.0, "b")
    steps = backward_steps(5 * (a * b + a))
    told = [(step.node.name, *(term.lines[0] for term in step.terms)) for step in steps]
    assert told == [
        ("v2", "1", "5", "5", "5"),
        ("v1", "5", "1", "5", "5"),
        ("a", "5", "1", "5", "5"),
        ("a", "5", "-3", "-15", "-10"),
        ("b", "5", "2", "10", "10"),
    ]
    assert steps[3].terms[1].formula == "∂v1/∂a = b" and steps[3].terms[3].formula == "5 + share"


def test_the_local_derivative_is_shown_where_nothing_comes_from_upstream():
    last = backward_steps(0 * np.exp(variable(1.0)))[-1]
    assert [term.lines[0] for term in last.terms] == ["0", "2.718", "0", "0"]


def as_python(formula):
    for written, typed in zip("−×^²ᵀ", ["-", "*", "**", "**2", ".T"]):
        formula = formula.replace(written, typed)
    return formula


@pytest.mark.parametrize("op", chain_rule.LOCAL, ids=str)
def test_each_written_derivative_agrees_with_finite_differences(op):
    point = [0.7, 1.9][: len(op.rules)]
    known = vars(np) | dict(
        zip("xy", point), out=op(*point), sigmoid=lambda x: 1 / (1 + np.exp(-x))
    )
    for k, formula in enumerate(chain_rule.LOCAL[op]):
        h = 1e-6 * np.eye(len(point))[k]
        slope = (op(*(point + h)) - op(*(point - h))) / 2e-6
        assert eval(as_python(formula.format(x="x", y="y", out="out")), known) == pytest.approx(
            slope
        )


@pytest.mark.parametrize("shapes", [((2, 3), (3, 4)), ((3,), (3, 2)), ((2, 3), (3,))])
def test_the_written_rule_of_a_matrix_product_gives_the_share(shapes):
    rng = np.random.default_rng(0)
    A, B = (variable(rng.integers(-4, 5, shape), name) for shape, name in zip(shapes, "AB"))
    g = rng.integers(1, 9, (A @ B).shape)
    for step in backward_steps(np.sum((A @ B) * g))[-2:]:
        rule = as_python(step.terms[1].formula)
        rule = f"outer({rule.replace('⊗', ',')})" if "⊗" in rule else rule
        share = eval(rule, {"A": A.data, "B": B.data, "g": g, "outer": np.outer})
        assert np.array_equal(np.atleast_2d(share), numbers(step.terms[2]))
        assert step.terms[1].lines == [f"A: {shapes[0]}", f"B: {shapes[1]}"]


def test_a_broadcast_operand_gets_the_sum_of_its_shares():
    last = backward_steps(np.sum(variable(1.0) * np.array([2.0, 5.0])))[-1]
    assert [term.lines for term in last.terms[2:]] == [["2  5"], ["7"]]
    assert "Σ" in last.terms[3].formula


def test_a_users_op_is_not_given_the_formula_of_its_namesake():
    straight_through = mg.Op("relu", lambda x: max(x, 0.0), lambda g, out, x: g)
    local = backward_steps(straight_through(variable(-1.0)))[-1].terms[1]
    assert (local.formula, local.lines) == ("∂output/∂x", ["1"])


def test_a_stack_of_matrices_is_not_given_the_rule_of_one():
    last = backward_steps(np.sum(variable(np.ones((2, 3, 4)), "A") @ variable(np.ones(4), "b")))[-1]
    assert last.terms[1].formula == "g · ∂v1/∂b"
