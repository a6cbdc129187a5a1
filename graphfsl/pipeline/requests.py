"""Checks and defaults that `train` and `evaluate` share."""

from math import inf
from typing import get_args

from graphfsl.episodes import Protocol
from graphfsl.models import Method, find_method, methods
from graphfsl.models.method import Task
from knowledge.common.errors import InputError, log, some, unknown_name


def resolve_mode(method: str, transductive: bool | None) -> bool:
    if transductive and not find_method(method).traits.transductive:
        log.info("%s scores each query on its own, so `transductive` changes nothing.", method)
        return False
    return bool(transductive)


def resolve_task(method: str, task: str | None) -> Task:
    tasks = find_method(method).traits.tasks
    if task is not None and task not in get_args(Task):
        raise unknown_name("task", task, get_args(Task))
    if task is not None and task not in tasks:
        raise InputError(f"{method} does {' and '.join(tasks)}, not {task}. Omit `task`.")
    return task or tasks[0]


def refuse_for_zero_shot(**given: object) -> None:
    """The options that only few-shot episodes have a use for."""
    if names := [f"`{name}`" for name, value in given.items() if value]:
        raise InputError(
            f"The zero-shot task has no use for {some(names, len(names))}: it scores each example "
            "alone, among all classes of the data. Omit that."
        )


def check_request(name: str, method: Method, protocol: Protocol) -> None:
    """Refuse what the method cannot do, and name the methods that can."""
    traits, problem = method.traits, method.problem
    if "few-shot" not in traits.tasks:
        raise InputError(
            f"This {name} is for the zero-shot task, and takes no labelled examples. Give its "
            "`run` without supports or `task`, or use a few-shot method."
        )
    drawn: dict[str, set[float]] = {
        "ways": {protocol.ways, protocol.min_ways or protocol.ways},
        "shots": {protocol.labelled_shots, min(protocol.min_shots or inf, protocol.labelled_shots)},
    }
    for size, counts in drawn.items():
        built = getattr(problem, size)
        too_many = size == "ways" and traits.fixed_ways and max(counts) > built
        if too_many or (traits.fixed_shots and counts != {built}):
            others = {n: m.traits for n, m in methods().items() if "few-shot" in m.traits.tasks}
            free = [n for n, other in others.items() if not getattr(other, f"fixed_{size}")]
            raise InputError(
                f"This {name} run is limited to the {built} {size} that it was trained with, and "
                f"cannot take {max(counts - {built})}. Train it again, or use a method without "
                f"that limit: {some(free, len(free))}."
            )
    if method.asks_oracle and not protocol.has_unlabelled:
        raise InputError(
            "Active learning needs unlabelled supports, as with `shots=5` and `labelled=0.2`."
        )
