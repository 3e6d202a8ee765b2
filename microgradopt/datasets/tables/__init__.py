"""From a user's file to a network's inputs.

`read_table` goes through `cells` (the file as text), `layout` (where the header is) and `table`.
`prepare`, in `preparation`, goes through `kinds` (what each column is), `dates` (which rows are
the latest), `columns` (how each becomes numbers) and `preprocessing` (all of that, to be saved).
Both lean on `spelling`.
"""

from .preparation import Examples, prepare
from .table import Table, read_table

__all__ = ["Examples", "Table", "prepare", "read_table"]
