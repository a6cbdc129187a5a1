"""torch.compile for the pair networks, once a job has shown that it will repay the wait."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any, TypeVar, cast

import torch

from knowledge.common.errors import log

Function = TypeVar("Function", bound=Callable[..., Any])

BACKEND = "inductor"
_SLOW_STEPS = 5  # the first ones also set up libraries and encode examples
_SECONDS_TO_JUDGE = 5
_SECONDS_TO_REPAY = 180
_compiling = ContextVar("compiling", default=False)


class Forecast:
    """Watches a job's pace, and says once it has long enough left to repay compiling.

    Never on a CPU, where results must not depend on the clock and there may be no compiler.
    """

    def __init__(self, device: torch.device) -> None:
        self.possible, self.repays_compiling = device.type == "cuda", False
        self._notes, self._mark = 0, (0.0, 0.0)

    def note(self, seconds: float, share_done: float) -> None:
        self._notes += 1
        if self._notes <= _SLOW_STEPS:
            self._mark = seconds, share_done
        taken, gained = seconds - self._mark[0], share_done - self._mark[1]
        if self.possible and taken > _SECONDS_TO_JUDGE:
            self.repays_compiling |= taken * (1 - share_done) > _SECONDS_TO_REPAY * gained
            self._mark = seconds, share_done


@contextmanager
def compiling(enabled: bool = True) -> Iterator[None]:
    """Run the `fusable` functions compiled."""
    token = _compiling.set(enabled or _compiling.get())
    try:
        yield
    finally:
        _compiling.reset(token)


def is_compiling() -> bool:
    return _compiling.get()


def fusable(function: Function) -> Function:
    """Marks a function of plain tensors and modules as worth compiling."""
    failed = False

    @cache
    def compiled(backend: str) -> Callable[..., Any]:
        return torch.compile(function, dynamic=True, backend=backend)

    @wraps(function)
    def run(*arguments: Any) -> Any:
        nonlocal failed
        if _compiling.get() and not failed:
            try:  # each width of layer is compiled for training and for prediction
                with torch._dynamo.config.patch(recompile_limit=32):
                    return compiled(BACKEND)(*arguments)
            except torch._dynamo.exc.TorchDynamoException as error:
                failed = True
                log.warning("Going on without torch.compile: %s", str(error).partition("\n")[0])
        return function(*arguments)

    return cast(Function, run)
