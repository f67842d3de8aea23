"""Short ways to run a function on the device."""

import numpy as np

import jitsycl as js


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
