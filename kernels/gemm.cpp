#include "kernels/gemm.h"

#include "kernels/aligned.h"
#include "kernels/elementwise.h"
#include "kernels/gemm_tiles.h"
#include "kernels/lines.h"
#include "runtime/text.h"

namespace kiln::ops {
namespace {

/// Tiles are taken down a band of so many rows at a time, so that those in flight share their operands in the L2.
constexpr int64_t band_height = 2048;

DType sum_dtype(DType factor) { return factor == i8 ? i32 : factor == f64 ? f64 : f32; }

/// A cluster takes every so many tiles. If `c` has one axis more than `a`, that counts the runs of a split sum.
void multiply(View a, View b, View c, const std::vector<View>& bias, Scalar tiles, Scalar turns, int64_t bm, int64_t bn,
              int64_t bk, bool tf32, bool fast_accumulate) {
  const int batch_axes = a.rank() - 2, is_split = c.rank() - a.rank();
  const int64_t cluster = cluster_size(), rows_together = band_height / std::max<int64_t>(cluster * bm, 128);
  const Scalar down = cdiv(c.size(-2), cluster * bm), across = cdiv(c.size(-1), bn);
  for (const Scalar tile : range(program_id(0) / cluster, tiles, num_programs(0) / cluster)) {
    Scalar rest = tile.to(u32), in_band = take(rest, down * across).to(u32);
    Scalar band = in_band;
    in_band = take(band, across * rows_together).to(u32);
    const Scalar top = band.to(i64) * rows_together, row = top + take(in_band, minimum(down - top, rows_together));
    const Slice m = slice((row * cluster + program_id(0) % cluster) * bm, bm), n = slice(in_band.to(i64) * bn, bn);

    Indices in_a, in_b, in_c;
    for (int axis = batch_axes - 1; axis >= 0; --axis) {
      const Scalar index = take(rest, c.size(is_split + axis));
      in_a.insert(in_a.begin(), minimum(index, a.size(axis) - 1));
      in_b.insert(in_b.begin(), minimum(index, b.size(axis) - 1));
      in_c.insert(in_c.begin(), index);
    }
    const Scalar run = rest.to(i64), begin = is_split ? Scalar(run * turns * bk) : Scalar(0);
    if (is_split) in_c.insert(in_c.begin(), run);

    Tile sum = zeros({bm, bn}, sum_dtype(a.dtype()));
    for (const Scalar k : range(begin, is_split ? Scalar(minimum(begin + turns * bk, a.size(-1))) : a.size(-1), bk)) {
      sum = dot(a.load(joined(in_a, {m, slice(k, bk)})), b.load(joined(in_b, {slice(k, bk), n})), sum,
                {tf32, fast_accumulate});
    }
    c.store(joined(in_c, {m, n}), bias.empty() ? sum : sum.to(c.dtype()) + bias[0].load({n}));
  }
}
const Kernel kernel("matmul", multiply);

/// A factor as the kernel reads it: if the tensor cores would read it slowly and often, a copy with aligned lines.
struct Readable {
  Readable(const Gemm& gemm, const Tensor& factor, int inner, int64_t reuse, const Stream& stream) : tensor(factor) {
    constexpr int64_t least_reuse = 256;
    // The tensor cores transpose only 16-bit elements, and threads that multiply by themselves anything.
    const bool transposes = size_of(factor.dtype()) > 1 && !(factor.dtype() == f32 && gemm.options.tf32);
    const int other = 2 * factor.rank() - 3 - inner;
    is_aligned = has_aligned_lines(factor, inner) || (transposes && has_aligned_lines(factor, other));
    if (is_aligned || reuse < least_reuse) return;
    tensor = with_aligned_lines(factor, transposes && factor.stride(other) == 1 ? other : inner, stream);
    is_aligned = true;
  }

  Tensor tensor;
  bool is_aligned;
};

struct Factors {
  Factors(const Gemm& gemm, const Stream& stream)
      : a(gemm, gemm.a, gemm.a.rank() - 1, gemm.out.size(-1), stream),
        b(gemm, gemm.b, gemm.b.rank() - 2, gemm.out.size(-2), stream) {}

