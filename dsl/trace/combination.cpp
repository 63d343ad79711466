// `reduce` and `scan`, with the user's combiner.
#include <kiln/reduction.h>

#include "dsl/trace/operands.h"
#include "dsl/trace/regions.h"

namespace kiln {

using namespace dsl;

namespace {

llvm::SmallVector<Value> call_combiner(Site& site, ArrayRef<Traced> sources, mlir::Block& body,
                                       const Combiners& combine) {
  std::array<std::vector<Scalar>, 2> sides;
  for (std::vector<Scalar>& side : sides) {
    for (const Traced& source : sources) {
      side.emplace_back(
          site.tile({body.addArgument(site.element_type(source.dtype), source.value.getLoc()), source.dtype}));
    }
  }
  const std::vector<Tile> results = combine(sides[0], sides[1]);
  if (results.size() != sources.size())
    site.fail<ValueError>("the combiner gives ", results.size(), " results for ", sources.size(), " tiles");
  llvm::SmallVector<Value> yielded;
  for (const auto& [tile, source] : llvm::zip(results, sources)) {
    const Traced result = site.read(tile);
    if (result.rank() != 0 || (!result.weak && result.dtype != source.dtype)) {
      site.fail<TypeError>("the combiner gives ", result, " for ", source, ", and must give a scalar of that dtype");
    }
    yielded.push_back(adapt(site, result, source.dtype).value);
  }
  return yielded;
}

mlir::Region& trace_combiner(Site& site, ArrayRef<Traced> sources, const Combiners& combine) {
  const Unwinding unwinding(site);
  site.create<tile::YieldOp>(call_combiner(site, sources, open_region(site, Region::Kind::combiner).block(), combine));
  const Region region = close_region(site);
  const auto is_plain = [](mlir::Operation& op) {
    return mlir::isMemoryEffectFree(&op) && op.getNumRegions() == 0 &&
           llvm::none_of(op.getResults(), compiler::is_tensor) && llvm::none_of(op.getOperands(), compiler::is_tensor);
  };
  if (undo_assignments(site, region) || !llvm::all_of(region.block(), is_plain)) {
    site.fail<ValueError>(
        "a combiner can only compute with scalars: no tiles, memory, control flow, or assignment to outer tiles");
  }
  return *region.body;
}

template <class Op, class... Flags>
std::vector<Tile> combined(std::string_view name, const std::vector<Tile>& tiles, int axis, const Combiners& combine,
                           const Location& where, Flags... flags) {
  Site site(name, where);
  if (tiles.empty()) site.fail<ValueError>("there are no tiles");
  if (!combine) site.fail<ValueError>("the combiner is an empty function");
  Operands sources;
  for (const Tile& tile : tiles) sources.push_back(settle(site, site.read(tile)));
  Shape shape = common_shape(site, sources);
  axis = site.axis(axis, static_cast<int>(shape.size()));
  llvm::SmallVector<Value> values;
  for (const Traced& source : sources) values.push_back(broadcast(site, source, shape).value);
  if (std::is_same_v<Op, tile::ReduceOp>) shape.erase(shape.begin() + axis);
  const auto types =
      llvm::map_to_vector(sources, [&](const Traced& source) { return site.tile_type(shape, source.dtype); });

  mlir::Region& body = trace_combiner(site, sources, combine);
  auto op = site.create<Op>(types, values, axis, Value(), flags...);
  op.getCombiner().takeBody(body);
  std::vector<Tile> results;
  for (const auto& [result, source] : llvm::zip(op.getResults(), sources))
    results.push_back(site.tile({result, source.dtype}));
  return results;
}

Combiners for_one(const Combiner& combine) {
  if (!combine) return nullptr;
  return [&](const std::vector<Scalar>& a, const std::vector<Scalar>& b) { return std::vector{combine(a[0], b[0])}; };
}

}  // namespace

std::vector<Tile> reduce(const std::vector<Tile>& tiles, int axis, const Combiners& combine, Location where) {
  return combined<tile::ReduceOp>("reduce", tiles, axis, combine, where);
}

std::vector<Tile> scan(const std::vector<Tile>& tiles, int axis, const Combiners& combine, Direction direction,
                       Location where) {
  return combined<tile::ScanOp>("scan", tiles, axis, combine, where, direction == Direction::reverse);
}

Tile reduce(const Tile& tile, int axis, const Combiner& combine, Location where) {
  return reduce(std::vector{tile}, axis, for_one(combine), where)[0];
}

Tile scan(const Tile& tile, int axis, const Combiner& combine, Direction direction, Location where) {
  return scan(std::vector{tile}, axis, for_one(combine), direction, where)[0];
}

}  // namespace kiln
