// The memory cache: a kernel's loaded variants, found without a lock.
#pragma once

#include <algorithm>
#include <atomic>
#include <mutex>

#include "dsl/jit.h"
#include "runtime/housekeeping.h"
#include "runtime/nvtx.h"

namespace kiln::dsl {

/// A hash table that only grows, so readers need nothing but acquiring loads.
class Variants {
 public:
  Variants() = default;
  Variants(const Variants&) = delete;
  Variants& operator=(const Variants&) = delete;
  ~Variants() {
    for (const std::atomic<Entry*>& bucket : buckets_) {
      for (const Entry* entry = bucket; entry != nullptr;) delete std::exchange(entry, entry->next);
    }
  }

  /// Loads the variant if it is new. Threads that want the same one wait for each other, and no others do.
  const Variant& get(const Specialization& call, const Device& device, CUstream_st* stream) {
    const Entry* entry = find(buckets_[bucket_of(call.key())].load(std::memory_order_acquire), call.key(), device);
    if (entry != nullptr && entry->is_ready.load(std::memory_order_acquire)) [[likely]] {
      return entry->variant;
    }
    return load(call, device, stream);
  }

  /// Does the part of `get` that runs the user's code, so that the rest can be done later, and on another thread.
  Writes trace(const Specialization& call, const Device& device) {
    Entry& entry = find_or_add(call, device);
    const std::scoped_lock loading(entry.loading);
    if (entry.is_ready) return entry.variant.writes;
    if (!entry.traced) entry.traced = run_body(call);
    return entry.traced->writes();
  }

 private:
  struct Entry {
    Entry(std::span<const uint64_t> words, const Device& on, Entry* before)
        : key(words.begin(), words.end()), device(on), next(before) {}

    const std::vector<uint64_t> key;
    const Device device;
    Entry* const next;
    std::atomic<bool> is_ready = false;
    std::mutex loading;
    std::unique_ptr<TracedKernel> traced;
    Variant variant;
  };

  static constexpr int bucket_bits = 7;

  static size_t bucket_of(std::span<const uint64_t> key) {
    uint64_t hash = 0;
    for (const uint64_t word : key) hash = (std::rotl(hash, 23) ^ word) * 0x9E37'79B9'7F4A'7C15;
    return hash >> (64 - bucket_bits);
  }

  static Entry* find(Entry* entry, std::span<const uint64_t> key, const Device& device) {
    while (entry != nullptr && !(entry->device == device && std::ranges::equal(entry->key, key))) entry = entry->next;
    return entry;
  }

  static std::unique_ptr<TracedKernel> run_body(const Specialization& call) {
    const runtime::NvtxRange range("trace ", call.definition().name);
    return std::make_unique<TracedKernel>(call);
  }

  Entry& find_or_add(const Specialization& call, const Device& device) {
    std::atomic<Entry*>& bucket = buckets_[bucket_of(call.key())];
    const std::scoped_lock growing(growing_);
    Entry* entry = find(bucket, call.key(), device);
    if (entry == nullptr) bucket = entry = new Entry(call.key(), device, bucket);
    return *entry;
  }

  [[gnu::noinline]] const Variant& load(const Specialization& call, const Device& device, CUstream_st* stream) {
    Entry& entry = find_or_add(call, device);
    const std::scoped_lock loading(entry.loading);
    if (!entry.is_ready) {
      const auto traced = entry.traced ? std::move(entry.traced) : run_body(call);
      const runtime::ThreadHousekeepingPause pause(backend_of(device).is_capturing(stream));
      entry.variant = load_variant(call, *traced, device);
      entry.is_ready = true;
    }
    return entry.variant;
  }

  std::array<std::atomic<Entry*>, size_t{1} << bucket_bits> buckets_{};
  std::mutex growing_;
};

}  // namespace kiln::dsl
