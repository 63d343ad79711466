// Finds the tensors that a tuner's or a warm-up's function computes and keeps, although its launches did not run.
#pragma once

#include <kiln/tensor.h>

#include <string_view>

namespace kiln::runtime {

/// Watches one thread. Inside another watch it does nothing.
class UnwrittenWatch {
 public:
  UnwrittenWatch();
  UnwrittenWatch(const UnwrittenWatch&) = delete;
  UnwrittenWatch& operator=(const UnwrittenWatch&) = delete;
  ~UnwrittenWatch();

  /// `storage` lives as long as any view of `tensor`.
  static void note_allocation(const Tensor& tensor, std::weak_ptr<void> storage);
  static void note_skipped_write(const Tensor& view);
  /// `owner` completes "the function of ...".
  void warn_if_any_is_kept(std::string_view owner) const;

 private:
  struct Allocation {
    std::weak_ptr<void> storage;
    uintptr_t begin, bytes;
    std::string description;
    bool misses_a_write = false;
  };
  std::vector<Allocation> allocations_;
};

}  // namespace kiln::runtime
