import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from graphfsl.kernels import products, search
from graphfsl.kernels.affine import affine


@pytest.mark.parametrize("leaky", [False, True])
@pytest.mark.parametrize("gradient", [False, True])
def test_a_large_linear_map_equals_torchs(gradient, leaky):
    torch.manual_seed(0)
    inputs = [torch.randn(shape, requires_grad=True) for shape in ((9000, 192), (160, 192), 160)]
    with torch.set_grad_enabled(gradient):
        found, expected = affine(*inputs, leaky), F.linear(*inputs)
        expected = F.leaky_relu(expected) if leaky else expected
    assert_close(found, expected, atol=1e-3, rtol=1e-4)
    if gradient and not leaky:
        ours, theirs = (torch.autograd.grad(out.sin().sum(), inputs) for out in (found, expected))
        assert_close(ours, theirs, atol=0.05, rtol=1e-3)


@torch.no_grad()
def test_large_products():
    first, second = torch.randn(2, 300, 64), torch.randn(2, 250, 64)
    assert_close(products(first, second), first @ second.mT, atol=1e-4, rtol=1e-4)


@given(
    count=st.integers(2, 300),
    k=st.integers(1, 12),
    filling=st.integers(0, 5),
    at_once=st.sampled_from([1, 2**22]),
    rough=st.booleans(),
)
def test_nearest_equals_sorting_all_distances(count, k, filling, at_once, rough):
    generator = torch.Generator().manual_seed(count)
    points = 50 + torch.randn(2, count + filling, 24, generator=generator)
    real = (torch.arange(count + filling) < count).float().expand(2, -1)[..., None]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "DISTANCES_AT_ONCE", at_once)
        found = search.nearest(points * real, k, real, rough)[:, :count, : count - 1]
    distance = torch.cdist(*[points[:, :count].double()] * 2)
    expected = distance.sort().values[..., 1 : k + 1]
    assert_close(distance.gather(2, found), expected, atol=1e-3, rtol=0)
