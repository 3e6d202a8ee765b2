from .backprop import nodes_between, pull_back, seed_for

__all__ = ["nodes_between", "pull_back", "seed_for"]
