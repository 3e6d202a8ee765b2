"""Draw a small network's loss with every number, then a larger one's, then its neurons."""

import numpy as np

import microgradopt as mg
from microgradopt import datasets, nn

model = nn.MLP([2, 3, 1], activation="tanh", seed=0)
x = np.array([0.5, -1.0])
loss = nn.mse(model(x), np.array([1.0]))
mg.draw(loss, "graph.png", names={"x": x, "loss": loss}, collapse="loss")

X, y = datasets.moons()
model = nn.MLP([2, 16, 16, 1], activation="tanh", seed=0)
mg.fit(model, X, y, loss="binary_cross_entropy", epochs=30)
loss = nn.binary_cross_entropy(model(X), y)
mg.draw(loss, "overview.png", names={"X": X, "loss": loss})
mg.draw(model, "network.png")
print("wrote graph.png, overview.png and network.png")
