"""Methods by name, and their options from their constructors."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, get_origin, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from graphfsl.models import plugins
from graphfsl.models.method import Method, Problem
from knowledge.common.errors import InputError, log, unknown_name

MethodType = TypeVar("MethodType", bound=type[Method])

_METHODS: dict[str, type[Method]] = {}
_has_installed = False


def register(name: str) -> Callable[[MethodType], MethodType]:
    """Class decorator that makes a method available under `name`."""

    def add(method: MethodType) -> MethodType:
        old = _METHODS.get(name, method)  # a notebook may define the same class again
        if (old.__module__, old.__qualname__) != (method.__module__, method.__qualname__):
            raise ValueError(f"A method named {name!r} is already registered.")
        _METHODS[name] = method
        return method

    return add


def methods() -> dict[str, type[Method]]:
    """Every registered method, by name."""
    _add_installed()
    return dict(sorted(_METHODS.items()))


def find_method(name: str) -> type[Method]:
    if name not in methods():
        error = unknown_name("method", name, _METHODS)
        raise InputError(
            f"{error} One of your own needs @graphfsl.register, and its file loaded by `import`."
        )
    return _METHODS[name]


def _add_installed() -> None:
    """All at once, so that a run's record of its method never selects code to import."""
    global _has_installed
    if _has_installed:
        return
    _has_installed = True
    for name, target in plugins.installed().items():
        is_method = isinstance(target, type) and issubclass(target, Method)
        if is_method and _METHODS.setdefault(name, target) is not target:
            log.warning("Left out the plugin method %s, whose name is taken.", name)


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
        raise InputError(f"{name} uses an episode's queries together. Pass `transductive=True`.")
    return method(problem, **method_options(name, options))
