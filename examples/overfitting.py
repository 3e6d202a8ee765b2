"""A large net memorises 80 noisy points, and four cures. Prints a table, writes overfitting.png."""

import matplotlib.pyplot as plt

import microgradopt as mg
from microgradopt import datasets, nn

few = datasets.moons(80, noise=0.4, seed=1)
many = datasets.moons(800, noise=0.4, seed=1)
validation = datasets.moons(200, noise=0.4, seed=2)  # steers early stopping
test = datasets.moons(2000, noise=0.4, seed=3)  # steers nothing, so its score is honest

cures = {  # the data, the dropout, and the options of fit
    "no cure": (few, 0.0, {}),
    "early stopping": (few, 0.0, {"patience": 30}),
    "L2": (few, 0.0, {"l2": 0.01}),
    "dropout": (few, 0.7, {}),
    "more data": (many, 0.0, {}),
}

figure, panels = plt.subplots(2, len(cures), figsize=(15, 6), sharey="row", layout="constrained")
print(f"{'':14}  training accuracy  test accuracy  test loss")
for (name, (data, dropout, options)), (above, below) in zip(cures.items(), panels.T):
    model = nn.MLP([2, 48, 48, 2], dropout=dropout, seed=0)
    history = mg.fit(
        model, *data, epochs=400, batch_size=None, validation=validation, progress=False, **options
    )
    loss, accuracy = mg.evaluate(model, *test)
    print(f"{name:14}  {history.score:17.1%}  {accuracy:13.1%}  {loss:9.3f}")

    mg.viz.decision_boundary(model, *data, ax=above)
    above.get_legend().remove()
    above.set(title=f"{name}\ntest loss {loss:.2f}", xlim=(-1.5, 2.5), ylim=(-1, 1.5))
    mg.viz.learning_curve(history, ax=below)
    below.set(yscale="linear", ylim=(0, 1.5))
panels[1, 0].get_legend().remove()  # it would hide the rising curve
figure.savefig("overfitting.png", dpi=90)
