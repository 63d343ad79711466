// A block's mbarriers: counters in shared memory, whose phases complete once arrivals and bytes have come in.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <utility>

#include "runtime/cpu/execute/race_checker.h"

namespace kiln::runtime::cpu {

struct Mbarrier {
  uint32_t number = 0;
  uint32_t number_in_cluster = 0;
  uint32_t offset = 0;  ///< In shared memory
  uint32_t expected = 0;
  int64_t pending = 0;   ///< Arrivals that the current phase still needs
  int64_t promised = 0;  ///< Arrivals that will follow copies in flight
  int64_t bytes = 0;     ///< Expected, less those that have come
  uint64_t phase = 0;
};

class Block;

/// The counters are kept here. Shared memory holds a mark, so that a store over an mbarrier uninitialises it.
class Mbarriers {
 public:
  explicit Mbarriers(Block& block) : block_(block) {}

  void reset() { mbarriers_.clear(); }
  void initialize(const Actor& actor, uint32_t offset, uint32_t count);
  void invalidate(const Actor& actor, uint32_t offset);
  /// Faults unless it is initialised. The result lasts as long as the block.
  Mbarrier& find(const Actor& actor, uint32_t offset);

  void arrive(const Actor& actor, Mbarrier& mbarrier, uint32_t count);
  /// Bytes that come with no arrival. They must precede the phase's last one, since after it the phase may have ended.
  void announce_bytes(const Actor& actor, Mbarrier& mbarrier, uint32_t bytes);
  /// Negative for bytes that have come.
  void expect_bytes(const Actor& actor, Mbarrier& mbarrier, int64_t bytes);

  /// Says that a wait which has failed may now succeed.
  void note_change();
  bool take_wakeups() { return std::exchange(changed_, false); }
  /// For a report of deadlock: "the mbarrier at offset 8 lacks 1 arrival and 0 bytes".
  std::string describe(uint32_t number) const;

 private:
  [[noreturn]] void fault(const Actor& actor, uint32_t offset, const std::string& what) const;
  void write_mark(const Actor& actor, uint32_t offset, uint64_t mark);
  void complete_if_ready(Mbarrier& mbarrier);

  Block& block_;
  std::deque<Mbarrier> mbarriers_;
  bool changed_ = false;
};

}  // namespace kiln::runtime::cpu
