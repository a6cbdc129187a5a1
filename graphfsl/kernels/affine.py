"""A linear map of very many rows, through the fastest kernel that the device has."""

import torch
import torch.nn.functional as F
from torch import Tensor

_SLOPE = 0.01
# oneDNN compiles a kernel for each new shape, which smaller products would not repay.
_LEAST_PRODUCTS = 4_000_000
_LEAST_PRODUCTS_WITH_GRADIENT = 250_000_000


def working_type(like: Tensor) -> torch.dtype:
    """The type that a matrix product of `like` has here."""
    device = like.device.type
    halved = torch.is_autocast_enabled(device) and like.dtype != torch.float64
    return torch.get_autocast_dtype(device) if halved else like.dtype


def affine(x: Tensor, weight: Tensor, bias: Tensor | None, leaky: bool = False) -> Tensor:
    """`F.linear` of x [rows, channels], followed by a leaky ReLU if `leaky`.

    On AMD processors oneDNN multiplies float32 twice as fast as the library behind `F.linear`.
    """
    dtype, work = working_type(x), len(x) * weight.numel()
    if torch.compiler.is_compiling() or work < _LEAST_PRODUCTS or not _has_onednn(x, dtype):
        out = F.linear(x, weight, bias)
    elif not torch.is_grad_enabled():
        x, weight = (part.to(dtype).contiguous() for part in (x, weight))
        bias = None if bias is None else bias.to(dtype)
        activation = ("leaky_relu", [_SLOPE]) if leaky else ("none", [])
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, *activation, "")
    elif dtype == torch.float32 and work >= _LEAST_PRODUCTS_WITH_GRADIENT:
        # A convolution is the way to oneDNN that has a gradient. These views copy nothing.
        out = F.conv2d(x[None, :, None].permute(0, 3, 1, 2), weight[..., None, None], bias)
        out = out.permute(0, 2, 3, 1).reshape(len(x), -1)
    else:
        out = F.linear(x, weight, bias)
    return F.leaky_relu_(out, _SLOPE) if leaky else out


def products(first: Tensor, second: Tensor) -> Tensor:
    """Between all rows of [sets, m, channels] and [sets, n, channels]."""
    if not first.is_cpu or first[0].numel() * second.shape[1] < _LEAST_PRODUCTS:
        return first @ second.mT
    parts = [affine(a, b, None) for a, b in zip(first, second, strict=True)]
    return torch.stack(parts) if len(parts) > 1 else parts[0][None]


def squared_norms(x: Tensor) -> Tensor:
    """Over the last axis, which stays. No tensor of squares is made."""
    return torch.linalg.vector_norm(x, dim=-1, keepdim=True).square()


def _has_onednn(x: Tensor, dtype: torch.dtype) -> bool:
    if not (x.is_cpu and torch.backends.mkldnn.is_available()):
        return False
    halves = dtype == torch.bfloat16 and torch.cpu._is_avx512_bf16_supported()
    return dtype == torch.float32 or halves


def squared_distances(first: Tensor, second: Tensor) -> Tensor:
    """Between all rows of [episodes, m, channels] and [episodes, n, channels]."""
    return products(first, -2 * second).add_(squared_norms(first)).add_(squared_norms(second).mT)
