// The reference is the product with the dense weight, which has its own tests.
#include "tests/support/matrices.h"

namespace kiln::test {
namespace {

using ops::nvfp4_linear;
using testing::Each;

/// Its scales are 1 to 1.875, so with a global scale that is a power of two, f32 holds every sum exactly.
struct Layer {
  Layer(int64_t outputs, int64_t inputs, float global = 4)
      : packed(bytes({outputs, inputs / 2}, 0, 256)),
        scale(bytes({outputs, cdiv(inputs, 16)}, 0x38, 8).view(e4m3)),
        global_scale(Tensor::from<float>({global})) {}

  static Tensor bytes(const Shape& shape, int least, int count) {
    std::mt19937 random(count);
    std::vector<uint8_t> values(shape[0] * shape[1]);
    for (uint8_t& value : values) value = least + random() % count;
    return Tensor::from(values).reshape(shape);
  }

  Tensor dense(DType dtype, bool multiplies = false) const {
    return ops::nvfp4_dequantize(packed, scale, global_scale, dtype, multiplies);
  }

  void check(const Tensor& x, bool multiplies = false) const {
    const Tensor weight = dense(x.dtype(), multiplies).transpose(0, 1);
    const Tensor expected = Tensor::from(product_of(x.reshape({-1, x.size(-1)}), weight)).to(x.dtype());
    EXPECT_EQ(values_of(nvfp4_linear(x, packed, scale, global_scale, {}, multiplies)), values_of(expected)) << x;
  }