  /// Each element that is loaded by itself takes registers for its address, so such factors come in shallower tiles.
  int64_t depth(const GemmTiles& tiles) const {
    constexpr int64_t most_single_loads = 16;
    const int64_t lines = (a.is_aligned ? 0 : tiles.m) + (b.is_aligned ? 0 : tiles.n);
    const int64_t least = 32 / size_of(a.tensor.dtype());
    int64_t depth = tiles.k;
    while (depth > least && lines * depth > most_single_loads * 32 * tiles.warps) depth /= 2;
    return depth;
  }

  Readable a, b;
};

/// One launch of the kernel.
struct Plan {
  Plan(const Gemm& gemm, const Factors& factors, const GemmTiles& given) : tiles(given) {
    count = count_along(gemm.out, 0, gemm.out.rank() - 2) * cdiv(gemm.out.size(-2), tiles.cluster * tiles.m) *
            cdiv(gemm.out.size(-1), tiles.n);
    const int64_t all_turns = std::max<int64_t>(1, cdiv(gemm.a.size(-1), tiles.k));
    const bool may_split =
        gemm.may_split && !gemm.bias && sum_dtype(gemm.a.dtype()) == f32 && gemm.out.rank() < max_rank;
    turns = cdiv(all_turns, may_split ? runs_for(count * tiles.cluster, all_turns) : 1);
    runs = cdiv(all_turns, turns);
    count *= runs;
    tiles.k = factors.depth(given);
    turns *= given.k / tiles.k;
    if (count * tiles.cluster > INT32_MAX)
      throw ValueError(concat("matmul: ", gemm.out, " is too large for one launch; work on it in parts"));
    if (gemm.bias) bias.push_back(*gemm.bias);
  }

  Tensor partial_sums(const Tensor& out, const Stream& stream) const {
    Shape shape = out.shape();
    shape.insert(shape.begin(), runs);
    return Tensor::scratch(shape, f32, out.device(), stream);
  }

  GemmTiles tiles;
  int64_t count, turns, runs;
  std::vector<Tensor> bias;
};

}  // namespace

void Gemm::launch(const Stream& stream) const {
  if (out.numel() == 0 || out.device().is_meta()) return;
  const Factors factors(*this, stream);
  const Tensor &left = factors.a.tensor, &right = factors.b.tensor;
  const GemmFamily& family = GemmFamily::of(out.device().target(), a.dtype(), options);
  family.tuner().run({left, right, out, may_split, bias.has_value(), options.fast_accumulate},
                     family.default_for(out, a.dtype()), [&](const GemmTiles& candidate) {
                       const Plan plan(*this, factors, candidate);
                       const GemmTiles& tiles = plan.tiles;
                       const Tensor sums = plan.runs > 1 ? plan.partial_sums(out, stream) : out;
                       // A program that has an SM to itself stays there, and loads its next tile while it stores the
                       // last.
                       const int64_t resident = std::max(out.device().multiprocessors() / tiles.cluster, 1);
                       const int64_t programs =
                           tiles.cluster * (tiles.fills_an_sm ? std::min(plan.count, resident) : plan.count);
                       kernel.launch({{programs}, tiles.warps, tiles.stages, tiles.roles, tiles.cluster, stream}, left,
                                     right, sums, plan.bias, plan.count, plan.turns, tiles.m, tiles.n, tiles.k,
                                     options.tf32, options.fast_accumulate);
                       if (plan.runs > 1) copying.run({&out}, {&sums}, stream);
                     });
}

CompiledKernel Gemm::compile(Target target) const {
  const GemmFamily& family = GemmFamily::of(target, a.dtype(), options);
  const Factors factors(*this, {});
  const Plan plan(*this, factors, family.tuner().candidates()[family.default_for(out, a.dtype())]);
  const GemmTiles& tiles = plan.tiles;
  return kernel.compile({target, tiles.warps, tiles.stages, tiles.roles, tiles.cluster}, factors.a.tensor,
                        factors.b.tensor, plan.runs > 1 ? plan.partial_sums(out, {}) : out, plan.bias, plan.count,
                        plan.turns, tiles.m, tiles.n, tiles.k, options.tf32, options.fast_accumulate);
}

}  // namespace kiln::ops
