"""Whole jobs, as users call them, with sizes and data drawn from the seed.

Ours include checking the data, and recording. A peer's compiling is left out unless the row says
otherwise. Each job first makes sure that the two sides reach the same answer.
"""

from functools import partial

import numpy as np
import scipy.optimize
from contenders import RATE, Workload, jax_parts, jax_scan, our_fit
from harness import SEED, Row, interleaved, report

import microgradopt as mg
from microgradopt import nn

TIGHT = {"xtol": 1e-14, "ftol": 1e-14, "gtol": 1e-14}  # our own default is as exact


def near(rng, size):
    return round(size * rng.uniform(0.8, 1.25))


def versus(label, ours, peer, theirs, tolerance=1e-6):
    np.testing.assert_allclose(ours(), theirs(), rtol=tolerance, atol=1e-12, err_msg=label)
    our_time, their_time = interleaved(ours, theirs, rounds=3)
    return Row(label, our_time, peer, their_time)


def layers(net):
    return "-".join(map(str, net.sizes))


# ---- Networks, against JAX ----


def jax_epochs(net, epochs):
    """Shuffled batches of 32, all in one compiled call. NumPy shuffles, being quicker at it."""
    jax, _, step, start = jax_parts(net)

    @jax.jit
    def train(X, y, batches):
        return jax.lax.scan(lambda state, rows: step(state, X[rows], y[rows]), start, batches)[1]

    def run(X, y):
        rows = np.tile(np.arange(len(X), dtype=np.int32), (epochs, 1))
        rows = np.random.default_rng(0).permuted(rows, axis=1)
        return np.asarray(train(X, y, rows.reshape(-1, 32))).reshape(epochs, -1)[-1].mean()

    return run


def default_fit(rng):
    sizes = [near(rng, 20), near(rng, 60), near(rng, 60), near(rng, 5)]
    net = Workload(sizes, "relu", 32 * near(rng, 60), np.float64)
    X, _ = net.data()
    y = np.argmax(X[:, : sizes[-1]] + rng.normal(size=(len(X), sizes[-1])), 1)

    def ours():
        return mg.fit(net.model(), X, y, lr=RATE, epochs=30).loss[-1]

    label = f"default `fit`, {layers(net)}, {len(X)} rows, 30 epochs"
    return versus(label, ours, "JAX scan", partial(jax_epochs(net, 30), X, y), tolerance=0.1)


def full_batch_fit(rng):
    sizes = [near(rng, 15), near(rng, 48), near(rng, 32), near(rng, 4)]
    net = Workload(sizes, "tanh", near(rng, 30_000), np.float64)
    fit, scan = our_fit(net), jax_scan(net, 40)
    label = f"full-batch `fit`, {layers(net)}, {net.batch} rows, 40 steps"
    return versus(label, lambda: fit(epochs=40).loss[-1], "JAX scan", lambda: scan()[1][-1])


class Net(nn.Module):
    def __init__(self, first, second):
        self.first, self.second = first, second

    def forward(self, x):
        return self.second(np.tanh(self.first(x)))


def users_module(rng):
    net = Workload([near(rng, 10), near(rng, 40), 3], "tanh", near(rng, 150), np.float64)
    X, y = net.data()

    def ours():
        model = Net(*net.model().layers[::2])
        return mg.fit(model, X, y, lr=RATE, epochs=1000, batch_size=None, jit=True).loss[-1]

    label = f"a user's Module with `jit=True`, {layers(net)}, 1000 steps, compiling included"
    return versus(label, ours, "JAX scan", lambda: jax_scan(net, 1000)()[1][-1])


