"""A training step through each of our interfaces, against the peer's nearest one."""

from contenders import (
    ODD_WORKLOADS,
    WORKLOADS,
    jax_scan,
    jax_step,
    our_fit,
    our_step,
    torch_step,
)
from harness import Row, interleaved, report

import microgradopt as mg

CALLS = 50


def fit_row(workload):
    ours, theirs = interleaved(our_fit(workload), jax_scan(workload))
    steps = workload.steps()
    return Row(str(workload), ours / steps, "JAX scan", theirs / steps, 1)


def jit_row(workload):
    ours, theirs = interleaved(our_step(workload, mg.jit), jax_step(workload, CALLS))
    return Row(str(workload), ours, "jax.jit", theirs / CALLS, 1)


def eager_row(workload):
    ours, theirs = interleaved(our_step(workload), torch_step(workload))
    return Row(str(workload), ours, "PyTorch", theirs, 0.7)


def numpy_row(workload):
    fit, steps = our_fit(workload, "numpy"), min(workload.steps() // 2, 2000)
    ours, theirs = interleaved(lambda: fit(epochs=steps), torch_step(workload))
    return Row(str(workload), ours / steps, "PyTorch", theirs, 1)


def fit():
    report("`mg.fit`, a step", map(fit_row, WORKLOADS), 2)


def jit():
    report("`mg.jit(step)`, a call", map(jit_row, WORKLOADS), 3)


def eager():
    report("Eager `opt.step(closure)`", map(eager_row, WORKLOADS), 2)


def numpy():
    report("`mg.fit` without llvmlite, a step", map(numpy_row, WORKLOADS), 3)


def odd():
    report("`mg.fit` on odd shapes, a step", map(fit_row, ODD_WORKLOADS), 2)
