#include "kernels/nvfp4_linear.h"

#include "kernels/aligned.h"
#include "kernels/elementwise.h"
#include "kernels/gemm.h"
#include "kernels/lines.h"
#include "kernels/nvfp4_decoder.h"
#include "kernels/nvfp4_dequantize.h"
#include "kernels/nvfp4_tiling.h"
#include "kernels/nvfp4_weight.h"
#include "runtime/architecture.h"
#include "runtime/strides.h"

namespace kiln::ops {
namespace {

/// With more rows, decoding the weight once, into memory, costs less than the products.
constexpr int64_t most_fused_rows = 64;

/// A program takes `bn` rows of the weight. They are the tall side of its product, since x may have a single row.
void fused_body(View x, View packed, View scale, View global_scale, const std::vector<View>& bias, View y,
                bool global_multiplies, bool transposed, int64_t bm, int64_t bn, int64_t bk) {
  const Slice m = slice(0, bm), n = slice(program_id(0) * bn, bn);
  const Nvfp4Decoder decoder(global_scale.load({}), global_multiplies, x.dtype());
  const auto decoded = [&](const Slice& rows, const Scalar& number, int64_t columns) {
    const auto part = [&](int64_t length) { return slice(number * length, length); };
    const Tile codes = packed.load({rows, part(columns / 2)}), scales = scale.load({rows, part(columns / group_size)});
    return decoder.decode(codes, scales);
  };
  Tile sum = zeros({bn, bm}, f32);
  for (const Scalar turn : range(cdiv(x.size(1), bk))) {
    const Slice k = slice(turn * bk, bk);
    if (transposed) {
      // In a factor in registers, a group would lie across threads, and each would decode all of it.
      const Shared weight({bk, bn}, x.dtype());
      weight.store(decoded(k, program_id(0), bn));
      sum = dot(weight.transpose(), x.load({m, k}).transpose(), sum);
    } else {
      const Tile weight = decoded(n, turn, bk);
      sum = dot(weight, x.load({m, k}).transpose(), sum);
    }
  }
  const Tile product = sum.transpose().to(y.dtype());
  y.store({m, n}, bias.empty() ? product : product + bias[0].load({n}));
}
const Kernel fused("nvfp4_linear", fused_body);

struct FusedTiles {
  int64_t n, k;
  int warps, stages;
  bool roles = false;
};

/// The first fits every GPU.
const Tuner<FusedTiles> tuner("nvfp4_linear",
                              {{64, 256, 4, 0},
                               {32, 32, 4, 0},
                               {64, 512, 4, 3, true},
                               {128, 512, 4, 2, true},
                               {256, 256, 8, 3, true},
                               {64, 512, 4, 2},
                               {128, 256, 4, 3},
                               {32, 256, 4, 0}},
                              {.on_request = true});

/// A warp with more rows of the weight reads x less often, but there must be enough warps to fill the GPU.
size_t default_tiles(const Tensor& x, const CheckedWeight& weight, Target target) {
  const runtime::Architecture& architecture = runtime::architecture_of(target);
  if (x.dtype() == f32 || (x.dtype() == bf16 && !architecture.wide_mma)) return 1;
  // Each element that is loaded by itself takes registers for its address.
  if (!has_aligned_lines(x, 1) || !has_aligned_lines(weight.packed, 1)) return 1;
  if (weight.transposed) return 7;
  if (!architecture.bulk_copy || architecture.shared_bytes < 200 << 10 || !has_aligned_lines(weight.scale, 1)) return 0;
  if (weight.packed.size(0) > 20'000) return 4;
  return x.size(0) > 16 ? 3 : 2;
}

int64_t tile_rows(const Tensor& x) {
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(8, x.size(0))));
}

/// [rows, last axis], as a view if the strides allow.
std::optional<Tensor> as_matrix(const Tensor& tensor) {
  if (tensor.rank() == 2) return tensor;
  const Shape shape = {count_along(tensor, 0, tensor.rank() - 1), tensor.size(-1)};
  const std::optional<Shape> strides = runtime::reshaped_strides(tensor.sizes(), tensor.strides(), shape);
  return strides ? std::optional(tensor.as_strided(shape, *strides)) : std::nullopt;
}

Tensor scratch_like(const Tensor& tensor, const Stream& stream) {
  return Tensor::scratch(tensor.shape(), tensor.dtype(), tensor.device(), stream);
}

Tensor matrix_to_read(const Tensor& tensor, const Stream& stream) {
  if (const std::optional<Tensor> view = as_matrix(tensor)) return *view;
  const Tensor copy = scratch_like(tensor, stream);
  copying.run({&copy}, {&tensor}, stream);
  return *as_matrix(copy);
}

void write_as_matrix(const Tensor& tensor, const Stream& stream, const auto& write) {
  if (const std::optional<Tensor> view = as_matrix(tensor)) return write(*view);
  const Tensor copy = scratch_like(tensor, stream);
  write(*as_matrix(copy));
  copying.run({&tensor}, {&copy}, stream);
}

/// A layer's weight, which is [outputs, inputs].
struct Layer {
  Layer(std::string_view function, const Tensor& packed, const Tensor& scale, const Tensor& global_scale,
        bool multiplies)
      : check(function),
        weight(CheckedWeight::of(check, packed, scale, global_scale)),
        global_multiplies(multiplies),
        outputs(weight.transposed ? 2 * weight.packed.size(1) : weight.packed.size(0)),
        inputs(weight.transposed ? weight.packed.size(0) : 2 * weight.packed.size(1)) {}

