#include "runtime/cpu/execute/mbarriers.h"

#include <algorithm>

#include "runtime/cpu/execute/block.h"
#include "runtime/text.h"

namespace kiln::runtime::cpu {
namespace {

/// For arrivals and for bytes.
constexpr int64_t max_count = (1 << 20) - 1;
/// The mbarrier's number is added to it.
constexpr uint64_t live_mark = 0x7ff9'6d62'0000'0000;

}  // namespace

void Mbarriers::fault(const Actor& actor, uint32_t offset, const std::string& what) const {
  const std::string owner = &actor.warp.block() == &block_ ? "" : concat("in ", block_.name(), " ");
  actor.warp.fault(actor.operation, actor.lane,
                   concat("the mbarrier at offset ", offset, " of shared memory ", owner, what));
}

void Mbarriers::write_mark(const Actor& actor, uint32_t offset, uint64_t mark) {
  if (RaceChecker* checker = block_.checker()) {
    checker->access_shared(actor, {.element_bytes = 8, .elements = 1, .writes = true}, offset,
                           reinterpret_cast<const uint8_t*>(&mark));
  }
  std::memcpy(block_.shared() + offset, &mark, sizeof(mark));
}

void Mbarriers::initialize(const Actor& actor, uint32_t offset, uint32_t count) {
  if (count < 1 || count > max_count) fault(actor, offset, concat("can count 1 to ", max_count, ", not ", count));
  const auto number =
      static_cast<uint32_t>(std::ranges::find(mbarriers_, offset, &Mbarrier::offset) - mbarriers_.begin());
  if (number == mbarriers_.size()) mbarriers_.emplace_back();
  if (const Operation* copy = block_.copies().first_reporting_to(mbarriers_[number])) {
    fault(actor, offset,
          concat("is initialised again with the copy at ", block_.program().lines[copy->line].text(), " in flight"));
  }
  mbarriers_[number] = {.number = number,
                        .number_in_cluster = number * block_.program().cluster_blocks + block_.rank(),
                        .offset = offset,
                        .expected = count,
                        .pending = count};
  write_mark(actor, offset, live_mark + number);
  changed_ = true;
}

void Mbarriers::invalidate(const Actor& actor, uint32_t offset) {
  if (const Operation* copy = block_.copies().first_reporting_to(find(actor, offset))) {
    fault(actor, offset,
          concat("is invalidated with the copy at ", block_.program().lines[copy->line].text(), " in flight"));
  }
  write_mark(actor, offset, 0);
}

Mbarrier& Mbarriers::find(const Actor& actor, uint32_t offset) {
  uint64_t mark = 0;
  std::memcpy(&mark, block_.shared() + offset, sizeof(mark));
  const uint64_t number = mark - live_mark;
  if (number >= mbarriers_.size() || mbarriers_[number].offset != offset) {
    fault(actor, offset,
          concat("is uninitialised; run `mbarrier.init` and then a ", &actor.warp.block() == &block_ ? "" : "cluster ",
                 "barrier first, and store nothing over it"));
  }
  if (RaceChecker* checker = block_.checker()) {
    checker->access_shared(actor, {.element_bytes = 8, .elements = 1, .reads = true}, offset);
  }
  return mbarriers_[number];
}

void Mbarriers::arrive(const Actor& actor, Mbarrier& mbarrier, uint32_t count) {
  if (count < 1 || count > mbarrier.pending) {
    fault(
        actor, mbarrier.offset,
        concat("gets an arrival of ", count, ", and its phase lacks ", mbarrier.pending, " of ", mbarrier.expected,
               "; correct its count, or wait for the phase before arriving again. A Barrier's turns must not repeat"));
  }
  mbarrier.pending -= count;
  complete_if_ready(mbarrier);
}

void Mbarriers::announce_bytes(const Actor& actor, Mbarrier& mbarrier, uint32_t bytes) {
  if (mbarrier.pending <= mbarrier.promised) {
    fault(actor, mbarrier.offset,
          "expects more bytes after its phase's last arrival, when the phase may have ended. Arrive after the turn's "
          "last copy, and wait for a turn before its slot is used again. A Barrier's turns must not repeat");
  }
  expect_bytes(actor, mbarrier, bytes);
}

void Mbarriers::expect_bytes(const Actor& actor, Mbarrier& mbarrier, int64_t bytes) {
  mbarrier.bytes += bytes;
  if (std::abs(mbarrier.bytes) > max_count) {
    fault(actor, mbarrier.offset, concat("can count up to ", max_count, " bytes, not ", mbarrier.bytes));
  }
  complete_if_ready(mbarrier);
}

void Mbarriers::complete_if_ready(Mbarrier& mbarrier) {
  note_change();
  if (mbarrier.pending != 0 || mbarrier.bytes != 0) return;
  ++mbarrier.phase;
  mbarrier.pending = mbarrier.expected;
  if (block_.checker()) block_.checker()->clocks().complete_phase(mbarrier.number_in_cluster);
}

void Mbarriers::note_change() {
  changed_ = true;
  block_.note_outside_effect();
}

std::string Mbarriers::describe(uint32_t number) const {
  const Mbarrier& mbarrier = mbarriers_[number];
  return concat("the mbarrier at offset ", mbarrier.offset, ", whose phase ", mbarrier.phase, " lacks ",
                mbarrier.pending - mbarrier.promised, " of ", mbarrier.expected, " arrivals and ", mbarrier.bytes,
                " bytes");
}

}  // namespace kiln::runtime::cpu
