// Tutorial 10: flash attention. The weights of all keys never exist at once: each row keeps its largest score so far,
// and corrects its sums when a larger one turns up.
#pragma once

#include <kiln/kiln.h>

#include <cmath>
#include <numbers>

namespace tutorial {
using namespace kiln;

// q, k, v and out are [heads, length, size]. A program takes `bm` queries of one head, and `bn` keys at a time.
inline const Kernel attend("attend", [](View q, View k, View v, View out, bool causal, int size, int bm, int bn) {
  // With a causal mask the last queries have the most work, so they start first.
  Slice m = slice(maximum(num_programs(0) - 1 - program_id(0), 0) * bm, bm), d = slice(0, size);
  Scalar head = program_id(1), keys = k.size(1);
  const double gain = std::numbers::log2e / std::sqrt(size);  // The hardware's exponential is to base 2.

  Tile queries = q.load({head, m, d});
  Tile top = full({bm, 1}, -INFINITY, f32), total = zeros({bm, 1}, f32), sum = zeros({bm, size}, f32);
  // Every one of these queries sees the keys before `certain`, and none sees those from `end` on.
  Scalar certain = causal ? minimum(m.start() + 1, keys) : Tile(keys);
  Scalar end = causal ? minimum(m.start() + bm, keys) : Tile(keys);

  for (Scalar at : range(0, end, bn)) {  // Kiln loads the keys and values of later turns meanwhile.
    Slice n = slice(at, bn);
    Tile scores = dot(queries, k.load({head, n, d}).transpose());
    if_(at + bn > certain, [&] {  // Only the last turns pay for a mask.
      Tile seen = n.indices() < keys;
      if (causal) seen = seen && n.indices() <= m.indices().unsqueeze(1);
      scores = where(seen, scores, -INFINITY);
    });

    Tile raised = maximum(top, scores.max(1, keep_dim));
    Tile weights = fast::exp2((scores - raised) * gain), decay = fast::exp2((top - raised) * gain);
    top = raised;
    total = total * decay + weights.sum(1, keep_dim);
    // The weights go from one product to the next without leaving their registers.
    sum = dot(weights.to(v.dtype()), v.load({head, n, d}), sum * decay);
  }
  out.store({head, m, d}, sum * (1 / total));
});

inline void attention(const Tensor& out, const Tensor& q, const Tensor& k, const Tensor& v, bool causal, int bm, int bn,
                      const Stream& stream = {}) {
  // A warp for each 16 queries, so that it holds whole rows. With eight or more, further warps do the loading.
  attend.launch({.grid = {cdiv(q.size(1), bm), q.size(0)}, .warps = bm / 16, .roles = bm >= 128, .stream = stream}, q,
                k, v, out, causal, q.size(2), bm, bn);
}

}  // namespace tutorial
