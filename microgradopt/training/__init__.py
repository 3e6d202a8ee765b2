"""Whole jobs, made of the other rooms: training, minimising and saving.

`loop` is the training loop. `fit` makes a `task` of its arguments, gives it a `trial`, and runs
that loop through one of the `trainers`, which undo what diverges and may be `compiled`.
"""
