#include "compiler/analysis/layout_choice.h"

#include "compiler/analysis/layout_graph.h"

namespace kiln::compiler {
namespace {

using Anchor = LayoutGraph::Anchor;
using Link = LayoutGraph::Link;

// Costs are in the units of `AccessPattern::cost`.
constexpr int64_t barriers_cost = 48;
constexpr int64_t shuffle_cost = 2;

int64_t conversion_cost(const Layout& layout) { return barriers_cost + 5 * layout.register_count(); }

int64_t combination_cost(const Combination& combination, const Layout& layout) {
  const int lanes = std::popcount(LinearMap(layout.lanes()).reach() & combination.axis_bits());
  const int64_t partials = combination.reduced(layout).register_count();
  return lanes * partials * shuffle_cost +
         (combination.bits_across_warps(layout) != 0 ? barriers_cost / 2 + 5 * partials : 0);
}

/// Whether the link's operation can join these two layouts without a conversion.
bool agrees(const Link& link, const Layout& fine, const Layout& coarse) {
  const bool is_split = !link.relation.result_is_fine && !link.one_way;
  return is_split ? link.relation.fine_layout(coarse) == fine : link.relation.coarse_layout(fine) == coarse;
}

/// Layouts for some of the groups that have none yet.
using Proposal = llvm::MapVector<int, Layout>;

class Chooser {
 public:
  explicit Chooser(tile::KernelOp kernel) : graph_(kernel), layouts_(graph_.groups.size()) {}

  void choose(LayoutChoice& choice) {
    auto order = llvm::to_vector(llvm::seq<int>(static_cast<int>(layouts_.size())));
    const auto rank = [&](int group) { return std::pair(-graph_.groups[group].index_bits, group); };
    llvm::sort(order, [&](int a, int b) { return rank(a) < rank(b); });
    for (const int group : order) {
      if (layouts_[group]) continue;
      for (auto& [chosen, layout] : cheapest_around(group)) layouts_[chosen] = layout;
    }
    for (const auto [value, group] : graph_.value_groups) choice.homes[value] = *layouts_[group];
    for (const auto [operand, group] : graph_.operand_groups) choice.needs[operand] = *layouts_[group];
    for (const auto [group, layout] : llvm::zip(graph_.groups, layouts_)) record_exceptions(group, *layout, choice);
    choice.followers = std::move(graph_.followers);
  }

 private:
  /// Accesses that are better off apart, and reductions, whose results have the layout that their sources leave.
  static void record_exceptions(const LayoutGraph::Group& group, const Layout& layout, LayoutChoice& choice) {
    const auto settle_results = [&](Operation* op, const Layout& home) {
      for (const Value result : llvm::make_filter_range(op->getResults(), is_tensor)) choice.homes[result] = home;
    };
    for (const Anchor& anchor : group.anchors) {
      if (anchor.pattern.cost(layout) <= cost_apart(anchor)) continue;
      const Layout own = anchor.pattern.coalesced_layout(thread_bits_at(anchor.op));
      settle_results(anchor.op, own);
      for (mlir::OpOperand& operand : anchor.op->getOpOperands()) {
        if (is_tensor(operand.get())) choice.needs[&operand] = own;
      }
    }
    for (const LayoutGraph::Pin& pin : group.pins) {
      for (mlir::OpOperand* operand : pin.operands) choice.needs[operand] = pin.layout;
      for (const Value result : pin.results) choice.homes[result] = pin.layout;
    }
    for (const Combination& combination : group.combinations) {
      if (!combination.is_scan) settle_results(combination.op, combination.reduced(layout));
    }
  }

  static int64_t cost_apart(const Anchor& anchor) {
    if (!anchor.can_convert && anchor.conversions > 0) return INT32_MAX;
    const Layout own = anchor.pattern.coalesced_layout(thread_bits_at(anchor.op));
    return anchor.pattern.cost(own) + anchor.conversions * conversion_cost(own);
  }

  bool allows(int group, const Layout& layout) const {
    return llvm::none_of(graph_.groups[group].pins,
                         [&](const LayoutGraph::Pin& pin) { return pin.is_binding && pin.layout != layout; });
  }

  const LayoutGraph::Pin* binding_pin(int group) const {
    const auto* pin = llvm::find_if(graph_.groups[group].pins, [](const auto& each) { return each.is_binding; });
    return pin == graph_.groups[group].pins.end() ? nullptr : pin;
  }

