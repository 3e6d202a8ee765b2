"""micrograd's two-moons demo: a 2-16-16-1 net, a max-margin loss and SGD. Writes moons.png."""

import numpy as np

import microgradopt as mg
from microgradopt import datasets, nn, optim

X, labels = datasets.moons(100, noise=0.1)
y = 2 * labels - 1  # −1 or +1

model = nn.MLP([2, 16, 16, 1], activation="relu", seed=0)
print(model, "has", sum(p.size for p in model.parameters()), "weights")


def loss():
    """The hinge loss wants each score on its label's side by at least 1. L2 keeps weights small."""
    scores = model(X)[:, 0]
    hinge = np.mean(mg.relu(1 - y * scores))
    return hinge + 1e-4 * sum(np.sum(p**2) for p in model.parameters())


opt = optim.SGD(model.parameters(), lr=lambda step: 0.5 - 0.45 * step / 200)
print("step    loss  accuracy")
for step in range(201):
    opt.zero_grad()
    value = loss()
    value.backward()
    if step % 25 == 0:
        accuracy = np.mean(np.sign(mg.predict(model, X)[:, 0]) == y)
        print(f"{step:4}  {value.item():.4f}  {accuracy:8.0%}")
    opt.step()

mg.viz.decision_boundary(model, X, y, "moons.png")
