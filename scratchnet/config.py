"""Objects that can be described by their constructor's arguments, and checks on those arguments."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, TypeVar

Kind = TypeVar("Kind")


class Configurable:
    def get_config(self) -> dict[str, Any]:
        """The constructor's arguments, read from the attributes of the same names."""
        config = {}
        for cls in type(self).__mro__[:-1]:
            if "__init__" not in vars(cls):
                continue
            parameters = list(inspect.signature(vars(cls)["__init__"]).parameters.values())[1:]
            for name in (p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)):
                if not hasattr(self, name):
                    raise ValueError(
                        f"{type(self).__name__} cannot be saved: keep its argument {name!r} as self.{name}, "
                        "or define get_config()."
                    )
                config[name] = getattr(self, name)
            if not any(p.kind is p.VAR_KEYWORD for p in parameters):
                break  # without **kwargs, the base class's arguments cannot be passed
        return config


def is_built_in(cls: type) -> bool:
    """Whether the class is scratchnet's own, and not a user's."""
    return cls.__module__.startswith("scratchnet.")


def resolve(what: str, given: object, kind: type[Kind], by_name: Mapping[str, Callable[[], Kind]]) -> Kind:
    """`given` itself if it is a `kind`, or else a new object of that name."""
    if isinstance(given, kind):
        return given
    return by_name[one_of(what, given.lower() if isinstance(given, str) else given, list(by_name))]()


def one_of(what: str, given: Any, choices: Sequence[Any]) -> Any:
    if given not in choices:
        raise ValueError(f"{what} must be one of {', '.join(map(repr, choices))}; got {given!r}.")
    return given


def only_defaults(owner: str, given: Mapping[str, Any], **defaults: Any) -> None:
    """Accept Keras's arguments that are not implemented, as long as they change nothing."""
    for name, value in given.items():
        if name not in defaults:
            raise TypeError(f"{owner} got an unexpected keyword argument {name!r}.")
        if getattr(value, "ndim", 0) or value != defaults[name]:
            raise ValueError(f"{owner} supports only {name}={defaults[name]!r}; got {value!r}.")


def whole_number(what: str, given: Any, least: int = 1) -> int:
    if not isinstance(given, Integral) or int(given) < least:
        raise ValueError(f"{what} must be a whole number, at least {least}; got {given!r}.")
    return int(given)


def number(what: str, given: Any, least: float = 0, below: float = math.inf) -> float:
    """A Python float: a NumPy float64 would turn every float32 array that it meets into float64."""
    if not isinstance(given, Real) or not least <= float(given) < below:
        upper = f" and below {below}" if below < math.inf else ""
        raise ValueError(f"{what} must be a finite number, at least {least}{upper}; got {given!r}.")
    return float(given)


def two(what: str, given: Any) -> tuple[Any, Any]:
    """(height, width), from one value for both or from a pair."""
    values = given if isinstance(given, tuple | list) else (given, given)
    if len(values) != 2:
        raise ValueError(f"{what} must be one value or a (height, width) pair; got {given!r}.")
    return values[0], values[1]


def pair(what: str, given: Any, least: int = 1) -> tuple[int, int]:
    first, second = two(what, given)
    return whole_number(what, first, least), whole_number(what, second, least)
