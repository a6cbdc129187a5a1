"""A GPU for machines without one: CPU tensors that report `cuda:0`, and mix as CUDA's do."""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

GPU, CPU = torch.device("cuda:0"), torch.device("cpu")
# These take tensors of both devices, or only compare their kinds.
MIXING = {"copy_", "_foreach_copy_", "_has_compatible_shallow_copy_type", "__set__", "backward"}


def holder(tensor):
    """Views and parameters share their storage, so that is what carries the mark."""
    return tensor.untyped_storage() if tensor.layout == torch.strided else tensor


def on_gpu(tensor):
    return getattr(holder(tensor), "on_gpu", False)


def mark(result):
    for tensor in tree_leaves(result):
        if isinstance(tensor, Tensor):
            holder(tensor).on_gpu = True
    return result


def names_gpu(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


class PretendGPU(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), keywords=None):
        keywords, name = keywords or {}, function.__name__
        if name == "__get__":
            return self.attribute(function, arguments[0])
        if name in ("to", "cpu", "cuda", "type_as"):
            return self.move(function, arguments, keywords)
        if name in ("device", "_parse_to"):
            return function(*arguments, **keywords)
        if name == "pin_memory":
            return arguments[0]
        tensors = [t for t in tree_leaves((arguments, keywords)) if isinstance(t, Tensor)]
        uses_gpu = any(map(on_gpu, tensors))
        if uses_gpu and name in ("numpy", "__array__"):
            raise TypeError("can't convert a cuda:0 tensor to numpy")
        if uses_gpu and name not in MIXING:
            self.check(name, arguments, tensors)
        if (device := keywords.get("device")) is not None:
            result = function(*arguments, **keywords | {"device": CPU})
            shared = any(holder(result) is holder(tensor) for tensor in tensors)
            if names_gpu(device):
                return mark(result.clone() if shared and not uses_gpu else result)
            return result
        result = function(*arguments, **keywords)
        return mark(result) if uses_gpu and name not in MIXING else result

    @staticmethod
    def check(name, arguments, tensors):
        if name in ("__getitem__", "__setitem__") and on_gpu(arguments[0]):
            tensors = [t for t in arguments[2:] if isinstance(t, Tensor)]  # any index will do
        elif name.startswith("new_") or name.endswith("_as") or name == "tensor_split":
            return
        if any(not on_gpu(tensor) and tensor.ndim for tensor in tensors):
            raise RuntimeError(f"{name} got tensors on both cuda:0 and cpu")

    @staticmethod
    def attribute(getter, tensor):
        name, there = getter.__self__.__name__, on_gpu(tensor)
        if there and name in ("device", "is_cuda", "is_cpu"):
            return {"device": GPU, "is_cuda": True, "is_cpu": False}[name]
        return mark(getter(tensor)) if there else getter(tensor)

    @staticmethod
    def move(function, arguments, keywords):
        tensor, *targets = tree_leaves((arguments, keywords))
        wanted = {"cpu": False, "cuda": True}.get(function.__name__, on_gpu(tensor))
        for target in targets:
            if isinstance(target, Tensor | str | torch.device):
                wanted = on_gpu(target) if isinstance(target, Tensor) else names_gpu(target)
        arguments, keywords = tree_map(lambda v: CPU if names_gpu(v) else v, (arguments, keywords))
        result = tensor if function.__name__ == "cuda" else function(*arguments, **keywords)
        if wanted != on_gpu(tensor):
            result = result.clone()
        return mark(result) if wanted else result
