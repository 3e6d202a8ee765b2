"""Pictures: graphs by Graphviz, and plots by matplotlib.

Each plot takes the `path` of a file or a matplotlib `ax`, and returns its figure.
"""

from .graph import draw
from .learning import layer_histograms, learning_curve, top_eigenvalue
from .predictions import BoundaryFilm, decision_boundary, fitted_curve
from .stepping import backprop_frames, stepper
from .steps import line_search, newton_steps
from .surface import loss_surface, spectrum

__all__ = [
    "BoundaryFilm", "backprop_frames", "decision_boundary", "draw", "fitted_curve",
    "layer_histograms", "learning_curve", "line_search", "loss_surface", "newton_steps", "spectrum",
    "stepper", "top_eigenvalue",
]  # fmt: skip