  /// Unless it only `explores`, it stops at a group that cannot have the layout.
  Proposal propagate(int seed, const Layout& layout, bool explores = false) const {
    Proposal proposal;
    proposal[seed] = layout;
    for (size_t next = 0; next < proposal.size(); ++next) {
      const auto [group, known] = *(proposal.begin() + static_cast<ptrdiff_t>(next));
      for (const int index : graph_.groups[group].links) {
        const Link& link = graph_.links[index];
        const bool down = link.fine == group;
        const int other = down ? link.coarse : link.fine;
        if (layouts_[other] || proposal.contains(other) || (!down && link.one_way)) continue;
        Layout reached = down ? link.relation.coarse_layout(known) : link.relation.fine_layout(known);
        if (explores || allows(other, reached)) proposal[other] = std::move(reached);
      }
    }
    return proposal;
  }

  int64_t cost(const Proposal& proposal) const {
    const auto layout_of_group = [&](int group) -> const Layout* {
      const auto* found = proposal.find(group);
      if (found != proposal.end()) return &found->second;
      if (layouts_[group]) return &*layouts_[group];
      const LayoutGraph::Pin* pin = binding_pin(group);
      return pin != nullptr ? &pin->layout : nullptr;
    };
    int64_t total = 0;
    for (const auto& [number, layout] : proposal) {
      const LayoutGraph::Group& group = graph_.groups[number];
      total += layout.register_count();  // Threads that hold copies leave more work for each.
      for (const Anchor& anchor : group.anchors) total += std::min(anchor.pattern.cost(layout), cost_apart(anchor));
      for (const LayoutGraph::Pin& pin : group.pins)
        total += pin.layout == layout ? 0 : 4 * pin.weight * conversion_cost(pin.layout);
      for (const Combination& combination : group.combinations) total += combination_cost(combination, layout);
      for (const int index : group.links) {
        const Link& link = graph_.links[index];
        if (number != link.fine && proposal.contains(link.fine)) continue;  // It is counted from there.
        const Layout *fine = layout_of_group(link.fine), *coarse = layout_of_group(link.coarse);
        if (fine == nullptr || coarse == nullptr || agrees(link, *fine, *coarse)) continue;
        // Next to a product, the conversion may run as often as that does.
        const LayoutGraph::Pin* pin = binding_pin(number == link.fine ? link.coarse : link.fine);
        total += (pin != nullptr ? 4 * pin->weight : 1) * conversion_cost(*coarse);
      }
    }
    return total;
  }

  Proposal cheapest_around(int start) const {
    // Trying a fixed number keeps the time linear in the size of the kernel.
    constexpr size_t most_proposals = 16;
    constexpr int most_run_bits = 4;
    const int bits = graph_.groups[start].index_bits, thread_bits = graph_.groups[start].thread_bits;
    const Layout row_major = Layout::deal(bits, thread_bits, llvm::to_vector(llvm::seq(bits)));
    const Proposal around = propagate(start, row_major, true);
    SmallVector<Proposal, 0> proposals;
    size_t tried = 0;
    const auto propose = [&](int group, const Layout& layout) {
      const auto has_it = [&](const Proposal& earlier) { return earlier.lookup(group) == layout; };
      if (!allows(group, layout) || llvm::any_of(proposals, has_it) || ++tried > most_proposals) return;
      if (Proposal proposal = propagate(group, layout); proposal.contains(start))
        proposals.push_back(std::move(proposal));
    };
    for (const int group : llvm::make_first_range(around)) {
      for (const LayoutGraph::Pin& pin : graph_.groups[group].pins) propose(group, pin.layout);
    }
    for (const int group : llvm::make_first_range(around)) {
      if (graph_.groups[group].index_bits + 2 < bits) continue;  // It would say too little of the largest tiles.
      for (const Anchor& anchor : graph_.groups[group].anchors) {
        for (const bool far_warps : {false, true})
          propose(group, anchor.pattern.coalesced_layout(thread_bits, far_warps));
      }
    }
    const bool is_free = proposals.empty();
    if (allows(start, row_major)) proposals.push_back(propagate(start, row_major));
    // Where one value becomes a run of several, as in decoding, a thread that holds the whole run shares it with none.
    for (int run_bits = 1; is_free && run_bits <= std::min(most_run_bits, bits - thread_bits); ++run_bits) {
      auto order = llvm::to_vector(llvm::seq(bits));
      std::ranges::rotate(order.begin(), order.begin() + run_bits, order.begin() + run_bits + thread_bits);
      propose(start, Layout::deal(bits, thread_bits, order));
    }
    const auto costs = llvm::map_to_vector(proposals, [&](const Proposal& proposal) { return cost(proposal); });
    return proposals[llvm::min_element(costs) - costs.begin()];
  }

  LayoutGraph graph_;
  SmallVector<std::optional<Layout>, 0> layouts_;
};

}  // namespace

LayoutChoice::LayoutChoice(tile::KernelOp kernel) { Chooser(kernel).choose(*this); }

}  // namespace kiln::compiler
