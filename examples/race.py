"""Race optimizers down Rosenbrock's valley. Prints two tables, and writes race.png and race.gif."""

import microgradopt as mg
from microgradopt import datasets

first_order = ["sgd", "momentum", "rmsprop", "adam"]
second_order = ["newton", "newton-cg", "bfgs", "lbfgs"]

# With no rates given, each first-order rule searches for its best.
race = mg.race(datasets.rosenbrock, [-1.2, 1.0], methods=first_order + second_order)
race.plot("race.png")

rates = {"sgd": 0.001, "momentum": 0.0005, "adam": 0.15}
race = mg.race(datasets.rosenbrock, [-1.5, -0.5], [*rates, "newton", "bfgs"], lr=rates, steps=1500)
race.animate("race.gif")
