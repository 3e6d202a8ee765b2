"""Train a small network on handwritten digits, and save its learning curve. `make demo` runs this.

The 1,797 images of 8 × 8 pixels (Alpaydin and Kaynak 1998, UCI) ship with scikit-learn, so
outside `make demo` this needs `pip install scikit-learn`.
"""

import numpy as np
from sklearn.datasets import load_digits

import microgradopt as mg
from microgradopt import nn, optim

EPOCHS, BATCH = 60, 32

pixels, labels = load_digits(return_X_y=True)
pixels = pixels / 16

histories = []
for seed in range(5):
    model = nn.MLP([64, 64, 10], activation="relu", dropout=0.1, seed=seed)
    steps = EPOCHS * int(0.8 * len(labels) / BATCH)
    # All of this step is the library's own code, so `fit` compiles it without being asked.
    # The held-out fifth is only watched: it chooses neither the weights nor when to stop.
    history = mg.fit(
        model,
        pixels,
        labels,
        loss="cross_entropy",
        optimizer="adam",
        lr=optim.CosineDecay(0.01, steps),
        epochs=EPOCHS,
        batch_size=BATCH,
        validation=0.2,
        seed=seed,
        progress=True,
    )
    histories.append(history)

print("seed  training  held out  seconds")
for seed, run in enumerate(histories):
    print(f"{seed:4}  {run.score:8.1%}  {run.val_score[-1]:8.1%}  {run.seconds[-1]:7.2f}")
print(f"median held-out accuracy: {np.median([run.val_score[-1] for run in histories]):.1%}")

mg.viz.learning_curve(histories[0], "learning_curve.png")
print("wrote learning_curve.png")