def many_seeds(rng):
    net = Workload([2, near(rng, 8), near(rng, 8), 2], "tanh", near(rng, 60), np.float64)
    (X, y), seeds = net.data(), range(near(rng, 36))
    jax, _, step, (_, moments) = jax_parts(net)
    options = {"lr": RATE, "epochs": 500, "batch_size": None, "warn": False}

    def ours():
        models = [nn.MLP(net.sizes, "tanh", seed=seed) for seed in seeds]
        return [mg.fit(model, X, y, **options).loss[-1] for model in models]

    @jax.jit
    @partial(jax.vmap, in_axes=(0, None, None))
    def train(weights, X, y):
        return jax.lax.scan(lambda s, _: step(s, X, y), (weights, moments), length=500)[1][-1]

    starts = [[p.data for p in nn.MLP(net.sizes, "tanh", seed=k).parameters()] for k in seeds]
    weights = jax.device_put([np.stack(same) for same in zip(*starts)])
    label = f"{len(seeds)} seeds of {layers(net)}, 500 steps each"
    return versus(label, ours, "`jax.vmap` of scan", lambda: np.asarray(train(weights, X, y)))


def large_predict(rng):
    sizes = [near(rng, 16), near(rng, 64), near(rng, 48), near(rng, 4)]
    net = Workload(sizes, "relu", near(rng, 300_000), np.float64)
    jax, forward, _, (weights, _) = jax_parts(net)
    (X, _), model, forward = net.data(), net.model(), jax.jit(forward)
    on_device = jax.device_put(X)
    label = f"`predict`, {layers(net)}, {len(X)} rows"
    ours = partial(mg.predict, model, X)
    return versus(label, ours, "`jax.jit`", lambda: np.asarray(forward(weights, on_device)))


# ---- Curves and likelihoods, against SciPy ----


def saturating(b, x):
    return b[0] * (1 - np.exp(-b[1] * x))


def cubic_ratio(b, x):
    return (b[0] + b[1] * x + b[2] * x**2 + b[3] * x**3) / (
        1 + b[4] * x + b[5] * x**2 + b[6] * x**3
    )


# Models of NIST's Statistical Reference Datasets: each with its second start, its certified values
# rounded, and the range, number and noise of its points. The points themselves are drawn.
CURVES = {
    "Misra1a": (saturating, [250, 5e-4], [239, 5.5e-4], (78, 760, 14), 0.1),
    "BoxBOD": (saturating, [100, 0.75], [214, 0.547], (1, 10, 6), 17),
    "Chwirut2": (
        lambda b, x: np.exp(-b[0] * x) / (b[1] + b[2] * x),
        [0.15, 0.008, 0.01],
        [0.167, 0.00517, 0.0122],
        (0.5, 6, 54),
        3.2,
    ),
    "Kirby2": (
        lambda b, x: (b[0] + b[1] * x + b[2] * x**2) / (1 + b[3] * x + b[4] * x**2),
        [1.5, -0.15, 2.5e-3, -1.5e-3, 2e-5],
        [1.67, -0.139, 2.6e-3, -1.72e-3, 2.17e-5],
        (10, 371, 151),
        0.16,
    ),
    "Lanczos3": (
        lambda b, x: b[0] * np.exp(-b[1] * x) + b[2] * np.exp(-b[3] * x) + b[4] * np.exp(-b[5] * x),
        [0.5, 0.7, 3.6, 4.2, 4, 6.3],
        [0.0868, 0.955, 0.844, 2.95, 1.58, 4.99],
        (0, 1.15, 24),
        3e-5,
    ),
    "MGH09": (
        lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
        [0.25, 0.39, 0.415, 0.39],
        [0.193, 0.191, 0.123, 0.136],
        (0.0625, 4, 11),
        0.0066,
    ),
    "Thurber": (
        cubic_ratio,
        [1300, 1500, 500, 75, 1, 0.4, 0.05],
        [1288, 1491, 583, 75.4, 0.966, 0.398, 0.0497],
        (-3.07, 2.2, 37),
        14,
    ),
}


def curve_fits(label, problems, **options):
    """The job of fitting each (residuals, start). Both sides return the sums of squares."""

    def fit_all(solve):
        return [np.sum(r(solve(r, np.array(start, float)).x) ** 2) for r, start in problems]

    scipys = partial(scipy.optimize.least_squares, **options)
    peer = "SciPy, finite differences"
    return versus(label, partial(fit_all, mg.least_squares), peer, partial(fit_all, scipys), 1e-4)


