// The instructions on an mbarrier. The last operand of each is its address.
#include "runtime/cpu/instructions/mbarrier.h"

#include "runtime/cpu/execute/addressing.h"
#include "runtime/cpu/execute/cluster.h"
#include "runtime/cpu/instructions/instruction_set.h"
#include "runtime/cpu/instructions/memory.h"

namespace kiln::runtime::cpu {
namespace {

/// Calls `act(actor, offset)` for each active lane.
template <class Act>
void for_each_address(Warp& warp, const Operation& operation, Act act) {
  const Locations locations = locate_shared(warp, operation, warp.active());
  for_each_lane(warp.active(), [&](int lane) {
    act(Actor{warp, operation, lane}, warp.block().shared_offset(locations.pointers[lane]));
  });
}

/// Calls `act(mbarrier, lanes)` once for each mbarrier that the active lanes name.
template <class Act>
void for_each_mbarrier(Warp& warp, const Operation& operation, Act act) {
  const Locations locations = locate_shared(warp, operation, warp.active());
  for (LaneMask left = warp.active(); left != 0;) {
    const std::byte* place = locations.pointers[first_lane(left)];
    LaneMask lanes = 0;
    for_each_lane(left, [&](int lane) { lanes |= locations.pointers[lane] == place ? lane_bit(lane) : 0; });
    act(warp.block().mbarriers().find({warp, operation, first_lane(left)}, warp.block().shared_offset(place)), lanes);
    left &= ~lanes;
  }
}

void initialize(Warp& warp, const Operation& operation) {
  for_each_address(warp, operation, [&](const Actor& actor, uint32_t offset) {
    warp.block().mbarriers().initialize(actor, offset, warp.row(operation.operands[0])[actor.lane]);
  });
}

void invalidate(Warp& warp, const Operation& operation) {
  for_each_address(warp, operation,
                   [&](const Actor& actor, uint32_t offset) { warp.block().mbarriers().invalidate(actor, offset); });
}

void expect_bytes(Warp& warp, const Operation& operation) {
  for_each_mbarrier(warp, operation, [&](Mbarrier& mbarrier, LaneMask lanes) {
    for_each_lane(lanes, [&](int lane) {
      warp.block().mbarriers().announce_bytes({warp, operation, lane}, mbarrier, warp.row(operation.operands[0])[lane]);
    });
  });
}

/// The output is the state, which is the phase. The inputs are the bytes to expect, and the count.
void arrive(Warp& warp, const Operation& operation) {
  Mbarriers& mbarriers = warp.block().mbarriers();
  for_each_mbarrier(warp, operation, [&](Mbarrier& mbarrier, LaneMask lanes) {
    if (warp.block().checker()) warp.block().checker()->clocks().arrive_at_mbarrier(warp, mbarrier.number_in_cluster);
    for_each_lane(lanes, [&](int lane) {
      const Actor actor{warp, operation, lane};
      if (const uint32_t bytes = warp.row(operation.operands[1])[lane]) mbarriers.expect_bytes(actor, mbarrier, bytes);
      warp.row<uint64_t>(operation.operands[0])[lane] = mbarrier.phase;
      mbarriers.arrive(actor, mbarrier, warp.row(operation.operands[2])[lane]);
    });
  });
}

/// The same inputs, for an mbarrier of any block. There is no output.
void arrive_in_cluster(Warp& warp, const Operation& operation) {
  Block& own = warp.block();
  for_each_lane(warp.active(), [&](int lane) {
    const Actor actor{warp, operation, lane};
    uint64_t address = warp.row<uint64_t>(operation.operands[2])[lane] + operation.offset;
    const bool is_mapped = MappedAddress::is_one(address);
    Block& block = is_mapped ? own.cluster().reach(actor, MappedAddress::rank(address), "arrival") : own;
    if (is_mapped) address = MappedAddress::within_block(address);
    // Every block has the same bounds.
    const uint32_t offset = own.shared_offset(locate_one(warp, operation, lane, operation.access, address));
    Mbarriers& mbarriers = block.mbarriers();
    Mbarrier& mbarrier = mbarriers.find(actor, offset);
    if (RaceChecker* checker = block.checker()) {
      if (&block != &own) checker->note_remote_arrival(actor);
      checker->clocks().arrive_at_mbarrier(warp, mbarrier.number_in_cluster);
    }
    if (const uint32_t bytes = warp.row(operation.operands[0])[lane]) mbarriers.expect_bytes(actor, mbarrier, bytes);
    mbarriers.arrive(actor, mbarrier, warp.row(operation.operands[1])[lane]);
  });
}

/// The option says whether the phase is to need this arrival on top of its count.
void arrive_after_copies(Warp& warp, const Operation& operation) {
  for_each_mbarrier(warp, operation, [&](Mbarrier& mbarrier, LaneMask lanes) {
    if (operation.option != 0) mbarrier.pending += std::popcount(lanes);
    warp.block().copies().promise_arrivals(warp, operation, lanes, mbarrier);
  });
}

/// The input is the parity of the phase to wait for.
void test_phase(Warp& warp, const Operation& operation) {
  const LaneMask odd = warp.lanes_where(operation.operands[1]);
  LaneMask passed = 0;
  for_each_mbarrier(warp, operation, [&](Mbarrier& mbarrier, LaneMask lanes) {
    const auto held_up = [&] { return lanes & (mbarrier.phase % 2 != 0 ? odd : ~odd); };
    if (held_up() != 0) warp.block().copies().complete_phase(mbarrier);
    if (held_up() != 0) warp.note_failed_wait(mbarrier.number);
    const LaneMask through = lanes & ~held_up();
    if (through != 0 && warp.block().checker()) {
      warp.block().checker()->clocks().await_phase(warp, through, mbarrier.number_in_cluster);
    }
    passed |= through;
  });
  Lanes<uint32_t> results;
  for (int lane = 0; lane < warp_size; ++lane) results[lane] = passed >> lane & 1;
  warp.write(operation.operands[0], results);
}

Operation& emit_on_mbarrier(Decoder& d, Handler handler, size_t index, const std::vector<Value>& outputs,
                            const std::vector<Value>& inputs) {
  d.type("b64");
  const Address address = d.address(index, take_shared_space(d));
  return emit_access(d, handler, {.element_bytes = 8, .elements = 1, .reads = true, .writes = true}, address, {},
                     outputs, inputs);
}

void decode_arrive(Decoder& d) {
  d.flag("release");
  d.take("cta cluster");
  const bool expects = d.flag("expect_tx");
  const bool has_number = expects || d.operand_count() > 2;
  if (has_number) d.require_target(&Architecture::bulk_copy);
  const Value number = has_number ? d.read(2, u32_type) : d.constant(1);
  const std::vector<Value> inputs{expects ? number : d.constant(0), expects ? d.constant(1) : number};
  if (d.has("shared::cluster")) {
    d.require_target(&Architecture::bulk_copy);
    if (!d.operand(0).is_sink()) d.reject("an arrival in `.shared::cluster` gives no state; write `_` for it");
    emit_on_mbarrier(d, arrive_in_cluster, 1, {}, inputs);
    return;
  }
  const Value state = d.builder().temporary(true);
  emit_on_mbarrier(d, arrive, 1, {state}, inputs);
  d.write(0, untyped(64), state);
}

void decode_wait(Decoder& d, bool may_suspend) {
  if (may_suspend) d.require_target(&Architecture::bulk_copy);
  d.flag("acquire");
  d.take("cta cluster");
  const Value parity = d.flag("parity")
                           ? d.read(2, u32_type)
                           : d.apply([](uint64_t phase) { return phase % 2 != 0; }, d.read(2, untyped(64)));
  if (may_suspend && d.operand_count() > 3) d.read(3, u32_type);  // A time limit, and zero is always allowed
  const Value passed = d.builder().temporary(false);
  emit_on_mbarrier(d, test_phase, 1, {passed}, {parity});
  d.write(0, pred_type, passed);
}

void decode_mbarrier(Decoder& d) {
  d.require_target(&Architecture::async_copy);
  const std::string_view action = d.require("init inval arrive expect_tx test_wait try_wait");
  if (action == "arrive") return decode_arrive(d);
  if (action.ends_with("wait")) return decode_wait(d, action == "try_wait");
  if (action == "expect_tx") {
    d.require_target(&Architecture::bulk_copy);
    d.flag("relaxed");
    d.take("cta cluster");
    emit_on_mbarrier(d, expect_bytes, 0, {}, {d.read(1, u32_type)});
  } else if (action == "init") {
    emit_on_mbarrier(d, initialize, 0, {}, {d.read(1, u32_type)});
  } else {
    emit_on_mbarrier(d, invalidate, 0, {}, {});
  }
}

}  // namespace

void decode_arrival_after_copies(Decoder& d) {
  d.require("arrive");
  emit_on_mbarrier(d, arrive_after_copies, 0, {}, {}).option = !d.flag("noinc");
}

std::vector<Opcode> mbarrier_opcodes() { return {{"mbarrier", decode_mbarrier}}; }

}  // namespace kiln::runtime::cpu
