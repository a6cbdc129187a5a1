"""CUDA graphs: work on episodes of a fixed shape is recorded once and then launched as a whole."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from graphfsl.kernels.compiling import is_compiling
from knowledge.common.errors import log

Work = Callable[[], Tensor]
REPEATS_BEFORE_RECORDING = 5


def _record_on_cuda(work: Work, device: torch.device) -> tuple[Tensor, Work | None]:
    """Do the work once. Returns its result, and a function that repeats its kernels."""
    with torch.cuda.device(device):
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        # The outer context restores the stream, which `torch.cuda.graph` does not if it fails.
        with torch.cuda.stream(stream):
            result = work()  # libraries set up a stream on its first use
            torch.cuda.synchronize()
            generator = torch.cuda.default_generators[torch.cuda.current_device()]
            random_state = generator.clone_state()
            try:
                with torch.cuda.graph(graph, stream=stream):
                    output = work()
            except RuntimeError as error:
                generator.graphsafe_set_state(random_state)  # its own state is left recording
                log.warning("Going on without CUDA graphs: %s", str(error).partition("\n")[0])
                return result, None

    def again() -> Tensor:
        graph.replay()
        return output.clone()

    return result, again


RECORDERS = {"cuda": _record_on_cuda}


class CUDAGraph:
    """Calls `function`, or replays a recording of it once a shape of batch keeps coming.

    A recording holds addresses, not tensors. So call `forget` before other code uses the model:
    that might replace a buffer, or push a topology out of its cache.
    """

    def __init__(
        self, function: Callable[[Any], Tensor], device: torch.device, allowed: bool
    ) -> None:
        self.function, self.device = function, device
        self.enabled = allowed and device.type in RECORDERS
        self.forget()

    def forget(self) -> None:
        self._shape: object = None
        self._repeats = 0
        self._again: Work | None = None
        self._inputs: list[Tensor] = []

    def __call__(self, episode: HeteroData) -> Tensor:
        if not self.enabled:
            return self.function(episode)
        tensors = _tensors(episode)
        shape = (episode.shapes, [tensor.shape for tensor in tensors], is_compiling())
        if shape != self._shape:
            self.forget()
        self._shape, self._repeats = shape, self._repeats + 1
        if self._again is not None:
            torch._foreach_copy_(self._inputs, tensors)
            return self._again()
        if self._repeats < REPEATS_BEFORE_RECORDING:
            return self.function(episode)
        self._inputs = tensors
        record = RECORDERS[self.device.type]
        result, self._again = record(lambda: self.function(episode), self.device)
        self.enabled = self._again is not None
        return result


def _tensors(episode: HeteroData) -> list[Tensor]:
    values = (value for store in episode.stores for value in store.values())
    return [value for value in values if isinstance(value, Tensor) and value.numel()]
