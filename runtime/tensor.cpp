#include <kiln/error.h>
#include <kiln/tensor.h>

#include <algorithm>
#include <ostream>

#include "runtime/backend.h"
#include "runtime/capture.h"
#include "runtime/held_back.h"
#include "runtime/housekeeping.h"
#include "runtime/read_back.h"
#include "runtime/scratch.h"
#include "runtime/strides.h"
#include "runtime/text.h"
#include "runtime/unwritten_watch.h"

namespace kiln {

/// The memory that views may reach, and whatever keeps it alive.
struct Tensor::Storage {
  runtime::AddressRange range;
  std::shared_ptr<void> owner;
};

namespace {

uint64_t address_of(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

Shape to_shape(std::span<const int64_t> values) { return {values.begin(), values.end()}; }

/// The addresses that a view of foreign memory covers.
runtime::AddressRange foreign_range(const void* data, runtime::ByteSpan span, DType dtype) {
  const uint64_t address = address_of(data);
  const runtime::AddressRange range = {address + span.begin, address + span.end};
  if (span.begin == span.end) return range;
  if (data == nullptr) throw ValueError("wrap: the pointer is null, and the tensor is not empty");
  if (address % size_of(dtype) != 0) {
    throw ValueError(concat("wrap: the pointer ", data, " is not aligned to the ", size_of(dtype), " bytes of one ",
                            dtype, "; copy the values with Tensor::from_bytes"));
  }
  if (range.begin == 0 || range.begin > address || range.end < address) {
    throw ValueError(concat("wrap: from the pointer ", data, ", these strides lead out of the address space"));
  }
  return range;
}

void check_reachable(const runtime::AddressRange& range, const Device& device) {
  if (range.begin == range.end) return;
  for (const uint64_t edge : {range.begin, range.end - 1}) {
    const auto* pointer = reinterpret_cast<const void*>(edge);
    if (backend_of(device).reaches(pointer)) continue;
    throw ValueError(concat("wrap: ", device, " cannot reach the address ", pointer, "; check the device, shape and ",
                            "strides, or wrap host memory with Device::cpu() and copy it with to(device)"));
  }
}

}  // namespace

// Each caller has put the axes through `byte_span`, so later arithmetic cannot overflow.
Tensor::Tensor(std::shared_ptr<Storage> storage, void* data, Axes shape, Axes strides, DType dtype,
               const Device& device)
    : storage_(std::move(storage)), data_(data), device_(device), dtype_(dtype), rank_(static_cast<int>(shape.size())) {
  std::ranges::copy(shape, sizes_.begin());
  std::ranges::copy(strides, strides_.begin());
}

template <class Allocate>
Tensor Tensor::allocated(const Shape& shape, DType dtype, const Device& device, Allocate allocate) {
  const Shape strides = runtime::row_major_strides(shape);
  const int64_t bytes = runtime::byte_span(shape, strides, dtype).end;
  std::shared_ptr<void> memory = bytes > 0 ? allocate(bytes) : nullptr;
  void* data = memory.get();
  const runtime::AddressRange range = {address_of(data), address_of(data) + bytes};
  Tensor tensor(std::make_shared<Storage>(Storage{range, std::move(memory)}), data, shape, strides, dtype, device);
  if (runtime::is_rehearsing) runtime::UnwrittenWatch::note_allocation(tensor, tensor.storage_);
  return tensor;
}

Tensor Tensor::empty(const Shape& shape, DType dtype, const Device& device) {
  return allocated(shape, dtype, device,
                   [&](size_t bytes) { return runtime::allocate_sparing_captures(device, bytes); });
}

Tensor Tensor::scratch(const Shape& shape, DType dtype, const Device& device, const Stream& stream) {
  return allocated(shape, dtype, device,
                   [&](size_t bytes) { return runtime::allocate_scratch(bytes, device, stream); });
}

Tensor Tensor::zeros(const Shape& shape, DType dtype, const Device& device) {
  runtime::refuse_during_capture(device, "call Tensor::zeros");
  Tensor tensor = empty(shape, dtype, device);
  if (tensor.numel() > 0) backend_of(device).fill_zero(tensor.data_, tensor.numel() * size_of(dtype));
  return tensor;
}

Tensor Tensor::from_bytes(const void* bytes, const Shape& shape, DType dtype, const Device& device) {
  runtime::refuse_during_capture(device, "copy values from the host");
  Tensor tensor = empty(shape, dtype, device);
  if (tensor.numel() == 0) return tensor;
  if (bytes == nullptr) throw ValueError(concat("from_bytes: the pointer to the values of ", tensor, " is null"));
  backend_of(device).upload(tensor.data_, bytes, tensor.numel() * size_of(dtype));
  return tensor;
}

Tensor Tensor::wrap(void* data, const Shape& shape, DType dtype, const Device& device) {
  return wrap(data, shape, runtime::row_major_strides(shape), dtype, device);
}

Tensor Tensor::wrap(void* data, const Shape& shape, const Shape& strides, DType dtype, const Device& device,
                    std::shared_ptr<void> owner) {
  Tensor tensor = foreign(data, shape, strides, dtype, device, std::move(owner));
  check_reachable(tensor.storage_->range, device);
  return tensor;
}

Tensor Tensor::foreign(void* data, Axes shape, Axes strides, DType dtype, const Device& device,
                       std::shared_ptr<void> owner) {
  const runtime::AddressRange range = foreign_range(data, runtime::byte_span(shape, strides, dtype), dtype);
  return {std::make_shared<Storage>(Storage{range, std::move(owner)}), data, shape, strides, dtype, device};
}

void Tensor::fail_for_axis(int axis, const char* operation) const {
  throw ValueError(concat(operation, ": there is no axis ", axis, " in ", *this, ", of rank ", rank_));
}

int64_t Tensor::numel() const {
  int64_t count = 1;
  for (const int64_t size : sizes()) count *= size;
  return count;
}

bool Tensor::is_contiguous() const {
  int64_t expected = 1;
  for (int axis = rank_; axis-- > 0;) {
    if (sizes_[axis] != 1 && strides_[axis] != expected) return numel() == 0;
    expected *= sizes_[axis];
  }
  return true;
}

Tensor Tensor::restrided(const Shape& shape, const Shape& strides, int64_t offset) const {
  runtime::byte_span(shape, strides, dtype_);
  Tensor view(storage_, data_, shape, strides, dtype_, device_);
  if (view.numel() > 0) view.data_ = reinterpret_cast<void*>(address_of(data_) + offset * size_of(dtype_));
  return view;
}

Tensor Tensor::transpose(int a, int b) const {
  a = checked_axis(a, "transpose");
  b = checked_axis(b, "transpose");
  Tensor view = *this;
  std::swap(view.sizes_[a], view.sizes_[b]);
  std::swap(view.strides_[a], view.strides_[b]);
  return view;
}

Tensor Tensor::slice(int axis, int64_t begin, int64_t end, int64_t step) const {
  axis = checked_axis(axis, "slice");
  if (step < 1) {
    throw ValueError(concat("slice: the step is ", step, ", and must be positive; to reverse an axis, use as_strided"));
  }
  const auto clamped = [size = sizes_[axis]](int64_t bound) {
    return std::clamp<int64_t>(bound < 0 ? bound + size : bound, 0, size);
  };
  begin = clamped(begin);
  const int64_t count = cdiv(std::max<int64_t>(clamped(end) - begin, 0), step);
  Shape new_sizes = shape(), new_strides = to_shape(strides());
  new_sizes[axis] = count;
  if (count > 1) new_strides[axis] *= step;  // Otherwise the step is never taken, and may be large enough to overflow.
  return restrided(new_sizes, new_strides, count > 0 ? begin * strides_[axis] : 0);
}

Tensor Tensor::expand(const Shape& shape) const {
  const auto refusal = [&](const char* reason) {
    return ValueError(concat("expand: cannot turn ", *this, " into ", bracketed(shape), ": ", reason));
  };
  if (std::ssize(shape) < rank_) throw refusal("it can add axes, but not remove them");
  const size_t added = shape.size() - rank_;
  Shape new_strides(shape.size(), 0);
  for (int axis = 0; axis < rank_; ++axis) {
    if (shape[added + axis] == sizes_[axis]) {
      new_strides[added + axis] = strides_[axis];
    } else if (sizes_[axis] != 1) {
      throw refusal("only an axis of size 1 can change its size");
    }
  }
  return restrided(shape, new_strides, 0);
}

Tensor Tensor::as_strided(const Shape& shape, const Shape& strides, int64_t offset) const {
  const runtime::ByteSpan span = runtime::byte_span(shape, strides, dtype_);
  const auto below = static_cast<int64_t>(storage_->range.begin - address_of(data_));
  const auto above = static_cast<int64_t>(storage_->range.end - address_of(data_));
  const __int128 start = static_cast<__int128>(offset) * size_of(dtype_);
  if (span.begin != span.end && (start + span.begin < below || start + span.end > above)) {
    throw ValueError(concat("as_strided: the shape ", bracketed(shape), " with strides ", bracketed(strides),
                            " at offset ", offset, " leaves the memory of ", *this, ", whose offsets run from ",
                            below / size_of(dtype_), " up to ", above / size_of(dtype_)));
  }
  return restrided(shape, strides, offset);
}

Tensor Tensor::view(DType dtype) const {
  const int64_t from = size_of(dtype_), to = size_of(dtype);
  if (from == to) {
    runtime::byte_span(sizes(), strides(), dtype);
    return {storage_, data_, sizes(), strides(), dtype, device_};
  }

  Shape new_sizes = shape(), new_strides = to_shape(strides());
  const auto refusal = [&](const auto&... reason) {
    return ValueError(
        concat("view: cannot see ", *this, " with strides ", bracketed(strides()), " as ", dtype, ": ", reason...));
  };
  if (rank_ == 0) throw refusal("there is no last axis to resize; reshape it to [1] first");
  const bool has_elements = numel() > 0;
  if (has_elements && new_sizes.back() > 1 && new_strides.back() != 1) {
    throw refusal("the last axis is not contiguous; call contiguous() first");
  }
  int64_t row_bytes = 0;
  if (__builtin_mul_overflow(new_sizes.back(), from, &row_bytes) || row_bytes % to != 0) {
    throw refusal("the last axis is not a whole number of ", to, "-byte elements");
  }
  new_sizes.back() = row_bytes / to;
  new_strides.back() = 1;
  bool aligned = address_of(data_) % to == 0;
  for (int axis = 0; axis < rank_ - 1; ++axis) {
    aligned = aligned && (sizes_[axis] == 1 || strides_[axis] * from % to == 0);
    new_strides[axis] = strides_[axis] * from / to;
  }
  if (has_elements && !aligned) throw refusal("not every row starts at a multiple of ", to, " bytes; copy it first");
  runtime::byte_span(new_sizes, new_strides, dtype);
  return {storage_, data_, new_sizes, new_strides, dtype, device_};
}

Tensor Tensor::to(const Device& device) const {
  if (&backend_of(device) == &backend_of(device_)) {
    Tensor view = *this;
    view.device_ = device;
    return view;
  }
  if (device.is_meta()) return empty(shape(), dtype_, device);
  if (device_.is_cpu() && is_contiguous()) {
    device_.synchronize();
    return from_bytes(data_, shape(), dtype_, device);
  }
  host_count();  // A huge meta tensor is refused for what it is, before memory for it runs out.
  const Tensor on_host = empty(shape(), dtype_, Device::cpu());
  to_bytes(on_host.data_);
  return on_host.to(device);
}

void Tensor::to_bytes(void* bytes) const {
  if (host_count() > 0 && bytes == nullptr) throw ValueError(concat("to_bytes: the place for ", *this, " is null"));
  runtime::refuse_if_launches_are_held_back("read a tensor");
  runtime::read_back(*this, bytes);
}

size_t Tensor::host_count() const {
  if (device_.is_meta()) {
    throw ValueError(concat(*this, " has no values to read; create the tensor on a real device"));
  }
  return numel();
}

void Tensor::fail_for_host_memory() const {
  throw OutOfMemoryError(concat("to_vector: the host has no room for the values of ", *this, "; read it in slices"));
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  return out << tensor.dtype() << bracketed(tensor.sizes()) << " on " << tensor.device();
}

}  // namespace kiln
