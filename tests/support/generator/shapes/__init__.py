"""The families of constructs that a program can mix with its plain code."""

import random

from tests.support.generator.shapes import (
    aliases,
    arrays,
    classes,
    closures,
    groups,
    integers,
    njit,
    recurrences,
)
from tests.support.generator.shapes.ndarrays import (
    collectives,
    comprehensions,
    inexact,
    lengths,
    names,
    objects,
    values,
    vectorized,
)

NDARRAYS = {
    "operations": values.Operations,
    "named": names.NamedArrays,
    "either": names.ViewsOrNew,
    "lengths": lengths.AnyLength,
    "generators": comprehensions.Comprehensions,
    "atomics": collectives.Atomics,
    "collectives": collectives.GroupArrays,
    "linalg": inexact.LinearAlgebra,
    "special": inexact.SpecialFunctions,
    "dataclasses": objects.Dataclasses,
    "vectorized": vectorized.Ufuncs,
}
SHAPES = {
    "groups": groups.Groups,
    "returns": groups.Returns,
    "ballots": groups.Ballots,
    "local": groups.LocalArrays,
    "private": arrays.ChosenArrays,
    "fresh": arrays.FreshArrays,
    "records": arrays.Records,
    "recurrences": recurrences.Recurrences,
    "methods": classes.SpecialMethods,
    "instances": classes.Instances,
    "aliases": aliases.Aliases,
    "closures": closures.Closures,
    "walrus": closures.Walrus,
    "huge": integers.HugeConstants,
    "uint64": integers.Unsigned,
    "njit": njit.NumbaHelpers,
    **NDARRAYS,
}
MOST = 3
# Control flow has the most ways to go wrong. Numba's own compiler makes a seed slow.
WEIGHTS = {"groups": 3, "private": 1.5, "fresh": 1.5, "records": 0.7, "njit": 0.4}


def shapes_of(seed, among=tuple(SHAPES)):
    """The shapes that a seed mixes. A short list is used whole, so that a failure's shapes repeat it."""
    if len(among) <= MOST:
        return tuple(sorted(among))
    rng, among = random.Random(f"shapes {seed}"), sorted(among)
    count = rng.choices(range(MOST + 1), [1, 4, 5, 2])[0]
    return tuple(sorted(set(rng.choices(among, [WEIGHTS.get(name, 1) for name in among], k=count))))