def noisy_curve(rng, model, truth, x, noise):
    y = model(np.array(truth), x) + rng.normal(0, noise, len(x))
    return lambda b: model(b, x) - y


def small_curves(_):
    rng = np.random.default_rng(0)  # other noise can take away a hard problem's minimum
    problems = [
        (noisy_curve(rng, model, truth, np.linspace(*points), noise), start)
        for model, start, truth, points, noise in CURVES.values()
    ]
    return curve_fits("`least_squares`, 7 of NIST's models", problems, method="lm", **TIGHT)


def large_curve(rng):
    def damped_wave(b, t):
        return b[0] * np.exp(-b[1] * t) * np.cos(b[2] * t + b[3]) + b[4]

    t = np.linspace(0, 6, near(rng, 250_000))
    r = noisy_curve(rng, damped_wave, [2, 0.4, 3, 0.5, 1], t, 0.1)
    return curve_fits(
        f"`least_squares`, {len(t)} points", [(r, [1.5, 0.3, 2.8, 0.3, 0.8])], method="lm"
    )


def minima(label, f, value_and_gradient, start):
    """Both sides run BFGS, and return the lowest value. SciPy is given the gradient."""
    scipys = partial(scipy.optimize.minimize, value_and_gradient, start, jac=True, method="BFGS")
    ours, peer = partial(mg.minimize, f, start, "bfgs"), "SciPy, gradient by hand"
    return versus(label, lambda: 1 + f(ours().x), peer, lambda: 1 + f(scipys().x))


def poisson(rng):
    rows, columns = near(rng, 50_000), near(rng, 16)
    A = rng.normal(size=(rows, columns))
    counts = rng.poisson(np.exp(A @ rng.normal(0, 0.2, columns))).astype(float)

    def f(b):
        z = A @ b
        return np.mean(np.exp(z) - counts * z)

    def by_hand(b):
        z = A @ b
        rate = np.exp(z)
        return np.mean(rate - counts * z), (rate - counts) @ A / rows

    label = f"`minimize`, a Poisson likelihood, {rows} × {columns}"
    return minima(label, f, by_hand, np.zeros(columns))


def rosenbrock(rng):
    def f(x):
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    def by_hand(x):
        return f(x), scipy.optimize.rosen_der(x)

    n = near(rng, 12)
    return minima(f"`minimize`, Rosenbrock in {n} variables", f, by_hand, np.zeros(n))


def runge_kutta(rng):
    def path(b, h=0.05):
        """Predators and prey, by 200 steps of the classical fourth-order method."""

        def slope(u, v):
            return b[0] * u - b[1] * u * v, b[2] * u * v - b[3] * v

        u, v, seen = 2.0, 1.0, []
        for _ in range(200):
            u1, v1 = slope(u, v)
            u2, v2 = slope(u + h / 2 * u1, v + h / 2 * v1)
            u3, v3 = slope(u + h / 2 * u2, v + h / 2 * v2)
            u4, v4 = slope(u + h * u3, v + h * v3)
            u, v = u + h / 6 * (u1 + 2 * u2 + 2 * u3 + u4), v + h / 6 * (v1 + 2 * v2 + 2 * v3 + v4)
            seen += [u, v]
        return np.stack(seen)

    observed = path(np.array([1.1, 0.4, 0.3, 0.9])) + rng.normal(0, 0.05, 400)
    problem = lambda b: path(b) - observed, [1.0, 0.5, 0.35, 1.0]
    return curve_fits("`least_squares` through 200 Runge-Kutta steps", [problem])


JOBS = [default_fit, full_batch_fit, users_module, many_seeds, large_predict]
JOBS += [small_curves, large_curve, poisson, rosenbrock]


def measure(job):
    return job(np.random.default_rng([SEED, *job.__name__.encode()]))


def main():
    report("Whole jobs", map(measure, JOBS))
    report("A long loop of scalars", [measure(runge_kutta)], with_mean=False)
