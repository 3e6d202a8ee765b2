"""A DataFrame's columns are matched by their names, never by their positions."""

from typing import Any


def names_of(table: Any) -> tuple[str, ...]:
    return tuple(map(str, getattr(table, "columns", ())))


def in_order(table: Any, wanted: tuple[str, ...]) -> Any:
    """The table's columns of these names, in this order. An array has none, and stays as it is."""
    if wanted and hasattr(table, "to_frame") and set(table.index) == set(wanted):  # a single row
        return table[list(wanted)]
    names = names_of(table) if wanted else ()
    if not names or names == wanted:
        return table
    if set(wanted) <= set(names) and len(set(names)) == len(names) >= len(wanted):
        return table[[list(table.columns)[names.index(name)] for name in wanted]]
    if tuple(map(str, range(len(names)))) in (names, wanted):  # pandas' numbers are no names
        return table
    raise ValueError(
        f"the model was fitted on the columns {list(wanted)}, but these are {list(names)}: "
        "rename them or, to go by position, pass .to_numpy()"
    )
