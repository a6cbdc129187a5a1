"""Checks and defaults that `train` and `evaluate` share."""

import logging

from graphfsl.episodes import Protocol
from graphfsl.models import Method, find_method, methods
from knowledge.common.errors import InputError, some

log = logging.getLogger("graphfsl")


def resolve_mode(method: str, transductive: bool | None) -> bool:
    if transductive and not find_method(method).traits.transductive:
        log.info("%s scores each query on its own, so --transductive changes nothing.", method)
        return False
    return bool(transductive)


def check_request(name: str, method: Method, protocol: Protocol, task: str | None) -> None:
    """Refuse what the method cannot do, and name the methods that can."""
    traits, problem = method.traits, method.problem
    if task is not None and task not in traits.tasks:
        raise InputError(f"{name} does {' and '.join(traits.tasks)}, not {task}. Omit --task.")
    limits = (
        ("ways", traits.fixed_ways and protocol.ways > problem.ways),
        ("shots", traits.fixed_shots and protocol.shots != problem.shots),
    )
    for size, exceeded in limits:
        if exceeded:
            free = [
                n for n, other in methods().items() if not getattr(other.traits, f"fixed_{size}")
            ]
            raise InputError(
                f"This {name} run is limited to the {getattr(problem, size)} {size} that it was "
                f"trained with, and cannot take {getattr(protocol, size)}. Train it again, or use "
                f"a method without that limit: {some(free)}."
            )
    if method.asks_oracle and not protocol.has_unlabelled:
        raise InputError(
            "Active learning needs unlabelled supports, as with --shots 5 --labelled 0.2."
        )
