"""NVFP4Linear as a module: its state, its conversions, and its results."""

import copy
import io

import pytest
import torch
from calls import dense_linear, dequantized, quantized
from torch.testing import assert_close

import kiln
from kiln.nn import NVFP4Linear

NAMES = {
    False: ["weight_packed", "weight_scale", "weight_global_scale"],
    True: ["weight", "weight_scale", "weight_scale_2"],
}


@pytest.fixture(params=[False, True], ids=["divides", "multiplies"])
def layer(request, device):
    layer = NVFP4Linear(48, 24, device=device, global_multiplies=request.param)
    packed, scale, global_scale = quantized(24, 48)
    weight = packed, scale, 1 / global_scale if request.param else global_scale
    layer.load_state_dict(dict(zip(NAMES[request.param], weight, strict=True)) | {"bias": torch.randn(24)})
    return layer


def bits(tensors):
    return [(tensor.dtype, tensor.shape, tensor.flatten().view(torch.uint8).tolist()) for tensor in tensors]


def test_it_is_a_dense_layer_whose_bias_trains(layer, device):
    x = torch.randn(2, 5, 48, device=device)
    expected = dense_linear(x, *layer.quantized_weight(), layer.bias, layer.global_multiplies)
    for module in (layer, torch.compile(layer, fullgraph=True, backend="aot_eager")):
        assert_close(module(x), expected)
        assert torch.autograd.grad(module(x).sum(), list(layer.parameters()))[0].tolist() == [10] * 24


def test_a_new_layer_gives_zeros(device):
    layer = NVFP4Linear(16, 3, bias=False, device=device)
    assert (layer.bias, layer(torch.ones(16, device=device)).tolist()) == (None, [0, 0, 0])


@pytest.mark.parametrize("assign", [False, True])
def test_its_state_round_trips_through_a_file(layer, device, assign):
    file = io.BytesIO()
    torch.save(torch.nn.Sequential(layer).state_dict(), file)
    fresh = NVFP4Linear(48, 24, device="meta", global_multiplies=layer.global_multiplies)
    model = torch.nn.Sequential(fresh if assign else fresh.to_empty(device=device))
    model.load_state_dict(torch.load(io.BytesIO(file.getvalue())), assign=assign)
    assert list(fresh.state_dict()) == ["bias", *NAMES[layer.global_multiplies]]
    assert bits(fresh.state_dict().values()) == bits(layer.state_dict().values())
    x = torch.randn(3, 48, device=device)
    assert torch.equal(copy.deepcopy(model)(x), layer(x))


def test_a_state_of_the_other_layout_or_of_converted_tensors_is_refused(layer):
    with pytest.raises(RuntimeError, match="Missing key"):
        NVFP4Linear(48, 24, global_multiplies=not layer.global_multiplies).load_state_dict(layer.state_dict())
    before = bits(layer.quantized_weight())
    for name in NAMES[layer.global_multiplies]:
        with pytest.raises(RuntimeError, match=f"{name} must be .*, and is torch.bfloat16"):
            layer.load_state_dict(layer.state_dict() | {name: layer.state_dict()[name].bfloat16()}, strict=False)
    assert bits(layer.quantized_weight()) == before


@pytest.mark.parametrize(
    ("convert", "dtype"),
    [
        (lambda model: model.half(), torch.float16),
        (lambda model: model.to(torch.bfloat16), torch.bfloat16),
        (lambda model: model.double().float(), torch.float32),
        (lambda model: model.to("cpu", torch.float16), torch.float16),
        (lambda model: model.type(torch.float16), torch.float16),
        (lambda model: model.cpu().share_memory(), torch.float32),
    ],
    ids=["half", "to", "double", "to_cpu", "type", "share_memory"],
)
def test_a_conversion_changes_only_the_bias(layer, device, convert, dtype):
    before = bits(layer.quantized_weight())
    model = convert(torch.nn.Sequential(layer)).to(device)
    assert (bits(layer.quantized_weight()), layer.bias.dtype) == (before, dtype)
    x = torch.eye(48, dtype=dtype, device=device)
    assert torch.equal(model(x), dense_linear(x, *layer.quantized_weight(), layer.bias, layer.global_multiplies))


def test_the_weight_moves_with_the_layer(layer):
    forms = [(tensor.dtype, tensor.shape, "meta") for tensor in layer.quantized_weight()]
    assert [(t.dtype, t.shape, t.device.type) for t in layer.to("meta", torch.float16).quantized_weight()] == forms


@pytest.mark.parametrize("has_bias", [False, True])
def test_from_linear_quantizes_the_weight_and_keeps_the_rest(device, has_bias):
    linear = torch.nn.Linear(64, 24, has_bias, device, torch.bfloat16).eval()
    layer = NVFP4Linear.from_linear(linear)
    assert (layer.in_features, layer.out_features, layer.training) == (64, 24, False)
    assert layer.bias is linear.bias
    assert bits(layer.quantized_weight()) == bits(kiln.nvfp4_quantize(linear.weight))
    # The widest gap between codes is a third of a group's largest value, and the scale is rounded too.
    assert (dequantized(*layer.quantized_weight()) - linear.weight).abs().max() < linear.weight.abs().max() / 5


def test_from_linear_keeps_a_small_float16_weight(device):
    linear = torch.nn.Linear(64, 24, device=device, dtype=torch.float16).requires_grad_(False)
    weight = linear.weight.normal_(std=1e-3).float()
    assert (dequantized(*NVFP4Linear.from_linear(linear).quantized_weight()) - weight).norm() < weight.norm() / 8


def test_bad_layers_are_refused():
    with pytest.raises(AttributeError, match=r"no dense weight.*kiln dequantize"):
        _ = NVFP4Linear(16, 8).weight
    with pytest.raises(ValueError, match="multiple of 16, and is 24"):
        NVFP4Linear(24, 8)
    with pytest.raises(ValueError, match="16"):
        NVFP4Linear.from_linear(torch.nn.Linear(24, 8))
    with pytest.raises(TypeError, match="Embedding"):
        NVFP4Linear.from_linear(torch.nn.Embedding(16, 16))
