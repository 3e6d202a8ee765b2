"""Gradient descent sharpens the loss until the Hessian's top eigenvalue meets 2/η, and stays there.

On a parabola of curvature λ a step multiplies the error by 1 − ηλ, so λ > 2/η is unstable. A
network neither diverges nor stays safely below. Prints a table, writes edge_of_stability.png.
"""

import matplotlib.pyplot as plt
import numpy as np

import microgradopt as mg
from microgradopt import nn, optim, second_order

X = np.linspace(-1, 1, 30)[:, None]
y = np.sin(12 * X)
STEPS, EVERY = 20000, 200


def train(lr):
    """The loss at every step, and the top eigenvalue now and then."""
    model = nn.MLP([1, 16, 16, 1], activation="tanh", seed=0)
    opt = optim.SGD(model.parameters(), lr=lr)
    losses, eigenvalues = [], []

    def loss():
        return nn.mse(model(X), y)

    step = mg.jit(lambda: opt.step(loss))
    for _ in range(0, STEPS, EVERY):
        values, _ = second_order.Curvature(loss, model.parameters()).top()
        eigenvalues.append(values[0])
        losses += [step().item() for _ in range(EVERY)]
    return losses, eigenvalues


figure, panels = plt.subplots(
    2, 2, figsize=(10, 6), sharex=True, sharey="row", layout="constrained"
)
print("   η   2/η  top eigenvalue: at first  median of the last third")
for lr, (above, below) in zip([0.06, 0.09], panels.T):
    losses, eigenvalues = train(lr)
    late = np.median(eigenvalues[-len(eigenvalues) // 3 :])
    print(f"{lr:4}  {2 / lr:4.0f}  {eigenvalues[0]:24.1f}  {late:24.1f}")
    mg.viz.top_eigenvalue(eigenvalues, ax=above, steps=range(0, STEPS, EVERY), lr=lr)
    mg.viz.learning_curve(losses, ax=below)
    above.set(title=f"η = {lr}", xlabel="", ylim=(0, 40))
    below.set(xlabel="step", yscale="log")
figure.savefig("edge_of_stability.png", dpi=100)
