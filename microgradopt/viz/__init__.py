"""Pictures: graphs by Graphviz, and plots by matplotlib."""

from .graph import backprop_frames, draw
from .learning import learning_curve

__all__ = ["backprop_frames", "draw", "learning_curve"]
