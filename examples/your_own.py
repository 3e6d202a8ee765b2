"""Add an op and an optimizer of your own. Both work to second order, and under `jit`."""

import numpy as np

import microgradopt as mg
from microgradopt import datasets, nn, optim

# An op is a function and its derivative rule: g is the gradient of the loss by the output.
# The rule is plain NumPy, so it has a derivative in turn.
softsign = mg.Op(
    "softsign",
    lambda x: x / (1 + abs(x)),
    lambda g, out, x: g / (1 + abs(x)) ** 2,
    elementwise=True,
    composite=True,
)
print("softsign is right to second order:", mg.gradcheck(softsign, np.array([-2, 0.5]), order=2))


class Lion(optim.FirstOrder):
    """x ← x − η·sign(0.9m + 0.1g);  m ← 0.99m + 0.01g  (Chen et al. 2023)."""

    state_names = ("m",)  # one array for each parameter, starting at 0

    def update(self, x, g, m, *, lr, t):
        return x - lr * np.sign(0.9 * m + 0.1 * g), 0.99 * m + 0.01 * g


print("          final loss  accuracy")
for way, jit in [("eager", False), ("compiled", True)]:
    model = nn.Sequential(nn.Linear(2, 16, gain=3, seed=0), softsign, nn.Linear(16, 2, seed=1))
    optimizer = Lion(model.parameters(), lr=0.01)
    # Your own code runs eagerly unless you ask.
    history = mg.fit(model, *datasets.moons(), optimizer=optimizer, epochs=60, jit=jit)
    print(f"{way:8}  {history.loss[-1]:10.4f}  {history.score:8.1%}")
