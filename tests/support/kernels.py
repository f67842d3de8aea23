"""Short ways to run a function on the device."""

import numpy as np

import jitsycl as js
from tests.support.aspects import real


def _each(item, function, inputs, out):
    i = item.get_id(0)
    out[i] = function(inputs[0][i]) if len(inputs) == 1 else function(inputs[0][i], inputs[1][i])


def each(function, *inputs, dtype=None, **options):
    """`function` of one or two arrays' elements."""
    out = np.zeros(len(inputs[0]), dtype or inputs[0].dtype)
    js.kernel(_each, **options)[len(out)](function, inputs, out)
    return out


def ids(function, count, dtype="i8", **options):
    return each(function, np.arange(count), dtype=dtype, **options).tolist()


def tabulate(functions, *inputs, dtype=None, **options):
    """A row for each function, from a single kernel."""
    scope = {f"f{n}": function for n, function in enumerate(functions)}
    args = ", ".join(f"inputs[{n}][i]" for n in range(len(inputs)))
    rows = "".join(f"\n    out[{n}, i] = f{n}({args})" for n in range(len(functions)))
    exec(f"def table(item, inputs, out):\n    i = item.get_id(0){rows}", scope)
    out = np.zeros((len(functions), len(inputs[0])), dtype or inputs[0].dtype)
    js.kernel(scope["table"], **options)[len(inputs[0])](inputs, out)
    return out


def _leaves(result):
    return (
        [leaf for part in result for leaf in _leaves(part)]
        if isinstance(result, tuple)
        else [np.asarray(result)]
    )


def _spelled(result, name):
    if not isinstance(result, tuple):
        return [name]
    return [leaf for n, part in enumerate(result) for leaf in _spelled(part, f"{name}[{n}]")]


def on_rows(functions, *inputs, **options):
    """For each function of the inputs' rows: what a kernel gives, and what Python does, as lists of arrays.

    A function takes as many of the inputs as it has parameters. Shapes and dtypes are checked in the kernel.
    """
    scope, lines, got, wanted = {"np": np}, [], [], []
    for n, function in enumerate(functions):
        used = inputs[: function.__code__.co_argcount]
        with np.errstate(all="ignore"):
            results = [
                function(*(np.array(x[i]) if x.ndim > 1 else x[i] for x in used))
                for i in range(len(inputs[0]))
            ]
        wanted.append([np.stack(column) for column in zip(*map(_leaves, results), strict=True)])
        if real() == "f4":  # where NumPy gives Python's floats 64 bits
            wanted[-1] = [column.astype("f4") if column.dtype == "f8" else column for column in wanted[-1]]
        got.append([np.zeros_like(column) for column in wanted[-1]])
        scope[f"f{n}"] = function
        lines.append(f"r{n} = f{n}({', '.join(f'inputs[{n}][{k}][i]' for k in range(len(used)))})")
        for k, (leaf, column) in enumerate(zip(_spelled(results[0], f"r{n}"), wanted[-1], strict=True)):
            where = f"line {function.__code__.co_firstlineno}, result {k}"
            lines.append(
                f"assert {leaf}.shape == {column.shape[1:]}, '{where}'" if column.ndim > 1 else "pass"
            )
            lines += [f"assert {leaf}.dtype == np.{column.dtype}, '{where}'", f"outs[{n}][{k}][i] = {leaf}"]
    exec("\n    ".join(["def rows(item, inputs, outs):", "i = item.get_id(0)", *lines]), scope)
    copies = tuple(tuple(x.copy() for x in inputs[: f.__code__.co_argcount]) for f in functions)
    js.kernel(scope["rows"], **options)[len(inputs[0])](copies, tuple(map(tuple, got)))
    return got, wanted


def agree(functions, *inputs, **options):
    """A kernel gives NumPy's values, shapes and dtypes."""
    for function, got, wanted in zip(functions, *on_rows(functions, *inputs, **options), strict=True):
        for ours, theirs in zip(got, wanted, strict=True):
            slack = 200 * np.finfo(ours.dtype).eps if ours.dtype.kind in "fc" else 0
            where = f"line {function.__code__.co_firstlineno}"
            np.testing.assert_allclose(ours * 1, theirs * 1, rtol=slack, atol=slack, err_msg=where)
