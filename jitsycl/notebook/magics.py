"""`%kernel_time`, `%%kernel_profile` and `%kernel_check`."""

import re
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

from IPython.core.error import UsageError
from IPython.core.magic import (
    Magics,
    cell_magic,
    line_cell_magic,
    line_magic,
    magics_class,
    needs_local_scope,
    no_var_expand,
)
from IPython.core.magic_arguments import argument, magic_arguments, parse_argstring
from IPython.display import display

from jitsycl import config
from jitsycl.runtime.profiling import profile
from jitsycl.units import format_seconds

#: Without `-r`, runs go on until there are the most, or the time is used up and there are the fewest.
_FEWEST_RUNS, _MOST_RUNS, _BUDGET_SECONDS = 3, 20, 2.0
_SWITCH = {"on": True, "1": True, "true": True, "off": False, "0": False, "false": False}


class KernelTime(NamedTuple):
    """The seconds that each run spent on the device: in kernels, and in copies and fills."""

    kernels: list[float]
    copies: list[float]

    @property
    def best(self) -> float:
        return min(self.kernels)

    @property
    def median(self) -> float:
        return statistics.median(self.kernels)

    def __repr__(self) -> str:
        copying = statistics.median(self.copies)
        return (
            f"{format_seconds(self.median)} in kernels on the device (median of {len(self.kernels)} runs, "
            f"best {format_seconds(self.best)})"
            + f", and {format_seconds(copying)} in copies and fills"
            * bool(copying)
        )


def _time(run: Callable[[], object], warm_ups: int, runs: int | None) -> KernelTime:
    with profile():
        for _ in range(warm_ups):
            run()
    result, deadline = KernelTime([], []), time.monotonic() + _BUDGET_SECONDS
    for number in range(runs or _MOST_RUNS):
        if runs is None and number >= _FEWEST_RUNS and time.monotonic() > deadline:
            break
        with profile() as timeline:
            run()
        if all(record.track == "host" for record in timeline.records):
            raise UsageError("no kernel ran to its end. A launch looks like: %kernel_time my_kernel[n](a)")
        result.kernels.append(sum(r.duration for r in timeline.records if r.kind == "kernel"))
        result.copies.append(sum(r.duration for r in timeline.records if r.kind in ("copy", "fill")))
    return result


def _options(line: str, expand: Callable[[str], str]) -> tuple[dict[str, int], str]:
    """The statement is left as it was typed, with its quotes and braces."""
    options, rest = {}, line.strip()
    while found := re.match(r"-(?:([rw])\s*(\S+)|(o))(?:\s+|$)", rest):
        name, value, rest = found[1] or found[3], expand(found[2] or "1"), rest[found.end() :]
        if not value.isdecimal() or int(value) < (name == "r"):
            raise UsageError(f"expected a number of runs after -{name}, got {value}")
        options[name] = int(value)
    if rest.startswith("-"):
        raise UsageError(
            f"expected %kernel_time [-r RUNS] [-w WARM_UPS] [-o] statement, got {rest.split()[0]}"
        )
    return options, rest


@magics_class
class KernelMagics(Magics):
    def _runner(self, source: str, local_ns: dict[str, object] | None) -> Callable[[], object]:
        shell = self.shell
        text = shell.transform_cell(source)
        # Under a cached name, so that tracebacks and compile errors can show its lines.
        code = shell.compile(text, shell.compile.cache(text, shell.execution_count), "exec")
        scope = shell.user_ns if local_ns is shell.user_ns else {**shell.user_ns, **(local_ns or {})}
        return lambda: exec(code, scope)

    @no_var_expand
    @needs_local_scope
    @line_cell_magic
    def kernel_time(
        self, line: str, cell: str = "", local_ns: dict[str, object] | None = None
    ) -> KernelTime | None:
        """%kernel_time [-r RUNS] [-w WARM_UPS] [-o] statement

        Run the statement, or the cell, several times, and report the time that its kernels took on
        the device. The first run is a warm-up, which compiles. With -o, give the times as a value.
        """
        options, statement = _options(line, self.shell.var_expand)
        run = self._runner(f"{statement}\n{cell}", local_ns)
        result = _time(run, options.get("w", 1), options.get("r"))
        if "o" in options:
            return result
        print(result)
        return None

    @magic_arguments()
    @argument("name", nargs="?", help="a variable to keep the js.Profile in")
    @argument("--trace", metavar="FILE", help="where to write a Chrome trace")
    @needs_local_scope
    @cell_magic
    def kernel_profile(self, line: str, cell: str, local_ns: dict[str, object] | None = None) -> None:
        """Run the cell once, and show a timeline of its launches and copies."""
        options = parse_argstring(self.kernel_profile, line)
        if options.name and not options.name.isidentifier():
            raise UsageError(
                f"{options.name} cannot name a variable. For a file, write --trace {options.name}"
            )
        run = self._runner(cell, local_ns)
        timeline = profile(options.trace and options.trace.strip("'\""))
        if options.name:
            self.shell.user_ns[options.name] = timeline
        with timeline:
            run()
        display(timeline)

    @line_magic
    def kernel_check(self, line: str) -> None:
        """%kernel_check [on|off]

        Switch index checks on or off for every kernel, as JITSYCL_CHECK does, or show the setting.
        """
        word = line.partition("#")[0].strip().lower()
        if word and word not in _SWITCH:
            raise UsageError(f"expected %kernel_check on, or off, got {line!r}")
        if word:
            config.set_check(_SWITCH[word])
        print(f"Index checks are {'on' if config.check() else 'off'}.")
