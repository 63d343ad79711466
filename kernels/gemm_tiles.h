// The tile sizes that `matmul` chooses from.
#pragma once

#include <kiln/kiln.h>

namespace kiln::ops {

struct GemmTiles {
  int64_t m, n, k;
  int warps;
  int stages;
  bool fills_an_sm;
  bool roles = false;
  /// Its programs have tiles one below the other, and so the same right factor.
  int cluster = 1;
};

/// The candidates for one kind of instruction and one size of element, largest first.
class GemmFamily {
 public:
  static const GemmFamily& of(Target target, DType dtype, const DotOptions& options);

  const Tuner<GemmTiles>& tuner() const { return tuner_; }
  /// The candidate that should be fastest. It follows from these alone, so every GPU of a target agrees.
  size_t default_for(const Tensor& out, DType dtype) const;

 private:
  /// The depths are in bytes.
  GemmFamily(const std::string& name, int element_bytes, std::vector<GemmTiles> candidates);

  Tuner<GemmTiles> tuner_;
};

/// Into how many runs to split sums of so many turns, if there are so many tiles.
int64_t runs_for(int64_t tiles, int64_t turns);

}  // namespace kiln::ops
