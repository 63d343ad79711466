#include "kernels/add_rows.h"

#include "kernels/index_checks.h"
#include "kernels/index_sort.h"

namespace kiln::ops {
namespace {

constexpr int64_t least_group = 32;
constexpr int64_t tile_elements = 1024;
constexpr int64_t per_thread = 16;
/// The search takes registers, and with more elements too few programs would fit beside each other.
constexpr int64_t per_searching_thread = 8;
/// How many terms are loaded before the first of them is added.
constexpr int64_t in_flight = 4;
constexpr int64_t short_flight = 2;
constexpr int64_t most_along_y = 65535;

/// Adding it changes nothing, not even a zero's sign.
constexpr float nothing = -0.0F;

/// `sum + term(begin) + ... + term(end - 1)`, from left to right. A term that is not wanted must be `nothing`.
Tile added_in_order(Tile sum, const Scalar& begin, const Scalar& end, int64_t in_flight,
                    const std::function<Tile(const Scalar& number, const Scalar& is_wanted)>& term) {
  for (const Scalar first : range(begin, end, in_flight)) {
    std::vector<Tile> terms;
    terms.reserve(in_flight);
    for (int64_t next = 0; next < in_flight; ++next) terms.push_back(term(first + next, first + next < end));
    for (const Tile& value : terms) sum += value;
  }
  return sum;
}

/// A grid has the tiles of a row along x, and the positions or slots along y and z.
Grid grid_of(int64_t tiles, int64_t count) {
  const int64_t layers = cdiv(count, most_along_y);
  return {tiles, cdiv(count, layers), layers};
}
Scalar place_in_grid() { return program_id(2) * num_programs(1) + program_id(1); }

/// This program's tile of any row.
class Update {
 public:
  Update(const View& target, const View& source, const std::vector<View>& scaling, const Scalar& alpha,
         const LineTile& tile)
      : target_(target),
        source_(source),
        scaling_(scaling),
        alpha_(alpha),
        piece_(tile, target.size(-1), program_id(0)),
        within_(piece_.in(target, 1)) {}

  Indices at(const Scalar& row) const { return joined({row}, within_); }
  Tile term(const Scalar& position) const {
    return source_.load(joined(unravel(position, source_, 0, source_.rank() - target_.rank() + 1), within_), nothing);
  }
  /// The new value of a row that held `old`.
  Tile result(const Tile& old, const Tile& sum) const {
    const Tile gain = scaling_.empty() ? Tile(alpha_) : alpha_ * scaling_[0].load({piece_.columns}).to(f32);
    return fma(gain, sum.to(f32), old.to(f32));
  }