  /// The shape of `rows`, which must have `length` columns, with `other` in their place.
  Shape shape_across(std::string_view name, const Tensor& rows, int64_t length, int64_t other) const {
    check.real(name, rows);
    check.same_device(weight.packed, {&rows});
    if (rows.rank() == 0 || rows.size(-1) != length) {
      check.fail<ValueError>("the inner sizes differ: the weight is ", bracketed(Shape{outputs, inputs}), ", so ", name,
                             " needs rows of ", length, ", and it is ", rows, "; transpose it, or check the layer");
    }
    Shape shape = rows.shape();
    shape.back() = other;
    return shape;
  }

  void check_result(std::string_view name, const Tensor& result, const Shape& shape, const Tensor& from) const {
    check.dtype(name, result.dtype(), {from.dtype()});
    check.same_device(from, {&result});
    if (!std::ranges::equal(result.sizes(), shape))
      check.fail<ValueError>(name, " must have the shape ", bracketed(shape), ", and is ", result);
    check_apart(name, result, from);
  }

  void check_apart(std::string_view name, const Tensor& result, const Tensor& from) const {
    check.apart(name, result, {&from, &weight.packed, &weight.scale, &weight.global_scale});
  }

  Tensor dense(DType dtype, const Stream& stream) const {
    const Tensor decoded = Tensor::scratch(weight.shape(), dtype, weight.packed.device(), stream);
    decode_weight(decoded, weight, global_multiplies, stream);
    return weight.oriented(decoded);
  }

  void apply(const Tensor& y, const Tensor& x, const std::optional<Tensor>& bias, const Stream& stream) const {
    if (x.size(0) > most_fused_rows)
      return Gemm{.out = y, .a = x, .b = dense(x.dtype(), stream).transpose(0, 1), .bias = bias, .may_split = false}
          .launch(stream);
    const auto biases = bias ? std::span(&*bias, 1) : std::span<const Tensor>();
    const size_t usual = default_tiles(x, weight, x.device().target());
    tuner.run({x, weight.packed, y, weight.transposed}, usual, [&](const FusedTiles& tiles) {
      fused.launch({{cdiv(outputs, tiles.n)}, tiles.warps, tiles.stages, tiles.roles, 1, stream}, x, weight.packed,
                   weight.scale, weight.global_scale, biases, y, global_multiplies, weight.transposed, tile_rows(x),
                   tiles.n, tiles.k);
    });
  }

  ArgumentChecks check;
  CheckedWeight weight;
  bool global_multiplies;
  int64_t outputs, inputs;
};

}  // namespace

