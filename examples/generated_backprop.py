"""Print the backprop that `jit` writes for a training step, then check that it runs by itself."""

import numpy as np

import microgradopt as mg

X, y = mg.datasets.curve(n=50)
rng = np.random.default_rng(0)
w1 = mg.Tensor(rng.normal(size=(1, 8)), requires_grad=True, name="w1")
b1 = mg.Tensor(np.zeros(8), requires_grad=True, name="b1")
w2 = mg.Tensor(rng.normal(size=(8, 1)), requires_grad=True, name="w2")


@mg.jit(backend="numpy")
def train_step(X, y):
    loss = np.mean((np.tanh(X @ w1 + b1) @ w2 - y) ** 2)
    loss.backward()
    for p in (w1, b1, w2):
        p.data -= 0.1 * p.grad
        p.grad = None
    return loss


weights = [p.data.copy() for p in (w1, b1, w2)]
print(f"loss from jit: {train_step(X, y[:, None]):.6f}\n")
print(train_step.source)

plain_numpy = {}
exec(train_step.source, plain_numpy)
(loss,) = plain_numpy["train_step"](X, y[:, None], *weights)
print(f"loss from the printed source: {loss:.6f}")
