"""The mixed-precision rules, through PyTorch's own names while kiln.amp is active."""

import itertools
import operator

import pytest
import torch
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts

import kiln

F16, F32 = torch.float16, torch.float32


def leaf(dtype, device, *shape):
    return torch.randn(shape or (4, 8), device=device).to(dtype).requires_grad_()


def is_kilns(result):
    return isinstance(result.grad_fn, torch.autograd.function.BackwardCFunction)


def is_routed():
    return is_kilns(leaf(F32, "cpu") * leaf(F32, "cpu"))


@pytest.mark.parametrize("dtypes", list(itertools.product([F16, F32], repeat=2)), ids=str)
@pytest.mark.parametrize(
    "function",
    [
        torch.mul,
        torch.Tensor.mul,
        operator.mul,
        torch.atan2,
        lambda a, b: a.atan2(other=b),
        lambda a, b: torch.cat([a, a, b.expand(4, 8)], dim=1),
    ],
)
def test_the_result_is_widest_and_each_gradient_has_its_leafs_dtype(device, function, dtypes):
    a, b = leaf(dtypes[0], device), leaf(dtypes[1], device, 8)
    with kiln.amp.init():
        result = function(a, b)
    assert is_kilns(result)
    assert_close(result, function(a.float(), b.float()).to(F32 if F32 in dtypes else F16))
    assert tuple(gradient.dtype for gradient in torch.autograd.grad(result.sum(), (a, b))) == dtypes


@pytest.mark.parametrize("dtypes", list(itertools.product([F16, F32], repeat=2)), ids=str)
@pytest.mark.parametrize("add", [torch.Tensor.add_, operator.iadd])
def test_add_keeps_the_dtype_of_its_target(device, add, dtypes):
    a, b = leaf(dtypes[0], device), leaf(dtypes[1], device)
    target = a.clone()
    with kiln.amp.init():
        assert add(target, b) is target
        assert is_kilns(target)
        target.sum().backward()
    assert_close(target, (a.float() + b.float()).to(a.dtype))
    assert_close((a.grad, b.grad), (torch.ones_like(a), torch.ones_like(b)))


def test_a_tensor_can_be_added_to_itself(device):
    a = leaf(F32, device)
    target = a.clone()
    kiln.add_(target, target, 2).sum().backward()
    assert_close((target, a.grad), (3 * a, torch.full_like(a, 3)))


@pytest.mark.parametrize("exp_", [torch.exp_, torch.Tensor.exp_, kiln.exp_])
def test_exp_in_place_refuses_16_bits(device, exp_):
    with kiln.amp.init():
        assert_close(exp_(torch.zeros(3, device=device)), torch.ones(3, device=device))
        for dtype in (F16, torch.bfloat16):
            x = torch.zeros(3, dtype=dtype, device=device)
            with pytest.raises(NotImplementedError):
                exp_(x)
            assert not x.any()


def test_cat_takes_placeholders_and_refuses_bad_axes(device):
    tensors = [leaf(F16, device, 0), leaf(F32, device), leaf(F16, device, 4, 0), leaf(F16, device)]
    result = kiln.cat(tensors, 1)
    assert_close(result, torch.cat(tensors, 1))
    assert_close(torch.autograd.grad(result, tensors, result), tuple(tensors))
    with pytest.raises(ValueError, match="no axis 2"):
        kiln.cat(tensors, 2)
    with pytest.raises(ValueError, match="at least one"):
        kiln.cat([])


def test_other_dtypes_scalars_and_keywords_stay_with_pytorch(device):
    x, out = leaf(F16, device), torch.empty(4, 8, dtype=F16, device=device)
    with kiln.amp.init():
        results = [x * 2, x * x.double(), x * x.int(), x.clone().add_(1), torch.cat([x, x], axis=1), x.double().exp_()]
        assert not any(map(is_kilns, results))
        assert torch.mul(x.detach(), x.detach(), out=out) is out
        assert_close(x * torch.tensor(2, dtype=F16), 2 * x)
        with pytest.raises(TypeError, match=r"mul\(\)"):
            torch.mul(x)
    assert_close(out, x * x)


def test_the_routing_lasts_as_long_as_its_handle():
    with kiln.amp.init(enabled=False) as handle:
        assert (handle.is_active(), is_routed()) == (False, False)
    outer, inner = kiln.amp.init(), kiln.amp.init()
    outer._deactivate()
    assert is_routed()
    with torch.device("meta"):
        inner._deactivate()
        inner._deactivate()
        assert torch.empty(1).is_meta
    assert not is_routed()


def test_torch_compile_follows_the_routing(device):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph.code)
        return graph

    compiled = torch.compile(lambda a, b: torch.cat([a * b, a]), fullgraph=True, backend=backend)
    a, b = leaf(F16, device), leaf(F32, device)
    with kiln.amp.init():
        routed = compiled(a, b)
    assert_close(routed, compiled(a, b))
    assert [("kiln.mul" in code, "kiln.cat" in code) for code in graphs] == [(True, True), (False, False)]


@pytest.mark.parametrize("wanted", [(True, True), (True, False), (False, True)], ids=str)
@pytest.mark.parametrize(
    "options",
    [
        {"use_reentrant": False},
        {"use_reentrant": True},
        {
            "use_reentrant": False,
            "context_fn": lambda: create_selective_checkpoint_contexts([torch.ops.aten.mul.Tensor]),
        },
    ],
    ids=["plain", "reentrant", "selective"],
)
@pytest.mark.parametrize(
    "function",
    [
        torch.mul,
        torch.atan2,
        lambda a, b: torch.cat([a, b]),
        lambda a, b: a.clone().add_(b, alpha=2),
        lambda a, b: (a - b).exp_(),
    ],
    ids=["mul", "atan2", "cat", "add_", "exp_"],
)
def test_a_checkpoint_keeps_the_gradients(device, function, options, wanted):
    def block(a, b):
        return (function(a.sin(), b.cos()).sin() * 3).cos()

    inputs = [leaf(F32, device).requires_grad_(is_wanted) for is_wanted in wanted]
    leaves = [x for x in inputs if x.requires_grad]
    expected = torch.autograd.grad(block(*inputs).sum(), leaves)
    with kiln.amp.init():
        result = checkpoint(block, *inputs, **options)
    result.sum().backward()
    assert_close([x.grad for x in leaves], expected, rtol=1e-4, atol=1e-4)
