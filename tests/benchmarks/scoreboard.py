"""Checks and times contenders on the GPU, and keeps and prints the figures, which are in microseconds."""

import random
import statistics

import torch


class Scoreboard:
    def __init__(self, build):
        self.build = build
        self.rows = []
        self.flush = torch.zeros(1 << 27, dtype=torch.int32, device="cuda")

    def race(self, contenders, expected, *, tolerance=2**-7, state=None, repeats=90):
        """Median device times, each call after a flush of the L2. The contenders take turns.

        Their order is shuffled in each round, since the kernel before can change a short one's time by 3%.
        First, each must give `expected`. `state` is a tensor that they change in place, and is put back for each check.
        """
        start = None if state is None else state.clone()
        for label, call in contenders.items():
            check(label, call(), expected, tolerance)
            if state is not None:
                state.copy_(start)
        for call in [*contenders.values()] * 2:
            call()
        events = {label: [] for label in contenders}
        order = random.Random(0)
        for _ in range(repeats):
            for label, call in order.sample([*contenders.items()], len(contenders)):
                begin, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
                self.flush.max()
                torch.cuda._sleep(2_000_000)  # The device idles meanwhile, which hides the host's time.
                begin.record()
                call()
                end.record()
                events[label].append((begin, end))
        torch.cuda.synchronize()
        return {label: 1e3 * statistics.median(b.elapsed_time(e) for b, e in pairs) for label, pairs in events.items()}

    def report(self, function, case, times, peer=None, *, speedup=None, limit=None, kind="device"):
        """`times` has "Kiln" and its peers. The target is a least `speedup` over `peer`, or a `limit` on the time."""
        peers = dict(times)
        ours = peers.pop("Kiln")
        limit = peers[peer] / speedup if speedup else limit
        figures = {"kiln": ours, "peers": peers, "peer": peer, "limit": limit}
        self.rows.append({"kind": kind, "function": function, "case": case, **figures})
        verdict = "" if limit is None else f"limit {limit:.2f} {'ok' if ours <= limit else 'MISSED'}"
        ratios = "; ".join(f"{name} {time:.2f} x{time / ours:.3f}" for name, time in peers.items())
        print(f"{function + ' ' + case:<44}{ours:10.2f} us  {verdict:<22}{ratios}", flush=True)


def check(label, results, expected, tolerance):
    """Each row must be within `tolerance` of the reference, by its norm. Zero asks for equal values."""
    if isinstance(expected, torch.Tensor):
        results, expected = [results], [expected]
    for result, reference in zip(results, expected, strict=True):
        if tolerance == 0:
            assert torch.equal(result, reference), f"{label} differs from the reference"
        else:
            error = ((result.float() - reference).norm(dim=-1) / reference.float().norm(dim=-1)).max()
            assert error <= tolerance, f"{label} has a row that is off by {error}"
    for result in results:
        result.fill_(float("nan"))  # The next contender may be given this memory.


def normal(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, dtype=dtype, device="cuda")


def backward(function, inputs, dy):
    """A call of the backward pass alone."""
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    y = function(*leaves)
    return lambda: torch.autograd.grad(y, leaves, dy, retain_graph=True)
