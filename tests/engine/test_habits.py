"""A habit from another library is an error that says what to write here."""

import re

import pytest

import microgradopt as mg
from microgradopt import nn, optim

t = mg.Tensor([[1.0, 2.0]], requires_grad=True)


@pytest.mark.parametrize(
    ("habit", "cure"),
    [
        (lambda: t.sum(dim=0), "axis="),
        (lambda: t.mean(0, keepdim=True), "keepdims="),
        (lambda: t.softmax(dim=1), "axis="),
        (lambda: t.detach().numpy(), "t.data"),
        (lambda: t.view(-1), "reshape"),
        (lambda: t.flatten(1), "reshape(len(t), -1)"),
        (lambda: t.norm(), "np.linalg.norm"),
        (lambda: t.sum().backward(retain_graph=True), "the graph and every node's grad are kept"),
        (lambda: t.sum().backward(create_graph=True), "mg.gradients"),
        (lambda: mg.logsumexp(t, dim=1), "axis="),
        (lambda: optim.SGD([t]).step(t.sum()), "opt.step(lambda:"),
        (lambda: mg.tensor([1.0]), "mg.Tensor"),
        (lambda: nn.CrossEntropyLoss(), "nn.cross_entropy"),
        (lambda: nn.Parameter(t), "requires_grad=True"),
        (lambda: nn.MLP(2, [16, 1]), "[2, 16, 1]"),
        (lambda: optim.Adagrad([t]), "AdaGrad"),
        (lambda: optim.SGD([t], momentum=0.9), "optim.Momentum"),
        (lambda: optim.Adam([t], learning_rate=0.1), "lr="),
        (lambda: optim.Adam([t], speed=0.1), "Adam has no setting speed"),
    ],
)
def test_the_error_names_the_cure(habit, cure):
    with pytest.raises((TypeError, AttributeError), match=re.escape(cure)):
        habit()


def test_there_are_no_aliases():
    assert not hasattr(t, "numpy") and not hasattr(nn, "MSELoss") and not hasattr(mg, "tensor")
