// Matrix products.
#include <kiln/elementwise.h>

#include "compiler/limits.h"
#include "dsl/trace/operands.h"
#include "dsl/trace/stages.h"

namespace kiln {

using namespace dsl;

namespace {

bool is_fp8(DType dtype) { return dtype == e4m3 || dtype == e5m2; }

Shape result_shape(const Site& site, const Traced& a, const Traced& b) {
  if (a.rank() != b.rank() || a.rank() < 2 || a.rank() > 3)
    site.fail<ValueError>("the factors both have 2 axes, or both 3, and these are ", a, " and ", b);
  if (a.shape().back() != b.shape()[b.rank() - 2])
    site.fail<ValueError>("the inner sizes differ: ", a, " and ", b, "; transpose one, or check the order");
  if (a.shape().drop_back(2) != b.shape().drop_back(2))
    site.fail<ValueError>("the batch sizes differ: ", a, " and ", b, "; use broadcast_to on one");
  Shape shape = a.shape();
  shape.back() = b.shape().back();
  return shape;
}

/// Gives the factors a dtype that holds both exactly. Any two fp8 types go together as they are.
void match_dtypes(Site& site, Traced& a, Traced& b) {
  for (const Traced& factor : {a, b}) {
    if (factor.dtype == e2m1x2)
      site.fail<TypeError>(factor, " is packed; use dot_scaled, or convert it with .to(bf16)");
    if (factor.dtype != i8 && !is_fp8(factor.dtype) && (!is_float(factor.dtype) || is_storage(factor.dtype)))
      site.fail<TypeError>("a factor is a float or i8, and this is ", factor, "; convert it with .to()");
  }
  if ((a.dtype == i8) != (b.dtype == i8))
    site.fail<TypeError>("i8 only goes with i8, and these are ", a, " and ", b, "; convert one with .to()");
  if (is_fp8(a.dtype) && is_fp8(b.dtype)) return;
  const DType dtype = is_fp8(a.dtype) ? b.dtype : is_fp8(b.dtype) ? a.dtype : promote(a.type(), b.type())->dtype;
  for (Traced* factor : {&a, &b}) {
    if (factor->dtype == dtype) continue;
    if (compiler::is_stage(factor->value))
      factor->value =
          site.create<compiler::block::ReadOp>(site.tile_type(factor->shape(), factor->dtype), factor->value);
    *factor = convert(site, *factor, dtype);
  }
}

Tile product(bool is_async, const Factor& first, const Factor& second, const Tile* accumulator, DotOptions options) {
  Site site(is_async ? "dot_async" : "dot", Stages::where(first));
  Traced a = Stages::read(site, first), b = Stages::read(site, second);
  const Shape shape = result_shape(site, a, b);
  match_dtypes(site, a, b);
  const DType dtype = a.dtype == i8 ? i32 : a.dtype == f64 ? f64 : f32;
  Traced addend;
  if (accumulator != nullptr) {
    addend = site.read(*accumulator);
    if (addend.dtype != dtype && !addend.weak)
      site.fail<TypeError>("the accumulator of ", a, " and ", b, " is ", dtype, ", and this one is ", addend);
    addend = broadcast(site, adapt(site, addend, dtype), shape);
  }
  return site.tile({site.create<tile::DotOp>(site.tile_type(shape, dtype), a.value, b.value, addend.value, options.tf32,
                                             options.fast_accumulate, is_async, tile::DotMethod::unplanned,
                                             tile::DotSplit::evenly, 0, mlir::IntegerAttr()),
                    dtype});
}

/// Every product of a value and its scale is exact in `dtype`, unless it is beyond that type's range.
Tile decoded(const Scaled& factor, DType dtype, const Location& where) {
  const Site site("dot_scaled", where);
  const Traced values = site.read(factor.values);
  const bool is_packed = values.dtype == e2m1x2 || is_fp8(values.dtype);
  if (!is_packed && (factor.scales || (values.dtype != f16 && values.dtype != bf16)))
    site.fail<TypeError>("the values are e2m1x2, e4m3 or e5m2, or without scales bf16 or f16, and these are ", values);
  if (values.rank() < 2) site.fail<ValueError>("the values need 2 axes or 3, and are ", values);
  if (!factor.scales) return factor.values.to(dtype);

  const Traced scales = site.read(*factor.scales);
  if (scales.dtype != e8m0 && (scales.dtype != e4m3 || values.dtype != e2m1x2))
    site.fail<TypeError>("the scales of ", values, " are e8m0", values.dtype == e2m1x2 ? " or e4m3" : "",
                         ", and these are ", scales);
  const Tile exact = factor.values.to(f32);
  const int64_t group = scales.dtype == e4m3 ? 16 : 32, length = exact.size(-1);
  Shape groups = exact.shape();
  groups.back() = cdiv(length, group);
  if (length % group != 0 || scales.shape() != ArrayRef(groups)) {
    site.fail<ValueError>(values, " has rows of ", length, " values, which need a scale for each whole run of ", group,
                          ", so ", bracketed(groups), "; the scales are ", scales,
                          ". Load whole runs, and the scales with that shape");
  }
  groups.push_back(group);
  return (exact.reshape(groups) * factor.scales->to(f32).unsqueeze(-1)).reshape(exact.shape()).to(dtype);
}

Tile scaled_product(const Scaled& a, const Scaled& b, const Tile* accumulator, const Location& where) {
  const OnBehalf caller("dot_scaled", where);
  const auto fits_f16 = [](const Scaled& factor) {
    return factor.values.dtype() != bf16 && (!factor.scales || factor.scales->dtype() == e4m3);
  };
  // Every target has tensor cores for f16. Only bf16 has the range of an e8m0, and only f32 holds both types.
  const bool has_f16 = a.values.dtype() == f16 || b.values.dtype() == f16;
  const DType dtype = fits_f16(a) && fits_f16(b) ? f16 : has_f16 ? f32 : bf16;
  const Tile first = decoded(a, dtype, where), second = decoded(b, dtype, where).transpose();
  // What f16 and bf16 hold, tf32 does too.
  return product(false, first, second, accumulator, {.tf32 = true});
}

}  // namespace

Tile dot(Factor a, Factor b, const Tile& accumulator, DotOptions options) {
  return product(false, a, b, &accumulator, options);
}
Tile dot(Factor a, Factor b, DotOptions options) { return product(false, a, b, nullptr, options); }
Tile dot_async(Factor a, Factor b, const Tile& accumulator, DotOptions options) {
  return product(true, a, b, &accumulator, options);
}

Tile wait_for_dots(const Tile& result, int pending, Location where) {
  Site site("wait_for_dots", where);
  const Traced value = site.read(result);
  if (value.rank() < 2) site.fail<ValueError>("this takes the result of dot_async, and was given ", value);
  if (pending < 0 || pending > compiler::max_pending_products)
    site.fail<ValueError>("from 0 to ", compiler::max_pending_products, " can be left pending, not ", pending);
  auto wait = site.create<compiler::block::DotWaitOp>(value.value.getType(), value.value, mlir::ValueRange(), pending);
  return site.tile({wait.getResult(0), value.dtype});
}

Tile dot_scaled(const Scaled& a, const Scaled& b, const Tile& accumulator, Location where) {
  return scaled_product(a, b, &accumulator, where);
}
Tile dot_scaled(const Scaled& a, const Scaled& b, Location where) { return scaled_product(a, b, nullptr, where); }

}  // namespace kiln
