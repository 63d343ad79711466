"""A real model, quantized by compressed-tensors with no help from Kiln."""

import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from checkpoints import load_folder
from compressed_tensors.compressors import ModelCompressor
from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config, preset_name_to_scheme
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M"
PROMPT = "The capital of France is"


def load_model(folder):
    model, report = AutoModelForCausalLM.from_pretrained(folder, dtype="auto", output_loading_info=True)
    assert not any(report.values()), report
    return model


@torch.no_grad()
def quantize(model):
    """Sets each layer's scales from its range, as llm-compressor does. Returns the layers' names."""
    scheme = preset_name_to_scheme("NVFP4", ["Linear"])
    apply_quantization_config(model, QuantizationConfig(config_groups={"group_0": scheme}, ignore=["lm_head"]))
    layers = {name: module for name, module in model.named_modules() if hasattr(module, "weight_global_scale")}
    for layer in layers.values():
        groups = layer.weight.unflatten(1, (-1, 16))
        global_scale = generate_gparam(groups.min(), groups.max())
        scale, _ = calculate_qparams(groups.amin(2), groups.amax(2), scheme.weights, global_scale=global_scale)
        layer.weight_global_scale.copy_(global_scale)
        layer.weight_scale.copy_(scale)
        layer.input_global_scale.fill_(1)
    return list(layers)


def make_quantized(original, root):
    """Saves the quantized model whole and in shards, and keeps what compressed-tensors decodes it to."""
    model = load_model(original)
    layers = quantize(model)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    for name, shard_size in (("whole", "1GB"), ("sharded", "7MB")):
        model.save_pretrained(root / name, max_shard_size=shard_size)
        compressor.update_config(root / name)
        for file in original.glob("tokenizer*"):
            shutil.copyfile(file, root / name / file.name)
    compressor.decompress_model(model)
    state = model.state_dict()
    expected = {name: state[name] for name in load_folder(original)}
    return SimpleNamespace(original=original, root=root, layers=layers, expected=expected)


@torch.no_grad()
def next_logits(model, tokenizer_folder):
    tokens = AutoTokenizer.from_pretrained(tokenizer_folder)(PROMPT, return_tensors="pt")
    return model(**tokens.to(model.device)).logits


def download():
    if folder := os.environ.get("KILN_TEST_MODEL"):
        return Path(folder)
    try:
        return Path(snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"]))
    except OSError as error:
        pytest.skip(f"{MODEL} cannot be downloaded: {error}")


def dequantized_twin(quantized):
    model = load_model(quantized.original)
    model.load_state_dict(quantized.expected, strict=False)
    return model


def save_first_layers(folder):
    """A piece that is small enough to take to another machine. The prompt's tokens are among the commonest."""
    original = download()
    model = load_model(original)
    model.model.layers, model.config.num_hidden_layers = model.model.layers[:2], 2
    model.resize_token_embeddings(4800)
    model.save_pretrained(folder)
    for file in original.glob("tokenizer*"):
        shutil.copyfile(file, folder / file.name)


if __name__ == "__main__":
    save_first_layers(Path(sys.argv[1]))
