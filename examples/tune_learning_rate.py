"""Find a learning rate by differentiating through training itself.

An update rule is a pure function. Given Tensors it builds a graph, so the loss after twenty steps
has a derivative by the rate, like any other formula.
"""

import numpy as np

import microgradopt as mg
from microgradopt import datasets, nn
from microgradopt.optim import rules

X, y = datasets.curve(60, seed=0)
X_held_out, y_held_out = datasets.curve(45, seed=1)
centres = np.linspace(-1, 1, 12)


def loss(weights, X, y):
    """Of a weighted sum of twelve bumps."""
    return nn.mse(np.exp(-30 * (X - centres) ** 2) @ weights, y)


def held_out_loss_after_training(log_rate):
    weights, velocity = np.zeros(12), 0
    for _ in range(20):
        gradient = mg.grad(loss)(weights, X, y)
        weights, velocity = rules.momentum(weights, gradient, velocity, np.exp(log_rate), 0.5)
    return loss(weights, X_held_out, y_held_out)


# Gradient descent again, one level up. In the logarithm, the rate cannot turn negative.
log_rate, v, s = np.log(0.01), 0, 0
print("round   rate  held-out loss  its slope by ln(rate)")
for t in range(1, 22):
    value, slope = mg.value_and_grad(held_out_loss_after_training)(log_rate)
    if t % 2:
        print(f"{t:5}  {np.exp(log_rate):5.3f}  {value:13.4f}  {slope:21.4f}")
    log_rate, v, s = rules.adam(log_rate, slope, v, s, t, lr=0.3)
