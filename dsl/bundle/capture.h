// Copies the whole process's launches and tuners' choices into the bundles that are being recorded.
#pragma once

#include <atomic>

#include "dsl/specialization.h"
#include "runtime/problem_class.h"

namespace kiln::dsl {

class Collection;

/// Records for as long as it exists. There may be several at once.
class BundleCapture {
 public:
  /// Takes the kernels in `names`, or all if there are none.
  BundleCapture(std::shared_ptr<Collection> collection, std::vector<std::string> names);
  BundleCapture(const BundleCapture&) = delete;
  BundleCapture& operator=(const BundleCapture&) = delete;
  ~BundleCapture();

  /// Of each name that no launch has had so far, or, without names, if there has been no launch.
  void warn_of_absent_kernels() const;

  /// All that a launch pays while nothing records.
  static bool is_on() { return count.load(std::memory_order_relaxed) != 0; }
  static void note_launch(const Kernel& kernel, const Specialization& call, const Device& device);
  static void note_choice(const std::string& tuner, const runtime::ProblemClass& problem, const std::string& candidate,
                          bool has_won);

  class Tap;

 private:
  static inline constinit std::atomic<int> count = 0;

  std::shared_ptr<Tap> tap_;
};

}  // namespace kiln::dsl
