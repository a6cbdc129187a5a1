"""Methods by name, and their options from their constructors."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, get_origin, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from graphfsl.models.method import Method, Problem
from knowledge.common.errors import InputError, unknown_name

MethodType = TypeVar("MethodType", bound=type[Method])

_METHODS: dict[str, type[Method]] = {}


def register(name: str) -> Callable[[MethodType], MethodType]:
    """Class decorator that makes a method available under `name`."""

    def add(method: MethodType) -> MethodType:
        if name in _METHODS:
            raise ValueError(f"A method named {name!r} is already registered.")
        _METHODS[name] = method
        return method

    return add


def methods() -> dict[str, type[Method]]:
    """Every registered method, by name."""
    return dict(sorted(_METHODS.items()))


def find_method(name: str) -> type[Method]:
    if name not in _METHODS:
        raise unknown_name("method", name, _METHODS)
    return _METHODS[name]


def method_options(name: str, given: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """All options of a method: its defaults, overridden by `given` values or their text."""
    constructor = find_method(name).__init__
    parameters = inspect.signature(constructor).parameters.values()
    options = {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}
    types = get_type_hints(constructor, include_extras=True)
    for option, value in (given or {}).items():
        if option not in options:
            raise unknown_name(f"{name} option", option, options)
        kind = types.get(option, type(options[option]))
        if isinstance(value, str) and tuple in (get_origin(kind), type(options[option])):
            value = value.strip("()[]").split(",")
        if isinstance(value, str) and value.lower() == "none" and options[option] is None:
            value = None
        try:
            options[option] = TypeAdapter(
                kind, config=ConfigDict(allow_inf_nan=False)
            ).validate_python(value)
        except ValidationError as error:
            reason = error.errors()[0]["msg"]
            raise InputError(f"The {name} option {option} cannot be {value!r}. {reason}.") from None
    return options


def make_method(name: str, problem: Problem, options: Mapping[str, Any] | None = None) -> Method:
    method = find_method(name)
    if not (problem.transductive or method.traits.inductive):
        raise InputError(f"{name} uses an episode's queries together. Pass --transductive.")
    return method(problem, **method_options(name, options))
