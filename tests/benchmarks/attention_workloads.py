"""Attention and its gradients, beside Triton and the kernels of PyTorch and cuDNN."""

import itertools
from functools import partial

import torch.nn.functional as F
import triton_kernels as tk
from scoreboard import backward, normal
from torch.nn.attention import SDPBackend, sdpa_kernel

import kiln

SHAPES = ((4, 16, 4096, 128), (4, 32, 4096, 64))
BACKENDS = {"PyTorch flash": SDPBackend.FLASH_ATTENTION, "cuDNN": SDPBackend.CUDNN_ATTENTION}
# Each side rounds its weights to bf16.
TOLERANCE = 2**-6
# Queries and keys.
TUTORIAL_TILES = ((128, 128), (64, 128))


def by_backend(backend, q, k, v, causal):
    with sdpa_kernel(backend):
        return F.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=q.size(1) != k.size(1))


def library_functions(causal):
    peers = {name: partial(by_backend, backend, causal=causal) for name, backend in BACKENDS.items()}
    return {"Kiln": partial(kiln.attention, causal=causal)} | peers


def by_tutorial(module, q, k, v, out, causal, tiles):
    module.attention(*(tensor.flatten(0, 1) for tensor in (out, q, k, v)), causal, *tiles)
    return out


def forward(board):
    """The times of Triton and of the tutorial's kernel are those of their best configurations."""
    tutorial = kiln.load(board.build / "lib" / "libkiln_tutorial_attention.so")
    for shape, causal in itertools.product(SHAPES, (False, True)):
        q, k, v, out = (normal(*shape) for _ in range(4))
        contenders = {name: partial(function, q, k, v) for name, function in library_functions(causal).items()}
        contenders |= {config: partial(tk.attention, q, k, v, out, causal, config) for config in tk.ATTENTION_CONFIGS}
        contenders |= {tiles: partial(by_tutorial, tutorial, q, k, v, out, causal, tiles) for tiles in TUTORIAL_TILES}
        times = board.race(contenders, contenders["PyTorch flash"](), tolerance=TOLERANCE)
        times["Triton"] = min(times.pop(config) for config in tk.ATTENTION_CONFIGS)
        taught = min(times.pop(tiles) for tiles in TUTORIAL_TILES)
        case = "x".join(map(str, shape)) + ", causal" * causal
        board.report("attention", case, times, "Triton", speedup=1)
        beside = {"Kiln": taught, "Triton": times["Triton"]}
        board.report("tutorial attention", case, beside, "Triton", speedup=0.85, kind="variant")


def by_heads(gradients):
    """A single row of a gradient may be all but zero, so each head is checked as a whole."""
    return [gradient.flatten(2) for gradient in gradients]


def gradients(board):
    for shape, causal in itertools.product(SHAPES, (False, True)):
        q, k, v, dy = (normal(*shape) for _ in range(4))
        passes = {name: backward(function, (q, k, v), dy) for name, function in library_functions(causal).items()}
        contenders = {name: lambda call=call: by_heads(call()) for name, call in passes.items()}
        times = board.race(contenders, contenders["PyTorch flash"](), tolerance=TOLERANCE)
        case = "x".join(map(str, shape)) + ", causal" * causal
        board.report("attention backward", case, times, "PyTorch flash", speedup=0.9)


def decoding(board):
    for batch, keys in ((1, 32768), (32, 4096)):
        q, k, v = normal(batch, 32, 1, 128), normal(batch, 8, keys, 128), normal(batch, 8, keys, 128)
        functions = library_functions(causal=False)
        contenders = {name: partial(functions[name], q, k, v) for name in ("Kiln", "PyTorch flash")}
        times = board.race(contenders, contenders["PyTorch flash"](), tolerance=TOLERANCE)
        board.report("attention", f"{batch}x32x1x128, 8 groups of {keys} keys", times, kind="variant")
