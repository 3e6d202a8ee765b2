"""Draw a 2-3-1 network's loss on one sample, with every value and gradient, to graph.png."""

import numpy as np

import microgradopt as mg
from microgradopt import nn

model = nn.MLP([2, 3, 1], activation="tanh", seed=0)
x, target = np.array([0.5, -1.0]), 1.0

prediction = model(x)
loss = np.sum((prediction - target) ** 2)

mg.draw(loss, "graph.png", names={"x": x, "prediction": prediction, "loss": loss})
print("wrote graph.png")
