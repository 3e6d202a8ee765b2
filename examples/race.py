"""Race eight methods down Rosenbrock's valley. Prints a table and writes race.png."""

import microgradopt as mg
from microgradopt import datasets

first_order = ["sgd", "momentum", "rmsprop", "adam"]
second_order = ["newton", "newton-cg", "bfgs", "lbfgs"]

race = mg.race(datasets.rosenbrock, [-1.2, 1.0], methods=first_order + second_order)
race.plot("race.png")
