"""Pictures: graphs by Graphviz, and plots by matplotlib.

Each plot takes the `path` of a file or a matplotlib `ax`, and returns its figure.
"""

from .curvature import spectrum, top_eigenvalue
from .graph import draw
from .learning import learning_curve
from .predictions import decision_boundary, fitted_curve
from .stepping import backprop_frames, stepper
from .surface import loss_surface

__all__ = [
    "backprop_frames", "decision_boundary", "draw", "fitted_curve", "learning_curve",
    "loss_surface", "spectrum", "stepper", "top_eigenvalue",
]  # fmt: skip
