"""A small table that the tests of reading, learning and the command line share."""

import csv

import numpy as np

from microgradopt.datasets.tables import prepare, read_table

rng = np.random.default_rng(0)
N = 120
SIZE = rng.choice(np.arange(100, 1000), N, replace=False) / 100
COLOUR = rng.choice(["red", "blue"], N)
PRICE = np.round(1000 + 300 * SIZE + 500 * (COLOUR == "red"), 1)
KIND = np.where(SIZE > 5, "Yes", "No")


def write(name="t.csv", header=True, **columns):
    with open(name, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(columns)] * header + list(zip(*columns.values())))
    return name


def examples_of(target="kind", options=(), **columns):
    table = read_table(write(**{"size": SIZE, "kind": KIND} | columns), known_names=[target])
    return prepare(table, target, **dict(options))
