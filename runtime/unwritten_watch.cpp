#include "runtime/unwritten_watch.h"

#include "runtime/text.h"
#include "runtime/warning.h"

namespace kiln::runtime {
namespace {

thread_local UnwrittenWatch* outermost = nullptr;

}  // namespace

UnwrittenWatch::UnwrittenWatch() {
  if (outermost == nullptr) outermost = this;
}

UnwrittenWatch::~UnwrittenWatch() {
  if (outermost == this) outermost = nullptr;
}

void UnwrittenWatch::note_allocation(const Tensor& tensor, std::weak_ptr<void> storage) {
  if (outermost == nullptr) return;
  std::erase_if(outermost->allocations_, [](const Allocation& earlier) { return earlier.storage.expired(); });
  outermost->allocations_.push_back({std::move(storage), reinterpret_cast<uintptr_t>(tensor.data()),
                                     static_cast<uintptr_t>(tensor.numel() * size_of(tensor.dtype())), concat(tensor)});
}

void UnwrittenWatch::note_skipped_write(const Tensor& view) {
  if (outermost == nullptr || view.numel() == 0) return;
  for (Allocation& allocation : outermost->allocations_)
    allocation.misses_a_write |= reinterpret_cast<uintptr_t>(view.data()) - allocation.begin < allocation.bytes;
}

void UnwrittenWatch::warn_if_any_is_kept(std::string_view owner) const {
  for (const Allocation& allocation : allocations_) {
    if (!allocation.misses_a_write || allocation.storage.expired()) continue;
    const std::string message =
        concat("the function of ", owner, " made and kept ", allocation.description, ", which has no values, since ",
               "the launch that writes it was only noted; make such a tensor before the function is called");
    return warn_once(message, message);
  }
}

}  // namespace kiln::runtime
