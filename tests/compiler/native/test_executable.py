"""The memory that a program runs in."""

import threading

import numpy as np

import microgradopt as mg
from microgradopt.compiler.native import NativeExecutable, NativeProgram

from .support import native, recorded, whole_numbers


def test_large_arguments_are_read_in_place_or_copied():
    shape = (400, 400)
    w = mg.Tensor(np.zeros(shape))

    def step(x):
        doubled = x[::-1] * 2
        w.assign(x.T + 1)
        return doubled

    compiled, x = native(step), np.arange(160_000.0).reshape(shape)
    frozen = x + 5
    frozen.flags.writeable = False
    for argument in [x, x + 1, x.T, frozen, w.data, x, np.broadcast_to(x[0], shape)]:
        before = argument.copy()
        np.testing.assert_array_equal(compiled(argument), before[::-1] * 2)
        np.testing.assert_array_equal(w.data, before.T + 1)
        x += 1


def test_large_results_are_new_arrays_each_time():
    double, x = native(lambda x: (2 * x, x.sum())), np.ones(50_000)
    (first, _), (second, total) = double(x), double(x + 1)
    assert (first == 2).all() and (second == 4).all() and total == 100_000


def test_executables_of_one_program_run_side_by_side(use_machine):
    use_machine(cores=2)
    x, w = whole_numbers(3000, 40), whole_numbers(40, 40)
    program = NativeProgram(recorded(lambda x, w: x.T @ (x @ w), x, w))
    results = {}

    def work(k):
        run = NativeExecutable(program)
        results[k] = [run([x + k, w], [])[0] for _ in range(20)]

    threads = [threading.Thread(target=work, args=[k]) for k in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for k in range(4):
        assert all(np.array_equal(y, (x + k).T @ ((x + k) @ w)) for y in results[k])
