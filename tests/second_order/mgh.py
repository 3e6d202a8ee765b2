"""The 35 test problems of Moré, Garbow and Hillstrom, "Testing unconstrained optimization software"
(ACM TOMS 7, 1981): each a vector of residuals, a start, and the published minima of Σr².

Run this file for a table of how many each method solves, at three scales of the objective.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import microgradopt as mg


class Problem(NamedTuple):
    residuals: Callable
    start: np.ndarray
    minima: tuple

    def is_solved_at(self, x):
        value = np.sum(self.residuals(x) ** 2)
        return any(abs(value - known) <= 1e-5 * known + 1e-14 for known in self.minima)


PROBLEMS = {}


def problem(start, *minima):
    def register(residuals):
        PROBLEMS[residuals.__name__] = Problem(residuals, np.array(start, float), minima or (0,))
        return residuals

    return register


def numbers(text):
    return np.array(text.split(), float)


def join(*parts):
    return np.concatenate([np.ravel(part) for part in parts])


def upto(n):
    return np.arange(1.0, n + 1)


@problem([-1.2, 1])
def rosenbrock(x):
    return join(10 * (x[1::2] - x[::2] ** 2), 1 - x[::2])


@problem([0.5, -2], 0, 48.9842)
def freudenstein_roth(x):
    a, b = x
    return join(a - 13 + ((5 - b) * b - 2) * b, a - 29 + ((b + 1) * b - 14) * b)


@problem([0, 1])
def powell_badly_scaled(x):
    return join(1e4 * x[0] * x[1] - 1, np.exp(-x[0]) + np.exp(-x[1]) - 1.0001)


@problem([1, 1])
def brown_badly_scaled(x):
    return join(x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2)


@problem([1, 1])
def beale(x):
    return np.array([1.5, 2.25, 2.625]) - x[0] * (1 - x[1] ** upto(3))


@problem([0.3, 0.4], 124.362)
def jennrich_sampson(x):
    i = upto(10)
    return 2 + 2 * i - np.exp(i * x[0]) - np.exp(i * x[1])


@problem([-1, 0, 0])
def helical_valley(x):
    turns = np.arctan(x[1] / x[0]) / (2 * np.pi) + np.where(x[0] < 0, 0.5, 0)
    return join(10 * (x[2] - 10 * turns), 10 * (np.sqrt(x[0] ** 2 + x[1] ** 2) - 1), x[2])


@problem([1, 1, 1], 8.21487e-3)
def bard(x):
    y, u = numbers(".14 .18 .22 .25 .29 .32 .35 .39 .37 .58 .73 .96 1.34 2.1 4.39"), upto(15)
    return y - x[0] - u / ((16 - u) * x[1] + np.minimum(u, 16 - u) * x[2])


@problem([0.4, 1, 0], 1.12793e-8)
def gaussian(x):
    half = numbers(".0009 .0044 .0175 .054 .1295 .242 .3521")
    y = join(half, 0.3989, half[::-1])
    return x[0] * np.exp(-x[1] * ((8 - upto(15)) / 2 - x[2]) ** 2 / 2) - y


@problem([0.02, 4000, 250], 87.9458)
def meyer(x):
    y = "34780 28610 23650 19630 16370 13720 11540 9744 8261 7030 6005 5147 4427 3820 3307 2872"
    return x[0] * np.exp(x[1] / (45 + 5 * upto(16) + x[2])) - numbers(y)


@problem([5, 2.5, 0.15])
def gulf(x):
    t = upto(99) / 100
    return np.exp(-(abs(25 + (-50 * np.log(t)) ** (2 / 3) - x[1]) ** x[2]) / x[0]) - t


@problem([0, 10, 20])
def box(x):
    t = upto(10) / 10
    return np.exp(-t * x[0]) - np.exp(-t * x[1]) - x[2] * (np.exp(-t) - np.exp(-10 * t))


@problem([3, -1, 0, 1])
def powell_singular(x):
    a, b, c, d = x.reshape(-1, 4).T
    return join(a + 10 * b, 5**0.5 * (c - d), (b - 2 * c) ** 2, 10**0.5 * (a - d) ** 2)


@problem([-3, -1, -3, -1])
def wood(x):
    a, b, c, d = x
    valleys = join(10 * (b - a * a), 1 - a, 90**0.5 * (d - c * c), 1 - c)
    return join(valleys, 10**0.5 * (b + d - 2), (b - d) / 10**0.5)


@problem([0.25, 0.39, 0.415, 0.39], 3.07505e-4)
def kowalik_osborne(x):
    y = numbers(".1957 .1947 .1735 .16 .0844 .0627 .0456 .0342 .0323 .0235 .0246")
    u = numbers("4 2 1 .5 .25 .167 .125 .1 .0833 .0714 .0625")
    return y - x[0] * (u * u + u * x[1]) / (u * u + u * x[2] + x[3])


@problem([25, 5, -5, -1], 85822.2)
def brown_dennis(x):
    t = upto(20) / 5
    return (x[0] + t * x[1] - np.exp(t)) ** 2 + (x[2] + x[3] * np.sin(t) - np.cos(t)) ** 2


@problem([0.5, 1.5, -1, 0.01, 0.02], 5.46489e-5)
def osborne_1(x):
    y = """844 908 932 936 925 908 881 850 818 784 751 718 685 658 628 603 580 558 538 522 506 490
        478 467 457 448 438 431 424 420 414 411 406"""
    t = 10 * np.arange(33.0)
    return numbers(y) / 1000 - x[0] - x[1] * np.exp(-t * x[3]) - x[2] * np.exp(-t * x[4])


@problem([1, 2, 1, 1, 1, 1], 0, 5.65565e-3)
def biggs(x):
    t = upto(13) / 10
    y = np.exp(-t) - 5 * np.exp(-10 * t) + 3 * np.exp(-4 * t)
    return x[2] * np.exp(-t * x[0]) - x[3] * np.exp(-t * x[1]) + x[5] * np.exp(-t * x[4]) - y


@problem([1.3, 0.65, 0.65, 0.7, 0.6, 3, 5, 7, 2, 4.5, 5.5], 4.01377e-2)
def osborne_2(x):
    y = """1366 1191 1112 1013 991 885 831 847 786 725 746 679 608 655 616 606 602 626 651 724 649
        649 694 644 624 661 612 558 533 495 500 423 395 375 372 391 396 405 428 429 523 562 607 653
        672 708 633 668 645 632 591 559 597 625 739 710 729 720 636 581 428 292 162 98 54"""
    t = np.arange(65.0) / 10
    bumps = np.exp(-((t[:, None] - x[8:]) ** 2) * x[5:8]) @ x[1:4]
    return numbers(y) / 1000 - x[0] * np.exp(-t * x[4]) - bumps


@problem(np.zeros(9), 1.39976e-6)
def watson(x):
    powers = (upto(29)[:, None] / 29) ** np.arange(len(x))
    slopes = powers[:, :-1] @ (upto(len(x) - 1) * x[1:])
    return join(slopes - (powers @ x) ** 2 - 1, x[0], x[1] - x[0] ** 2 - 1)


@problem([-1.2, 1] * 5)
def extended_rosenbrock(x):
    return rosenbrock(x)


@problem([3, -1, 0, 1] * 3)
def extended_powell(x):
    return powell_singular(x)


@problem(upto(10), 7.08765e-5)
def penalty_1(x):
    return join(1e-5**0.5 * (x - 1), x @ x - 0.25)


@problem(np.full(10, 0.5), 2.93660e-4)
def penalty_2(x):
    e, y = np.exp(x / 10), np.exp(upto(len(x)) / 10)
    small = join(e[1:] + e[:-1] - y[1:] - y[:-1], e[1:] - np.exp(-0.1))
    return join(x[0] - 0.2, 1e-5**0.5 * small, upto(len(x))[::-1] @ x**2 - 1)


@problem(1 - upto(10) / 10)
def variably_dimensioned(x):
    total = upto(len(x)) @ (x - 1)
    return join(x - 1, total, total**2)


@problem(np.full(10, 0.1), 0, 2.79506e-5)  # the second is a local minimum, not in the paper
def trigonometric(x):
    return len(x) - np.sum(np.cos(x)) + upto(len(x)) * (1 - np.cos(x)) - np.sin(x)


@problem(np.full(10, 0.5), 0, 1)
def brown_almost_linear(x):
    return join(x[:-1] + np.sum(x) - len(x) - 1, np.prod(x) - 1)


GRID = upto(10) / 11


@problem(GRID * (GRID - 1))
def boundary_value(x):
    return 2 * x - join(0, x[:-1]) - join(x[1:], 0) + (x + GRID + 1) ** 3 / 2 / 11**2


@problem(GRID * (GRID - 1))
def integral_equation(x):
    kernel = np.minimum.outer(GRID, GRID) * (1 - np.maximum.outer(GRID, GRID))
    return x + kernel @ (x + GRID + 1) ** 3 / 2 / 11


@problem(-np.ones(10))
def broyden_tridiagonal(x):
    return (3 - 2 * x) * x - join(0, x[:-1]) - 2 * join(x[1:], 0) + 1


@problem(-np.ones(10))
def broyden_banded(x):
    band = np.tri(10, k=1) - np.tri(10, k=-6) - np.eye(10)
    return x * (2 + 5 * x * x) + 1 - band @ (x * (1 + x))


@problem(np.ones(10), 10)
def linear_full_rank(x):
    return join(x, np.zeros(10)) - np.sum(x) / 10 - 1


@problem(np.ones(10), 20 * 19 / (2 * 41))
def linear_rank_1(x):
    return upto(20) * (upto(10) @ x) - 1


@problem(np.ones(10), (400 + 60 - 6) / (2 * 37))
def linear_rank_1_with_zeros(x):
    return join(0, upto(18), 0) * (upto(10)[1:-1] @ x[1:-1]) - 1


@problem(upto(8) / 9, 3.51687e-3)
def chebyquad(x):
    t = 2 * x - 1
    before, polynomial, errors = 1, t, []
    for degree in range(1, len(x) + 1):
        errors.append(np.mean(polynomial) + (0 if degree % 2 else 1 / (degree**2 - 1)))
        before, polynomial = polynomial, 2 * t * polynomial - before
    return join(*errors)


def solve(name, method, scale):
    residuals, start, _ = PROBLEMS[name]
    if method == "lm":
        return mg.least_squares(lambda x: scale**0.5 * residuals(x), start)
    return mg.minimize(lambda x: scale * np.sum(residuals(x) ** 2), start, method)


if __name__ == "__main__":
    print(
        "| method | runs | reached | false successes | reached, unclaimed |\n" + "| --- " * 5 + "|"
    )
    for method in ["newton", "newton-cg", "dfp", "bfgs", "lbfgs", "ssbroyden", "lm"]:
        runs = [(name, solve(name, method, s)) for name in PROBLEMS for s in (1, 1e-8, 1e8)]
        reached = np.array([PROBLEMS[name].is_solved_at(run.x) for name, run in runs])
        claimed = np.array([run.success for _, run in runs])
        counts = len(runs), sum(reached), sum(claimed & ~reached), sum(reached & ~claimed)
        print("", method, *counts, "", sep=" | ")