 private:
  View target_, source_;
  std::vector<View> scaling_;
  Scalar alpha_;
  LinePiece piece_;
  Indices within_;
};

Tile load_flat(const View& index, const Tile& positions, int fill = 0) {
  return index.load(unravel(positions, index, 0, index.rank()), fill).to(i64);
}

/// The program of a row's first position does the work of all its positions.
Kernel by_search(const std::string& name, bool checks) {
  return {name, [checks](View target, View index, View source, const std::vector<View>& scaling, Scalar alpha,
                         int64_t height, int64_t width) {
            const Update update(target, source.with(Cache::streaming), scaling, alpha, {height, width});
            const Scalar position = program_id(1), row = load_flat(index, position);
            // The search hides behind the loads of a row without repeats, whose work no branch interrupts.
            const ShortIndex all(index);
            const Tile term = update.term(position), alone = update.result(target.load(update.at(row)), term);
            const Scalar count = all.find(row).count;
            target.store(update.at(row), alone, count == 1);
            if (checks) check_in_range(index, position, row, target.size(0));
            return_if(count == 1);
            return_if(all.first(row) != position);
            const Tile sum = all.sum(row, count, term.shape(), [&](const Scalar& at) { return update.term(at); });
            target.store(update.at(row), update.result(target.load(update.at(row)), sum));
          }};
}

/// The program of a group's first slot sums the group. Where a row has several, each leaves its sum in `partials`, and
/// whichever arrives last adds them up.
Kernel by_table(const std::string& name, bool checks) {
  return {
      name, [checks](View target, View index, View source, const std::vector<View>& scaling, Scalar alpha,
                     int64_t height, int64_t width, View table, View partials, View arrivals) {
        const Scalar slot = place_in_grid();
        const Entry entry = Entry::load(table, slot);
        const Scalar row = entry.row.to(i64), rank = entry.rank.to(i32), count = entry.count.to(i32);
        if (checks) {
          if_(count > 0 && row == target.size(0),
              [&] { check_in_range(index, entry.position, load_flat(index, entry.position.to(i64)), target.size(0)); });
        }
        const Scalar group_bits = maximum((33 - countl_zero(count - 1)) >> 1, std::countr_zero(uint64_t{least_group}));
        const Scalar group = 1 << group_bits;
        return_if(count == 0 || row == target.size(0) || (rank & (group - 1)) != 0);

        const Update update(target, source, scaling, alpha, {height, width});
        const Tile first = update.term(entry.position.to(i64)), old = target.load(update.at(row));
        Tile sum = added_in_order(
            first.to(f32), slot + 1, slot + minimum(group, count - rank), in_flight,
            [&](const Scalar& next, const Scalar& is_wanted) {
              return update.term(where(is_wanted, Entry::load(table, next).position.to(i64), table.size(0)));
            });
        if_(count > group, [&] {
          // Among `least_group` slots, at most one row of several groups starts, and at most one later group.
          const Scalar start = slot - rank, groups = ((count - 1) >> group_bits) + 1;
          const auto partial = [&](const Scalar& head) { return head / least_group * 2 + (head == start).to(i64); };
          partials.store(update.at(partial(slot)), sum);
          const Scalar counter = start / least_group * num_programs(0) + program_id(0);
          return_if(atomic_add({arrivals, {counter}}, 1) != groups - 1);
          sum = added_in_order(full(sum.shape(), nothing, f32), 0, groups, in_flight / 2,
                               [&](const Scalar& number, const Scalar& is_wanted) {
                                 return partials.load(update.at(partial(start + number * group)), nothing, is_wanted);
                               });
        });
        target.store(update.at(row), update.result(old, sum));
      }};
}

/// The temporaries of `by_table`, besides the table.
struct Workspace {
  Tensor partials, arrivals;
};

Workspace workspace_for(const RowUpdate& update, int64_t tiles, const Stream& stream) {
  const int64_t windows = cdiv(update.index.numel(), least_group);
  Shape shape = update.target.shape();
  shape[0] = 2 * windows;
  const Device& device = update.target.device();
  // A multiple of four keeps the kernels to one variant.
  return {Tensor::scratch(shape, f32, device, stream),
          Tensor::scratch({cdiv(windows * tiles, 4) * 4}, i32, device, stream)};
}

int warps_for(const LineTile& tile, int64_t count) {
  return tile.warps(count <= ShortIndex::longest ? per_searching_thread : per_thread);
}

}  // namespace

ShortIndex::ShortIndex(const View& index)
    : positions_(arange(longest).to(i32)), rows_(load_flat(index, arange(longest), -1)) {}

ShortIndex::Found ShortIndex::find(const Scalar& row) const {
  const Tile both = where(rows_ == row, positions_ << 16 | 1, 0).sum();
  return {both & 0xFFFF, (both >> 16).to(i64)};
}

Scalar ShortIndex::first(const Scalar& row) const { return where(rows_ == row, positions_, longest).min(); }

Tile ShortIndex::sum(const Scalar& row, const Scalar& count, const Shape& shape,
                     const std::function<Tile(const Scalar&)>& term) const {
  static_assert(longest <= least_group * least_group);
  const Tile seen = (rows_ == row).cumsum(0);
  Tile total = full(shape, nothing, f32);
  for (const Scalar begin : range(0, count, least_group)) {
    // Term k is at the first position that has seen more than k. For a term that does not exist, that is past them all.
    total += added_in_order(
        full(shape, nothing, f32), begin, minimum(begin + least_group, count), short_flight,
        [&](const Scalar& k, const Scalar& /*is_wanted*/) { return term((seen <= k.to(i32)).sum().to(i64)); });
  }
  return total;
}

LineTile row_tile(const Tensor& target) {
  const int64_t columns = target.size(-1);
  if (count_along(target, 1, target.rank() - 1) > 1) return LineTile::of(tile_elements, columns);
  return {1, columns <= 512 ? 256 : tile_elements};
}

int64_t tiles_in_row(const LineTile& tile, const Tensor& target) {
  return tile.count(std::max<int64_t>(1, count_along(target, 1, target.rank() - 1)), target.size(-1));
}

int row_warps(const LineTile& tile) { return tile.warps(per_thread); }

RowAdder::RowAdder(const std::string& name, Indices indices)
    : by_search_(by_search(name, indices == Indices::checked)),
      by_table_(by_table(name + "_sorted", indices == Indices::checked)) {}

void RowAdder::launch(const RowUpdate& update, const Stream& stream) const {
  const auto& [target, index, source, scaling, alpha] = update;
  const int64_t count = index.numel();
  if (count == 0 || target.device().is_meta()) return;
  const LineTile tile = row_tile(target);
  const int64_t tiles = tiles_in_row(tile, target);
  const LaunchOptions options = {.grid = grid_of(tiles, count), .warps = warps_for(tile, count), .stream = stream};
  if (count <= ShortIndex::longest)
    return by_search_.launch(options, target, index, source, scaling, alpha, tile.height, tile.width);
  const auto [partials, arrivals] = workspace_for(update, tiles, stream);
  const Tensor table = sorted_table(index, target.size(0), arrivals, stream);
  by_table_.launch(options, target, index, source, scaling, alpha, tile.height, tile.width, table, partials, arrivals);
}

CompiledKernel RowAdder::compile(const RowUpdate& update, Target architecture) const {
  const auto& [target, index, source, scaling, alpha] = update;
  const LineTile tile = row_tile(target);
  const CompileOptions options = {.target = architecture, .warps = warps_for(tile, index.numel())};
  if (index.numel() <= ShortIndex::longest)
    return by_search_.compile(options, target, index, source, scaling, alpha, tile.height, tile.width);
  const auto [partials, arrivals] = workspace_for(update, tiles_in_row(tile, target), {});
  const Tensor table = scratch_table(index.numel(), target.size(0), target.device(), {});
  return by_table_.compile(options, target, index, source, scaling, alpha, tile.height, tile.width, table, partials,
                           arrivals);
}

}  // namespace kiln::ops
