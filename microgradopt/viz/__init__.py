"""Pictures: graphs by Graphviz, and plots by matplotlib."""

from .learning import learning_curve

__all__ = ["learning_curve"]