  Tensor packed, scale, global_scale;
};

TEST(Nvfp4Linear, AnyNumberOfRows) {
  const Layer layer(72, 512);
  for (const int64_t rows : {1, 16, 33, 65}) layer.check(small_integers({rows, 512}, f16, 1));
}

TEST(Nvfp4Linear, EveryDTypeAndEitherGlobalScale) {
  const Layer layer(40, 96);
  for (const DType dtype : {bf16, f32}) layer.check(small_integers({2, 5, 96}, dtype, 2), dtype == f32);
}

TEST(Nvfp4Linear, RaggedMisalignedAndTransposedArguments) {
  const Layer layer(19, 298);
  layer.check(small_integers({3, 4, 299}, f16, 3).slice(2, 1, 299).slice(1, 0, 3));
  const Tensor x = small_integers({5, 19}, f16, 4);
  EXPECT_EQ(values_of(nvfp4_linear(x, layer.packed.transpose(0, 1), layer.scale, layer.global_scale)),
            values_of(Tensor::from(product_of(x, layer.dense(f16))).to(f16)));
}

TEST(Nvfp4Linear, ATransposedWeightWithAnyNumberOfRows) {
  const Layer layer(320, 256);
  for (const auto& [rows, dtype] : {std::pair{1, f16}, {64, bf16}, {9, f32}, {65, f16}}) {
    const Tensor x = small_integers({rows, 320}, dtype, 7);
    EXPECT_EQ(values_of(nvfp4_linear(x, layer.packed.transpose(0, 1), layer.scale, layer.global_scale)),
              values_of(Tensor::from(product_of(x, layer.dense(dtype))).to(dtype)))
        << x;
  }
}

TEST(Nvfp4Linear, EachWeightIsRoundedAsInTheDenseLayerForEveryScale) {
  Layer layer(256, 16, 2688 / 1.9140625F);
  layer.scale = counting({256, 1}, i32).to(u8).view(e4m3);
  std::vector<float> identity(256);
  for (size_t i = 0; i < 16; ++i) identity[17 * i] = 1;
  const Tensor y =
      nvfp4_linear(Tensor::from(identity).reshape({16, 16}).to(bf16), layer.packed, layer.scale, layer.global_scale);
  EXPECT_THAT(values_of(y),
              testing::Pointwise(testing::NanSensitiveDoubleEq(), values_of(layer.dense(bf16).transpose(0, 1))));
}

TEST(Nvfp4Linear, TheBiasIsAddedToTheRoundedProduct) {
  // The product is 2049, which f16 rounds to 2048. Adding first would give 2049.75, and so 2050.
  Layer layer(8, 16, 1);
  layer.packed = filled({8, 8}, u8, 0x22);
  layer.scale = filled({8, 1}, e4m3, 1);
  std::vector<float> row(16, 128);
  row[0] = 129;
  for (const int64_t rows : {1, 65}) {
    const Tensor x = Tensor::from(row).to(f16).expand({rows, 16});
    const Tensor y = nvfp4_linear(x, layer.packed, layer.scale, layer.global_scale, filled({8}, f32, 0.75));
    EXPECT_EQ(y.dtype(), f16);
    EXPECT_THAT(values_of(y), Each(2048));
    EXPECT_THAT(values_of(nvfp4_linear(x, layer.packed, layer.scale, layer.global_scale, filled({8}, f32, 1.25))),
                Each(2050));
  }
}

TEST(Nvfp4Linear, FewRowsTakeOneLaunchThatWritesOnlyTheResult) {
  if (Device::best().is_cuda()) GTEST_SKIP() << "the counters are the CPU device's";
  const Layer layer(64, 512);
  const Tensor x = small_integers({16, 512}, f16, 5);
  const Profile counted = profile([&] { nvfp4_linear(x, layer.packed, layer.scale, layer.global_scale); });
  EXPECT_EQ(counted.launches, 1);
  EXPECT_LE(counted.total.global_store_sectors, 2 * 16 * 64 * 2 / 32);
  const Tensor across = layer.packed.transpose(0, 1), narrow = x.slice(1, 0, 64);
  EXPECT_EQ(profile([&] { nvfp4_linear(narrow, across, layer.scale, layer.global_scale); }).launches, 1);
}

TEST(Nvfp4Linear, Gradients) {
  const Layer layer(48, 64);
  const Tensor dy = small_integers({2, 5, 48}, f16, 6), rows = dy.reshape({10, 48});
  const auto [dx, dbias] =
      ops::nvfp4_linear_backward(dy, layer.packed, layer.scale, layer.global_scale, Tensor::empty({48}, f32));
  EXPECT_EQ(dx->shape(), (Shape{2, 5, 64}));
  EXPECT_EQ(values_of(*dx), values_of(Tensor::from(product_of(rows, layer.dense(f16))).to(f16)));
  EXPECT_EQ(dbias->dtype(), f32);
  EXPECT_EQ(values_of(*dbias), product_of(filled({1, 10}, f32, 1), rows));
}

TEST(Nvfp4Linear, ZeroSizes) {
  const Layer layer(8, 16), hollow(8, 0);
  EXPECT_EQ(nvfp4_linear(Tensor::empty({0, 16}, f16), layer.packed, layer.scale, layer.global_scale).shape(),
            (Shape{0, 8}));
  const Tensor y =
      nvfp4_linear(Tensor::empty({3, 0}, f16), hollow.packed, hollow.scale, hollow.global_scale, filled({8}, f16, 2));
  EXPECT_THAT(values_of(y), testing::AllOf(testing::SizeIs(24), Each(2)));
}

TEST(Nvfp4Linear, RefusesWrongArgumentsBeforeWriting) {
  const Layer layer(8, 32);
  const Tensor x = filled({2, 32}, f16, 1), out = filled({2, 8}, f16, 7);
  const auto into = [&](const Tensor& input, const Tensor& scale, const std::optional<Tensor>& bias = {}) {
    return [=] { ops::nvfp4_linear_into(out, input, layer.packed, scale, layer.global_scale, bias); };
  };
  EXPECT_THAT(into(x.slice(1, 0, 30), layer.scale), throws<ValueError>("the weight is [8, 32], so x needs rows of 32"));
  EXPECT_THAT(into(x, layer.scale.slice(1, 0, 1)), throws<ValueError>("rows of 32 values need 2 scales each"));
  EXPECT_THAT(into(x, layer.scale.slice(1, 0, 1)), throws<ValueError>("pass this weight's own scale"));
  EXPECT_THAT(into(x.to(f64), layer.scale), throws<TypeError>("and is f64"));
  EXPECT_THAT(into(x.to(f32), layer.scale), throws<TypeError>("out must be f32"));
  EXPECT_THAT(into(x, layer.scale, filled({7}, f16, 0)), throws<ValueError>("one value for each column"));
  EXPECT_THAT(values_of(out), Each(7));
}

}  // namespace
}  // namespace kiln::test
