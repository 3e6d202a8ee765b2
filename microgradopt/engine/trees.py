"""Nested lists, tuples and dicts, taken apart into their leaves and put together again."""

from collections.abc import Callable, Iterable
from typing import Any


def tree_map(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same nesting, with `function` applied to each leaf."""
    if isinstance(tree, dict):
        return {key: tree_map(function, branch) for key, branch in tree.items()}
    if isinstance(tree, (list, tuple)):
        branches = [tree_map(function, branch) for branch in tree]
        return getattr(tree, "_make", type(tree))(branches)  # a named tuple has `_make`
    return function(tree)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    tree_map(found.append, tree)
    return found


def rebuild(like: Any, new_leaves: Iterable[Any]) -> Any:
    """The nesting of `like`, holding `new_leaves`."""
    remaining = iter(new_leaves)
    return tree_map(lambda _: next(remaining), like)


def leaves_like(like: Any, tree: Any) -> list[Any]:
    """The parts of `tree` that sit where `like` has its leaves. Dicts are matched by key."""
    if not isinstance(like, (dict, list, tuple)):
        return [tree]
    keys = list(like) if isinstance(like, dict) else range(len(like))
    if not hasattr(tree, "__len__") or len(tree) != len(like):
        raise ValueError(f"expected a {type(like).__name__} of {len(like)} items, got {tree!r}")
    return [leaf for key in keys for leaf in leaves_like(like[key], tree[key])]
