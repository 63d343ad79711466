// Notices a kernel's body that recurses without end, while the thread's stack still has room to throw.
#pragma once

#include <pthread.h>

#include <algorithm>
#include <cstdint>

namespace kiln::dsl {

/// For the thread that makes it. On a stack of another kind, such as a fiber's, it never objects.
class StackGuard {
 public:
  StackGuard() {
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return;
    size_t bytes = 0;
    if (pthread_attr_getstack(&attributes, &lowest_, &bytes) == 0) reserve_ = std::min<size_t>(bytes / 4, 256 << 10);
    pthread_attr_destroy(&attributes);
  }

  bool is_nearly_full() const {
    return reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - reinterpret_cast<uintptr_t>(lowest_) < reserve_;
  }

 private:
  void* lowest_ = nullptr;
  size_t reserve_ = 0;
};

}  // namespace kiln::dsl
