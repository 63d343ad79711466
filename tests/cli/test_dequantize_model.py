"""A real model, quantized by compressed-tensors, decodes to compressed-tensors' own result."""

import json

import pytest
import torch
from checkpoints import INDEX, assert_same_bits, formula, load_folder, save_folder, to_modelopt
from quantized_model import dequantized_twin, load_model, next_logits


@pytest.fixture(scope="module")
def expected_logits(quantized):
    return next_logits(dequantized_twin(quantized), quantized.original)


@pytest.mark.parametrize("form", ["whole", "sharded"])
def test_every_tensor_equals_compressed_tensors_and_transformers_loads_it(
    kiln, tmp_path, quantized, expected_logits, form
):
    out = tmp_path / "out"
    depth = json.loads((quantized.original / "config.json").read_text())["num_hidden_layers"]
    assert f"{7 * depth} NVFP4 weights" in kiln("dequantize", quantized.root / form, out)
    assert_same_bits(load_folder(out), quantized.expected)
    assert (out / INDEX).exists() == (form == "sharded")

    model = load_model(out)
    assert not hasattr(model.config, "quantization_config")
    assert torch.equal(next_logits(model, out), expected_logits)


def test_the_modelopt_layout_equals_its_formula(kiln, tmp_path, quantized):
    tensors = to_modelopt(load_folder(quantized.root / "whole"))
    config = json.loads((quantized.original / "config.json").read_text())
    config["quantization_config"] = {"quant_method": "modelopt", "quant_algo": "NVFP4"}
    kiln("dequantize", save_folder(tmp_path / "in", tensors, config), tmp_path / "out")

    decoded = {f"{name}.weight": formula(tensors, name, "modelopt") for name in quantized.layers}
    assert_same_bits(load_folder(tmp_path / "out"), quantized.expected | decoded)
    assert load_model(tmp_path / "out").dtype == torch.bfloat16
