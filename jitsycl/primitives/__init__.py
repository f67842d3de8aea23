"""Parallel building blocks on `View`s, which both `Array` and the public algorithms stand on."""
