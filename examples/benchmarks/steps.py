"""A training step through each of our interfaces, against the peer's nearest one."""

from contenders import (
    WORKLOADS,
    drawn_workloads,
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
    steps = workload.steps()
    ours, theirs = interleaved(our_fit(workload), jax_scan(workload, steps))
    return Row(str(workload), ours / steps, "JAX scan", theirs / steps)


def jit_row(workload):
    ours, theirs = interleaved(our_step(workload, mg.jit), jax_step(workload, CALLS))
    return Row(str(workload), ours, "jax.jit", theirs / CALLS)


def eager_row(workload):
    ours, theirs = interleaved(our_step(workload), torch_step(workload))
    return Row(str(workload), ours, "PyTorch", theirs)


def numpy_row(workload):
    fit, steps = our_fit(workload, "numpy"), min(workload.steps() // 2, 2000)
    ours, theirs = interleaved(lambda: fit(epochs=steps), torch_step(workload), rounds=3)
    return Row(str(workload), ours / steps, "PyTorch", theirs)


def on_both_sets(title, row):
    report(f"{title}: fixed nets", map(row, WORKLOADS))
    report(f"{title}: drawn nets", map(row, drawn_workloads()))


def fit():
    on_both_sets("`mg.fit`, a step", fit_row)


def jit():
    on_both_sets("`mg.jit(step)`, a call", jit_row)


def eager():
    on_both_sets("Eager `opt.step(closure)`", eager_row)


def numpy():
    report("`mg.fit` without llvmlite, a step: fixed nets", map(numpy_row, WORKLOADS))
