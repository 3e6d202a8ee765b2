"""Curvature and solvers against JAX and SciPy, on a 1-20-20-1 tanh net that fits sin(6x)·eˣ."""

import statistics
import time
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import scipy.optimize
from harness import Row, interleaved, report, seconds
from threadpoolctl import threadpool_limits

import microgradopt as mg
from microgradopt import datasets, nn
from microgradopt.second_order import Curvature

jax.config.update("jax_enable_x64", True)

X, Y = datasets.curve(200, noise=0.0)
TARGET = 1e-7  # the mean squared error to reach
SEEDS = range(3)


def net(seed=0):
    return nn.MLP([1, 20, 20, 1], "tanh", seed=seed)


def flat(model):
    return np.concatenate([p.data.ravel() for p in model.parameters()])


def jax_residuals(w):
    h = jnp.tanh(X * w[:20] + w[20:40])
    h = jnp.tanh(h @ w[40:440].reshape(20, 20) + w[440:460])
    return h @ w[460:480] + w[480] - Y


def jax_loss(w):
    return jnp.mean(jax_residuals(w) ** 2)


def curvature_rows():
    model = net()
    H = Curvature(lambda: nn.mse(model(X), Y), model.parameters(), jit=True)
    v = np.random.default_rng(0).normal(size=len(H.x))
    w, u = jnp.array(H.x), jnp.array(v)
    afresh = jax.jit(lambda w, u: jax.jvp(jax.grad(jax_loss), (w,), (u,))[1])
    linearised = jax.jit(jax.linearize(jax.grad(jax_loss), w)[1])  # it reuses the forward pass too
    hessian = jax.jit(jax.hessian(jax_loss))
    np.testing.assert_allclose(H @ v, afresh(w, u), atol=1e-10)
    np.testing.assert_allclose(H.dense(), hessian(w), atol=1e-10)

    ours, *theirs = interleaved(
        lambda: H @ v,
        lambda: afresh(w, u).block_until_ready(),
        lambda: linearised(u).block_until_ready(),
    )
    yield Row("Hessian-vector product", ours, "JAX, at its best", min(theirs))
    ours, theirs = interleaved(H.dense, lambda: hessian(w).block_until_ready())
    yield Row("full Hessian", ours, "JAX", theirs)


def ours_to_target(method, seed):
    """Seconds for the whole call, compiling included."""
    model, began = net(seed), time.perf_counter()
    mg.fit(model, X, Y, optimizer=method, epochs=10**5, callbacks=lambda h: h.loss[-1] < TARGET)
    taken = time.perf_counter() - began
    assert mg.evaluate(model, X, Y).loss < TARGET
    return taken


def scipy_to_target(method, seed, compiled):
    """Seconds on JAX's derivatives, compiled beforehand. If it stops short, the time it took."""
    value_and_grad, residuals, jacobian = compiled

    def stop(intermediate_result):
        found = intermediate_result
        if (2 * found.cost / len(Y) if "cost" in found else found.fun) < TARGET:
            raise StopIteration

    def f(w):
        value, gradient = value_and_grad(w)
        return float(value), np.asarray(gradient)

    w = flat(net(seed))
    if method == "least_squares":
        r, J = (lambda w: np.asarray(residuals(w))), (lambda w: np.asarray(jacobian(w)))
        return seconds(lambda: scipy.optimize.least_squares(r, w, J, gtol=None, callback=stop))
    options = {"gtol": 0, "maxiter": 10**5}
    options |= {"maxcor": 50, "ftol": 0, "maxfun": 10**6} if method == "L-BFGS-B" else {}
    settings = {"jac": True, "method": method, "callback": stop, "options": options}
    return seconds(lambda: scipy.optimize.minimize(f, w, **settings))


def solver_rows():
    derivatives = jax.value_and_grad(jax_loss), jax_residuals, jax.jacrev(jax_residuals)
    compiled = list(map(jax.jit, derivatives))
    for function in compiled:
        jax.block_until_ready(function(flat(net())))
    ours = {"bfgs": [], "ssbroyden": [], "lm": []}
    theirs = {"BFGS": [], "L-BFGS-B": [], "least_squares": []}
    with threadpool_limits(1):  # SciPy's solvers are much slower with more
        for seed in SEEDS:
            for (method, times), (peer, peer_times) in zip(ours.items(), theirs.items()):
                times.append(ours_to_target(method, seed))
                peer_times.append(scipy_to_target(peer, seed, compiled))
    ours, theirs = ({k: statistics.median(t) for k, t in side.items()} for side in (ours, theirs))
    yield Row("BFGS to a loss of 1e-7", ours["bfgs"], "SciPy BFGS", theirs["BFGS"])
    peer = min(theirs, key=theirs.get)
    yield Row("SSBroyden to it", ours["ssbroyden"], f"SciPy {peer}", theirs[peer])
    yield Row("Levenberg-Marquardt to it", ours["lm"], f"SciPy {peer}", theirs[peer])


def lbfgs_of(size):
    def rosenbrock(x):
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    return lambda: mg.minimize(rosenbrock, np.zeros(size), "lbfgs", max_iter=25)


def product_of(size):
    model, rng = nn.MLP([size // 1000, 1000, 1], "tanh", seed=0), np.random.default_rng(0)
    inputs, targets = rng.normal(size=(32, size // 1000)), rng.normal(size=32)
    v = rng.normal(size=len(flat(model)))
    return lambda: Curvature(lambda: nn.mse(model(inputs), targets), model.parameters()) @ v


def megabytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def growth_rows():
    """A ratio of 1 is linear. Leaving the processor's cache costs a little; n² would give 0.25."""
    for label, make in [("25 L-BFGS steps", lbfgs_of), ("Hessian-vector product", product_of)]:
        small, large = make(250_000), make(1_000_000)
        times = [min(seconds(work) for _ in range(3)) for work in (small, large)]
        peer = "4 × a quarter the size"
        yield Row(f"{label}, a million weights", times[1], peer, 4 * times[0])
        yield Row("its memory", megabytes(large), peer, 4 * megabytes(small), "MB")


def main():
    report("Second order: 481 weights, 200 points", [*curvature_rows(), *solver_rows()])
    report("Second order: growth", growth_rows(), with_mean=False)
