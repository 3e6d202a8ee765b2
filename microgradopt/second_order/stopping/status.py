"""Why a run of `minimize`, `fit` or `race` ended."""

from enum import StrEnum


class Status(StrEnum):
    """Each status is also its string: `result.status == "converged"`."""

    CONVERGED = "converged"
    SADDLE = "saddle"
    DIVERGED = "diverged"
    STALLED = "stalled"
    OUT_OF_ITERATIONS = "out of iterations"  # of `minimize`
    OUT_OF_EPOCHS = "out of epochs"  # of `fit`
    OUT_OF_STEPS = "out of steps"  # of a race
    PATIENCE = "patience"
    CALLBACK = "callback"
    INTERRUPTED = "interrupted"
    REFUSED = "refused"  # in a race, by a method that cannot take the problem

    @property
    def ran_out(self) -> bool:
        """Did the run use up its iterations, epochs or steps?"""
        return self.startswith("out of")

    def __repr__(self) -> str:
        return repr(self.value)


MESSAGES = {
    Status.CONVERGED: "at a minimum: the Newton step is negligible, and no direction leads lower",
    Status.SADDLE: "the gradient vanishes, but this is no minimum: some direction leads lower",
    Status.DIVERGED: "the loss or the variables grew without bound, or became NaN",
    Status.STALLED: "the method can go no lower, but the best point is no smooth minimum: it may "
    "be at a kink, on a plateau or in a valley without end, at the edge of the domain, or blurred "
    "by rounding",
    Status.OUT_OF_ITERATIONS: "max_iter was reached before a minimum",
    Status.CALLBACK: "the callback stopped the run",
    Status.INTERRUPTED: "Ctrl-C stopped the run",
}
