"""Each first-order rule beside the one before it, on a narrow bowl that shows what it fixes.

Prints a table, and writes what_each_rule_fixes.png: the old rule above, the new one below.
"""

import matplotlib.pyplot as plt

import microgradopt as mg
from microgradopt.datasets import bowl

# The old rule's trouble, the steps allowed, and the two rules with their settings.
LESSONS = [
    ("zigzags and crawls", 40, {"sgd": {"lr": 0.45}, "momentum": {"lr": 0.45, "momentum": 0.75}}),
    ("overshoots", 60, {"momentum": {"lr": 0.1}, "nesterov": {"lr": 0.1}}),
    ("one rate for all axes", 25, {"nesterov": {"lr": 0.1}, "adagrad": {"lr": 1.5}}),
    ("its steps dwindle", 40, {"adagrad": {"lr": 0.2}, "rmsprop": {"lr": 0.2}}),
    ("a poor rate is fatal", 500, {"rmsprop": {"lr": 0.002}, "adadelta": {}}),
    ("never settles", 200, {"rmsprop": {"lr": 0.8}, "adam": {"lr": 0.8}}),
]

figure, panels = plt.subplots(2, len(LESSONS), figsize=(15, 5.4), layout="constrained")
print(f"{'rule':9} {'its trouble':22} {'loss':>8}   {'the fix':9} {'loss':>8}")
for (trouble, steps, methods), (above, below) in zip(LESSONS, panels.T):
    race = mg.race(bowl, methods=methods, steps=steps, quiet=True)
    old, new = race.runs
    print(f"{old.name:9} {trouble:22} {old.loss:8.1e}   {new.name:9} {new.loss:8.1e}")
    race.plot_path(old.name, ax=above)
    race.plot_path(new.name, ax=below)
    above.set_xlabel(trouble, weight="bold")
figure.savefig("what_each_rule_fixes.png", dpi=90)

# AdamW's fix is not speed. With no gradient at all, decay should shrink every weight by the same
# share. Adam puts the decay through its scaling, which makes it the same amount.
print("\nweights 1 and 10, after 50 steps of weight decay alone")
for rule in (mg.optim.Adam, mg.optim.AdamW):
    weights = mg.Tensor([1.0, 10.0], requires_grad=True)
    opt = rule([weights], lr=0.01, weight_decay=0.5)
    for _ in range(50):
        weights.grad = 0 * weights.data
        opt.step()
    print(f"{rule.__name__:9}", weights.data.round(2))
