"""A call goes around PyTorch's dispatcher only when that cannot change its meaning."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils.checkpoint import checkpoint

import kiln


@pytest.fixture
def x(device):
    return torch.randn(5, 24, device=device)


def test_a_plain_call_does_not_use_the_dispatcher(x, monkeypatch):
    monkeypatch.setattr(kiln.softmax, "op", None)
    assert_close(kiln.softmax(x), x.softmax(-1))
    assert kiln.softmax(torch.nn.Parameter(x)).requires_grad


def test_arguments_bind_as_in_any_function(x):
    assert_close(kiln.softmax(dim=np.int64(0), x=x), x.softmax(0))
    assert_close(kiln.rms_norm(x, x[0], 1), kiln.rms_norm(x, eps=np.float32(1), weight=x[0]))
    for args, kwargs, message in [
        ((), {}, "missing.*'x'"),
        ((x, 0, 0), {}, "too many"),
        ((x,), {"x": x}, "multiple values"),
        ((x,), {"axis": 0}, "unexpected keyword"),
        ((x, 0.5), {}, "must be an int, and is a float"),
        ((x, object()), {}, "type object"),
        ((None,), {}, "x must be a tensor, and is NoneType"),
    ]:
        with pytest.raises(TypeError, match=f"softmax: .*{message}"):
            kiln.softmax(*args, **kwargs)
    for dim in (2, 2**32):
        with pytest.raises(ValueError, match=str(dim)):
            kiln.softmax(x, dim)


def test_a_number_of_the_wrong_type_is_a_type_error_on_the_way_to_the_dispatcher_too(x):
    with torch.device(x.device):
        assert_close(kiln.softmax(x, np.int64(0)), x.softmax(0))
        assert_close(kiln.add_(x.clone(), x, np.float32(2)), 3 * x)
        with pytest.raises(TypeError, match="dim cannot be of type float"):
            kiln.softmax(x, 0.5)
        with pytest.raises(TypeError, match="alpha cannot be of type Tensor"):
            kiln.add_(x.clone(), x, torch.tensor(2.0, requires_grad=True))


def test_a_module_that_holds_a_function_can_be_copied_and_pickled():
    module = torch.nn.Module()
    module.activation = kiln.softmax
    assert copy.deepcopy(module).activation is kiln.softmax
    assert pickle.loads(pickle.dumps(module)).activation is kiln.softmax


def test_a_lazily_negated_view_is_read_with_its_sign(x):
    negated = torch.complex(x, x).conj().imag
    assert negated.is_neg()
    assert_close(kiln.softmax(negated), (-x).softmax(-1))
    assert_close(kiln.cat([x, negated]), torch.cat([x, -x]))
    assert kiln.add_(x.clone(), negated).count_nonzero() == 0
    with pytest.raises(ValueError, match="resolve_neg"):
        kiln.exp_(negated)


def test_a_gradient_of_zeros_needs_no_memory(x):
    kiln.softmax(x.requires_grad_()).backward(torch._efficientzerotensor(x.shape, device=x.device))
    assert x.grad.count_nonzero() == 0


def test_subclasses_see_the_operator(x):
    class Marked(torch.Tensor):
        pass

    assert type(kiln.softmax(x.as_subclass(Marked))) is Marked
    pair = kiln.softmax(TwoTensor(x, 2 * x))
    assert_close((pair.a, pair.b), (x.softmax(-1), (2 * x).softmax(-1)))


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace.*deprecated")
@pytest.mark.parametrize("trace", [lambda f, x: make_fx(f)(x), torch.jit.trace], ids=["make_fx", "jit"])
def test_tracers_see_the_operator(x, trace):
    assert_close(trace(lambda x: kiln.softmax(x), x)(2 * x), (2 * x).softmax(-1))


def test_vmap_maps_the_operator(x):
    assert_close(torch.vmap(kiln.softmax, in_dims=1)(x), x.T.softmax(-1))


def test_a_default_device_does_not_move_the_result(x):
    with torch.device("meta"):
        y = kiln.softmax(x)
    assert_close(y, x.softmax(-1))


def test_gradients_that_kiln_lacks_are_errors_and_not_zeros(x):
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
        kiln.softmax(forward_ad.make_dual(x, x))
    x.requires_grad_()
    (dx,) = torch.autograd.grad(kiln.softmax(x).square().sum(), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="softmax_backward has no gradient"):
        dx.square().sum().backward()


def test_torch_func_gives_no_wrong_gradient(x):
    with pytest.raises(RuntimeError, match="functorch"):
        torch.func.grad(lambda x: kiln.softmax(x).square().sum())(x)
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(kiln.softmax, (x,), (x,))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_nothing_is_recorded_without_gradients(x, mode):
    parameter = torch.nn.Parameter(x.clone())
    with mode():
        assert not kiln.softmax(parameter).requires_grad
        assert_close(kiln.exp_(x.clone()), x.exp())
        kiln.exp_(parameter)
    assert_close(parameter.detach(), x.exp())


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_recomputes(x, reentrant):
    ours, theirs = x.clone().requires_grad_(), x.clone().requires_grad_()
    checkpoint(lambda x: kiln.exp_(kiln.mul(x, kiln.softmax(x))), ours, use_reentrant=reentrant).sum().backward()
    (theirs * theirs.softmax(-1)).exp().sum().backward()
    assert_close(ours.grad, theirs.grad)


def test_threads_may_call_at_once(x):
    inputs = [x * k for k in range(32)]
    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(kiln.softmax, inputs)), [each.softmax(-1) for each in inputs])


def test_an_unknown_target_is_a_value_error():
    with pytest.raises(ValueError, match="sm_90"), kiln.target("sm_1"):
        pass


def test_a_users_operator_casts_the_lists_that_it_names_under_autocast(device):
    def first(tensors: list[torch.Tensor], out: torch.Tensor) -> torch.Tensor:
        return tensors[0].clone()

    for options in ({"autocast_args": ["absent"]}, {"autocast_args": ["out"], "mutates_args": ["out"]}):
        with pytest.raises(ValueError, match="autocast_args must name"):
            kiln.custom_op("user::refused", **options)(first)
    with pytest.raises(TypeError, match="mutates_args must be a list"):
        kiln.custom_op("user::refused", mutates_args="out")(first)
    function, x = (
        kiln.custom_op(f"user::first_on_{device}", autocast_args=["tensors"])(first),
        torch.ones(3, device=device),
    )
    with torch.autocast(device, torch.float16):
        assert (function([x], x).dtype, function.op([x], x).dtype) == (torch.float16, torch.float16)
