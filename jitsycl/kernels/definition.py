"""What stands behind a `Kernel`: its function, its parameters and its compiled variants."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType

import numpy as np

from jitsycl.abi.signature import ConstArg, Options
from jitsycl.abi.source import item_first, signature_of
from jitsycl.errors import InvalidTypeError, LaunchError, LaunchTypeError, LaunchValueError
from jitsycl.kernels.attributes import Attributes
from jitsycl.kernels.variants import Variants
from jitsycl.lang.memory import annotation_name, is_const


def _is_item(parameter: inspect.Parameter) -> bool:
    return parameter.name.replace("_", "") in ("item", "nditem") or annotation_name(
        parameter.annotation
    ).endswith("Item")


class Definition:
    def __init__(self, function: FunctionType, options: Options, kernel: Callable[[], object]) -> None:
        #: Gives a `Kernel` for it. Holding its own would make a cycle, which would keep dropped pipes alive.
        self.kernel = kernel
        self.function, self.options, self.name = function, options, function.__name__
        parameters = item_first(function, list(signature_of(function).parameters.values()))
        if any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters):
            raise InvalidTypeError(f"kernel '{self.name}' cannot take **keywords")
        self.takes_item = options.takes_item
        #: The first is the work-item, unless the options say, or `call_kernel` finds, that there is none.
        self.parameters = tuple(parameter.name for parameter in parameters)
        self.constants = [n for n, parameter in enumerate(parameters) if is_const(parameter.annotation)]
        #: Whether the first is plainly the work-item, so that an argument for it is one too many.
        self.names_an_item = any(map(_is_item, parameters[:1]))
        positional = all(parameter.kind < parameter.VAR_POSITIONAL for parameter in parameters)
        #: With this many positional arguments, there is nothing to bind.
        self.arity = len(parameters) - self.takes_item if positional else -1
        #: Whether its first argument is `self`.
        self.is_method = item_first(function, range(2)) != [0, 1]
        self.attributes = Attributes(function)
        self.variants = Variants(function, options, self.parameters)

    def bind(self, args: Sequence[object], keywords: Mapping[str, object]) -> Sequence[object]:
        """A value for each parameter after the work-item."""
        given = [None] * self.takes_item + list(args)
        try:
            bound = signature_of(self.function).bind(*item_first(self.function, given), **keywords)
        except TypeError as error:
            names = self.parameters[self.takes_item :]
            raise LaunchTypeError(
                f"kernel '{self.name}': expected the {len(names)} "
                f"argument{'s' * (len(names) != 1)} ({', '.join(names)})"
                + " after its first parameter, which is the work-item" * self.takes_item
                + f", got {len(args) + len(keywords)}: {error}"
                + ". In a method, the first must be called self" * (names[:1] == ("item",))
            ) from None
        bound.apply_defaults()
        return item_first(self.function, list(bound.arguments.values()))[self.takes_item :]

    def with_constants(self, args: Sequence[object], takes_item: bool) -> list[object]:
        """`args`, where those of `js.Const` parameters are marked to be compiled in."""
        marked = [None] * takes_item + list(args)
        for n in self.constants:
            value = marked[n]
            is_array = hasattr(value, "ndim") and not isinstance(value, np.generic | np.dtype | type)
            if is_array or isinstance(value, (list, dict, set)):
                problem = "expected a number, string, tuple or function for js.Const, got "
                raise self.refusal(self.parameters[n], TypeError(problem + type(value).__name__))
            marked[n] = ConstArg(value)
        return marked[takes_item:]

    def refusal(self, argument: str, error: Exception) -> LaunchError:
        kind = LaunchTypeError if isinstance(error, TypeError) else LaunchValueError
        return kind(f"kernel '{self.name}', argument '{argument}': {error}")
