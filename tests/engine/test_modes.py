"""The switches are as they were after an interrupt, wherever it strikes."""

import contextlib
import signal

import numpy as np
import pytest

import microgradopt as mg
from microgradopt.engine.modes import mode


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer")
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("work", ["step", "backward", "grad"])
def test_an_interrupt_leaves_no_switch_set(work):
    w, before = mg.Tensor(1.0, requires_grad=True), vars(mode).copy()
    opt = mg.optim.SGD([w])
    run = {
        "step": lambda: opt.step(lambda: w * w),
        "backward": lambda: (w * w).backward(),
        "grad": lambda: mg.grad(np.sin)(1.0),
    }[work]
    run()
    due = []

    def interrupt(*_):
        if due:
            raise due.pop()

    handler = signal.signal(signal.SIGALRM, interrupt)
    try:
        for seconds in np.linspace(1e-4, 3e-4, 1000):
            with np.errstate(), contextlib.suppress(KeyboardInterrupt):
                due.append(KeyboardInterrupt)
                signal.setitimer(signal.ITIMER_REAL, seconds)
                while due:
                    run()
            assert vars(mode) == before
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
