#include "kernels/gemm_tiles.h"

#include <algorithm>
#include <cmath>

#include "kernels/lines.h"
#include "runtime/architecture.h"

namespace kiln::ops {
namespace {

/// The device has no say in it, since the order of a split sum follows from it.
constexpr int64_t usual_multiprocessors = 132;
constexpr int64_t least_turns = 8;

using Candidates = std::vector<GemmTiles>;

Candidates with_thin_ones(Candidates candidates) {
  candidates.insert(candidates.end(),
                    {{64, 64, 128, 4, 0, false}, {16, 64, 256, 4, 0, false}, {64, 16, 256, 4, 0, false}});
  return candidates;
}

Candidates for_warpgroups() {
  return with_thin_ones({{128, 256, 128, 8, 4, true},
                         {128, 256, 128, 8, 4, true, true},
                         {128, 256, 128, 8, 4, true, true, 2},
                         {128, 128, 128, 8, 6, true},
                         {128, 128, 128, 8, 6, true, true},
                         {64, 128, 128, 4, 4, false}});
}

Candidates for_warps() { return with_thin_ones({{128, 128, 64, 8, 0, false}, {64, 128, 64, 4, 0, false}}); }

/// The depth counts elements.
Candidates for_threads(int64_t depth) {
  return {{128, 64, depth, 8, 0, false},
          {32, 32, depth, 4, 0, false},
          {4, 64, 2 * depth, 4, 0, false},
          {64, 4, 2 * depth, 4, 0, false}};
}

Candidates in_elements(Candidates candidates, int element_bytes) {
  for (GemmTiles& tiles : candidates) tiles.k /= element_bytes;
  return candidates;
}

}  // namespace

GemmFamily::GemmFamily(const std::string& name, int element_bytes, Candidates candidates)
    : tuner_("matmul by " + name, in_elements(std::move(candidates), element_bytes), {.on_request = true}) {}

const GemmFamily& GemmFamily::of(Target target, DType dtype, const DotOptions& options) {
  const auto by_size = [](const char* name, const Candidates& candidates) {
    return std::array{GemmFamily(name, 1, candidates), GemmFamily(name, 2, candidates),
                      GemmFamily(name, 4, candidates)};
  };
  static const std::array warpgroups = by_size("warpgroups", for_warpgroups()), warps = by_size("warps", for_warps());
  static const GemmFamily threads("threads", 1, for_threads(16));

  const runtime::Architecture& architecture = runtime::architecture_of(target);
  if (dtype == f64 || (dtype == f32 && !options.tf32) || ((dtype == f32 || dtype == bf16) && !architecture.wide_mma))
    return threads;
  return (architecture.warpgroup_mma ? warpgroups : warps)[size_of(dtype) / 2];
}

size_t GemmFamily::default_for(const Tensor& out, DType dtype) const {
  const int64_t batch = count_along(out, 0, out.rank() - 2);
  const bool gains_by_roles = size_of(dtype) == 2 || dtype == e4m3 || dtype == e5m2;
  // A tile's time is that of its products and of loading its operands, and the last wave takes as long as a full one.
  const auto time = [&](const GemmTiles& tiles) -> double {
    const double count = static_cast<double>(batch * cdiv(out.size(-2), tiles.m) * cdiv(out.size(-1), tiles.n));
    const double waves = std::max(std::ceil(count / usual_multiprocessors), 1.0);
    // A producer pays only by running ahead into the next tile. Clusters are left to the tuner.
    if (tiles.cluster > 1 || tiles.roles != (tiles.fills_an_sm && gains_by_roles && waves > 1)) return INFINITY;
    return waves *
           static_cast<double>(std::max(tiles.m * tiles.n + 16 * (tiles.m + tiles.n), 64 * (tiles.m + tiles.n)));
  };
  return std::ranges::min_element(tuner_.candidates(), {}, time) - tuner_.candidates().begin();
}

int64_t runs_for(int64_t tiles, int64_t turns) {
  return std::max<int64_t>(1, std::min(usual_multiprocessors / std::max<int64_t>(tiles, 1), turns / least_turns));
}

}  // namespace kiln::ops
