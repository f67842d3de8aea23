"""Times and sizes, for people to read."""

_TIMES = ("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)
_SIZES = ("TiB", 2.0**40), ("GiB", 2.0**30), ("MiB", 2.0**20), ("KiB", 2.0**10), ("B", 1.0)


def _scaled(value: float, units: tuple[tuple[str, float], ...]) -> str:
    unit, scale = next((pair for pair in units if value >= pair[1]), units[-1])
    return f"{value / scale:.3g} {unit}" if value / scale < 100 else f"{value / scale:.0f} {unit}"


def format_seconds(seconds: float) -> str:
    return _scaled(seconds, _TIMES)


def format_bytes(nbytes: int) -> str:
    return _scaled(nbytes, _SIZES)