Tensor nvfp4_linear(const Tensor& x, const Tensor& packed, const Tensor& scale, const Tensor& global_scale,
                    const std::optional<Tensor>& bias, bool global_multiplies, const Stream& stream) {
  const Layer layer("nvfp4_linear", packed, scale, global_scale, global_multiplies);
  const Tensor y = Tensor::empty(layer.shape_across("x", x, layer.inputs, layer.outputs), x.dtype(), x.device());
  nvfp4_linear_into(y, x, packed, scale, global_scale, bias, global_multiplies, stream);
  return y;
}

void nvfp4_linear_into(const Tensor& out, const Tensor& x, const Tensor& packed, const Tensor& scale,
                       const Tensor& global_scale, const std::optional<Tensor>& bias, bool global_multiplies,
                       const Stream& stream) {
  const Layer layer("nvfp4_linear", packed, scale, global_scale, global_multiplies);
  layer.check_result("out", out, layer.shape_across("x", x, layer.inputs, layer.outputs), x);
  if (bias) {
    layer.check.per_column("bias", *bias, "the result", out);
    layer.check.apart("out", out, {&*bias});
  }
  if (out.numel() == 0 || out.device().is_meta()) return;
  write_as_matrix(out, stream, [&](const Tensor& y) { layer.apply(y, matrix_to_read(x, stream), bias, stream); });
}

Nvfp4LinearGradients nvfp4_linear_backward(const Tensor& dy, const Tensor& packed, const Tensor& scale,
                                           const Tensor& global_scale, const std::optional<Tensor>& bias,
                                           bool global_multiplies, const Stream& stream) {
  const Layer layer("nvfp4_linear_backward", packed, scale, global_scale, global_multiplies);
  Nvfp4LinearGradients out = {
      Tensor::empty(layer.shape_across("dy", dy, layer.outputs, layer.inputs), dy.dtype(), dy.device())};
  if (bias) out.dbias = empty_like(*bias);
  nvfp4_linear_backward_into(out, dy, packed, scale, global_scale, global_multiplies, stream);
  return out;
}

void nvfp4_linear_backward_into(const Nvfp4LinearGradients& out, const Tensor& dy, const Tensor& packed,
                                const Tensor& scale, const Tensor& global_scale, bool global_multiplies,
                                const Stream& stream) {
  const Layer layer("nvfp4_linear_backward", packed, scale, global_scale, global_multiplies);
  const Shape shape = layer.shape_across("dy", dy, layer.outputs, layer.inputs);
  if (out.dx) layer.check_result("dx", *out.dx, shape, dy);
  if (out.dbias) {
    layer.check.per_column("dbias", *out.dbias, "dy", dy);
    layer.check_apart("dbias", *out.dbias, dy);
    layer.check.apart("dbias", *out.dbias, {pointer_to(out.dx)});
  }
  if (dy.device().is_meta()) return;
  if (out.dbias) copying.run({&*out.dbias}, {&dy}, stream);
  if (!out.dx || out.dx->numel() == 0) return;
  write_as_matrix(*out.dx, stream, [&](const Tensor& dx) {
    Gemm{.out = dx, .a = matrix_to_read(dy, stream), .b = layer.dense(dy.dtype(), stream), .may_split = false}.launch(
        stream);
  });
}

CompiledKernel compile_nvfp4_linear(Target target, const Shape& shape, DType dtype) {
  const ArgumentChecks check("nvfp4_linear");
  const CheckedWeight weight = CheckedWeight::example(check, shape);
  const Tensor x = Tensor::empty({16, shape[1]}, dtype, Device::meta()),
               y = Tensor::empty({16, shape[0]}, dtype, x.device());
  check.real("x", x);
  const FusedTiles& tiles = tuner.candidates()[default_tiles(x, weight, target)];
  return fused.compile({target, tiles.warps, tiles.stages, tiles.roles}, x, weight.packed, weight.scale,
                       weight.global_scale, std::vector<Tensor>(), y, false, false, tile_rows(x), tiles.n, tiles.k);
}

}  // namespace kiln::ops
