"""One net, trained by each of the 16 methods. Only the name changes.

The loss is the squared error of the label, since Levenberg-Marquardt needs residuals.
"""

import numpy as np

import microgradopt as mg
from microgradopt import datasets, nn
from microgradopt.training.methods import METHODS

X, labels = datasets.moons()
new_X, new_labels = datasets.moons(1000, seed=1)

print(f"{'method':18}{'loss':>9}{'accuracy':>10}{'on new data':>13}{'seconds':>9}")
for method in METHODS:
    model = nn.MLP([2, 8, 8, 1], activation="tanh", seed=0)
    history = mg.fit(model, X, labels, loss="mse", optimizer=method, epochs=200, l2=1e-4)
    seen, unseen = (
        np.mean((mg.predict(model, rows)[:, 0] > 0.5) == truth)
        for rows, truth in [(X, labels), (new_X, new_labels)]
    )
    print(f"{method:18}{history.loss[-1]:9.5f}{seen:10.1%}{unseen:13.1%}{history.seconds[-1]:9.2f}")
