"""A physics-informed network: solve u'' = −π² sin πx with u(0) = u(1) = 0, from the equation alone.

The residuals hold the net's second derivative by its input. Levenberg-Marquardt differentiates
them once more, by the weights.
"""

import time

import numpy as np

import microgradopt as mg
from microgradopt import nn
from microgradopt.second_order import LevenbergMarquardt

net = nn.MLP([1, 20, 1], activation="tanh", seed=0)
inside, ends = np.linspace(0, 1, 50)[:, None], np.array([[0.0], [1.0]])
elsewhere = np.linspace(0, 1, 1001)[:, None]


def u(x):
    return net(2 * x - 1)  # a tanh net learns best from inputs centred on 0


def derivative(f):
    return mg.grad(lambda x: f(x).sum())  # each row depends only on its own x


def residuals():
    equation = derivative(derivative(u))(inside) + np.pi**2 * np.sin(np.pi * inside)
    return np.concatenate([equation, 10 * u(ends)])


solver = LevenbergMarquardt(net.parameters())
began = time.perf_counter()
print("step  mean squared residual")
for step in range(300):
    loss = np.mean(solver.step(residuals).data ** 2)
    if step % 20 == 0:
        print(f"{step:4}  {loss:.1e}")
    if loss < 1e-12:
        break

error = abs(u(elsewhere).data - np.sin(np.pi * elsewhere)).max()
print(f"maximum error {error:.1e}, in {step + 1} steps and {time.perf_counter() - began:.1f} s")
