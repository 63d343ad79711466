// Products of tiles. Small integers make every product exact, in any order and on any hardware.
#include "tests/support/matrices.h"
#include "tests/support/tracing.h"

namespace kiln::test {
namespace {

using testing::Each;

/// `computed` has a bit for each factor that passes through arithmetic, and so is not read straight from memory.
const Kernel once("once", [](View a, View b, View c, int m, int n, int k, bool tf32, int computed) {
  const auto factor = [&](const Tile& loaded, int bit) {
    return (computed & bit) != 0 ? where(program_id(0) == 0, loaded, zeros_like(loaded)) : loaded;
  };
  const Indices all = {slice(0, m), slice(0, n)};
  const Tile left = factor(a.load({slice(0, m), slice(0, k)}), 1),
             right = factor(b.load({slice(0, k), slice(0, n)}), 2);
  c.store(all, dot(left, right, c.load(all), {.tf32 = tf32}));
});

struct Case {
  int m = 64, n = 32, k = 64, warps = 4;
  DType a = f16, b = a;
  /// A bit for each factor that is stored column by column.
  int transposed = 0;
  int computed = 0;
  bool tf32 = false;

  /// The views are larger than the tiles, so the padding of a tile would find numbers there.
  void check() const {
    SCOPED_TRACE(testing::Message() << m << "x" << n << "x" << k << ", " << warps << " warps, " << a << ", " << b
                                    << ", transposed " << transposed << ", computed " << computed);
    const Tensor left = small_integers({m + 16, k + 16}, a, 1, (transposed & 1) != 0);
    const Tensor right = small_integers({k + 16, n + 16}, b, 2, (transposed & 2) != 0);
    const Tensor c = small_integers({m, n}, a == i8 ? i32 : a == f64 ? f64 : f32, 3);
    std::vector<double> expected = product_of(left.slice(0, 0, m).slice(1, 0, k), right.slice(0, 0, k).slice(1, 0, n));
    std::ranges::transform(expected, values_of(c), expected.begin(), std::plus());
    once.launch({.warps = warps}, left, right, c, m, n, k, tf32, computed);
    EXPECT_EQ(values_of(c), expected);
  }
};

TEST(Dot, EveryDTypeInEveryOrientation) {
  for (const DType dtype : {f16, bf16, e4m3, i8, f32}) {
    for (const int transposed : {1, 2}) Case{.k = 32, .a = dtype, .transposed = transposed, .tf32 = true}.check();
  }
  Case{.transposed = 0}.check();
  Case{.transposed = 3}.check();
  Case{.m = 32, .k = 8, .a = f32}.check();
  Case{.m = 32, .k = 8, .a = f64}.check();
}

TEST(Dot, FactorsComputedInRegisters) {
  for (const int computed : {1, 2, 3}) Case{.computed = computed}.check();
  for (const DType dtype : {e5m2, i8, f32}) Case{.k = 32, .a = dtype, .computed = 3, .tf32 = true}.check();
}

TEST(Dot, MixedDTypesMeetInOneThatHoldsBoth) {
  Case{.a = e4m3, .b = e5m2, .transposed = 2}.check();
  Case{.a = e4m3, .b = f16}.check();
  Case{.n = 128, .k = 16, .a = e5m2, .b = bf16}.check();
  Case{.m = 16, .k = 8, .a = f16, .b = bf16}.check();
}

TEST(Dot, AnySizeAndNumberOfWarps) {
  Case{1, 1, 1}.check();
  Case{1, 70, 3, 2}.check();
  Case{5, 3, 20, 1, i8}.check();
  Case{.m = 17, .n = 9, .k = 40, .a = e4m3, .computed = 3}.check();
  Case{3, 5, 7, 8, f32}.check();
  Case{96, 80, 48, 8}.check();
  Case{.m = 64, .n = 64, .k = 16, .warps = 16, .transposed = 1}.check();
  Case{.m = 256, .n = 16, .k = 16, .computed = 1}.check();
  Case{.m = 64, .n = 16, .k = 144, .warps = 8, .transposed = 2}.check();
}

TEST(Dot, PaddingThatIsNotANumberIsNotSummed) {
  const Kernel padded("padded", [](View a, View c, int k) {
    // 0 / 0 in the padding.
    const Tile x = a.load({slice(0, 64), slice(0, k)}), ones = x / x;
    c.store({slice(0, 64), slice(0, 64)}, dot(ones, ones.transpose()));
  });
  for (const int k : {5, 48}) {
    const Tensor c = Tensor::empty({64, 64}, f32);
    padded.launch({}, filled({64, k}, f16, 3), c, k);
    EXPECT_THAT(values_of(c), Each(k));
  }
}

TEST(Dot, ABatchIsSeparateProducts) {
  const Kernel batched("batched", [](View a, View b, View c, int count, int m) {
    const Slice batch = slice(0, count), rows = slice(0, m), rest = slice(0, 16);
    c.store({batch, rows, rest}, dot(a.load({batch, rows, rest}), b.load({batch, rest, rest}).transpose()));
  });
  for (const auto& [count, m, dtype] : {std::tuple(3, 64, f16), {8, 16, f16}, {5, 6, f32}}) {
    const Tensor a = small_integers({count, m, 16}, dtype, 4), b = small_integers({count, 16, 16}, dtype, 5);
    const Tensor c = Tensor::empty({count, m, 16}, f32);
    batched.launch({.warps = 8}, a, b, c, count, m);
    EXPECT_EQ(values_of(c), product_of(a, b.transpose(1, 2))) << count;
  }
}

TEST(Dot, AResultCanBeTheNextFactor) {
  const Kernel chained("chained", [](View a, View b, View c) {
    const Indices tall = {slice(0, 64), slice(0, 32)};
    const Tile square = b.load({slice(0, 32), slice(0, 32)});
    c.store(tall, dot(dot(a.load(tall), square).to(f16), square));
  });
  const Tensor a = small_integers({64, 32}, f16, 6), b = small_integers({32, 32}, f16, 7),
               c = Tensor::empty({64, 32}, f32);
  chained.launch({}, a, b, c);
  EXPECT_EQ(values_of(c), product_of(Tensor::from(product_of(a, b)).reshape({64, 32}), b));
}

TEST(Dot, F32KeepsEveryBitUnlessTf32IsAskedFor) {
  const Kernel widened("widened", [](View identity, View x, View out) {
    const Indices all = {slice(0, 16), slice(0, 16)};
    out.store(all, dot(identity.load(all).to(f32), x.load(all)));
  });
  std::vector<float> diagonal(256);
  for (size_t i = 0; i < 16; ++i) diagonal[17 * i] = 1;
  for (const DType dtype : {bf16, f32}) {
    const Tensor out = Tensor::empty({16, 16}, f32);
    widened.launch({}, Tensor::from(diagonal).reshape({16, 16}).to(dtype), filled({16, 16}, f32, 1 + 0x1p-20), out);
    EXPECT_THAT(values_of(out), Each(1 + 0x1p-20));
  }
}

TEST(Dot, InexactSumsMeetTheirBound) {
  constexpr int k = 64;
  std::mt19937 random(8);
  std::vector<float> values(64 * k);
  // Terms of one sign, since a truncating sum errs the most for those.
  for (float& value : values) value = std::exp2(std::uniform_real_distribution(-4.0F, 4.0F)(random));
  for (const auto& [dtype, bound] :
       {std::pair(f16, k * 0x1p-22), {bf16, k * 0x1p-22}, {f32, 0x1p-9 + k * 0x1p-22}, {e4m3, k * 0x1p-14}}) {
    const Tensor a = Tensor::from(values).reshape({64, k}).to(dtype), c = Tensor::zeros({64, 64}, f32);
    once.launch({}, a, a.transpose(0, 1), c, 64, 64, k, true, 0);
    const auto is_near = [bound](const std::tuple<double, double>& pair) {
      return std::abs(std::get<0>(pair) - std::get<1>(pair)) <= bound * std::get<1>(pair);
    };
    EXPECT_THAT(values_of(c), testing::Pointwise(testing::Truly(is_near), product_of(a, a.transpose(0, 1)))) << dtype;
  }
}

TEST(Dot, SmallFp8ProductsAreNotLostInALargeAccumulator) {
  const Tensor c = filled({64, 32}, f32, 0x1p20);
  once.launch({}, filled({64, 32}, e4m3, 0.5), filled({32, 32}, e4m3, 0.25).transpose(0, 1), c, 64, 32, 32, false, 0);
  EXPECT_THAT(values_of(c), Each(0x1p20 + 4));
}

TEST(DotScaled, DecodesNvfp4AndTheMxFormats) {
  const Kernel scaled("scaled", [](View a, View a_scales, View b, std::vector<View> b_scales, View c) {
    const auto rows = [](const View& view, int64_t length) { return view.load({slice(0, 64), slice(0, length)}); };
    const auto values = [&](const View& view) { return rows(view, view.dtype() == e2m1x2 ? 32 : 64); };
    const auto scales = [&](const View& view) { return rows(view, view.dtype() == e4m3 ? 4 : 2); };
    Scaled second = {values(b)};
    if (!b_scales.empty()) second.scales = scales(b_scales[0]);
    c.store({slice(0, 64), slice(0, 64)}, dot_scaled({values(a), scales(a_scales)}, second));
  });
  struct Format {
    DType values;
    std::optional<DType> scales;
  };
  const auto make = [](Format format, int seed, std::vector<Tensor>& scales) {
    const Tensor plain = small_integers({64, 64}, f32, seed);
    const int64_t groups = format.scales == e4m3 ? 4 : 2;
    std::vector<double> powers = values_of(small_integers({64, groups}, f32, seed + 1)), dense = values_of(plain);
    for (double& power : powers) power = format.scales ? std::exp2(power) : 1;
    for (size_t i = 0; i < dense.size(); ++i) dense[i] *= powers[i / (64 / groups)];
    if (format.scales) scales.push_back(Tensor::from(powers).reshape({64, groups}).to(*format.scales));
    return std::pair(plain.to(format.values), Tensor::from(dense).reshape({64, 64}));
  };
  const Format nvfp4 = {e2m1x2, e4m3}, mxfp4 = {e2m1x2, e8m0}, mxfp8 = {e4m3, e8m0};
  for (const auto& [first, second] :
       {std::pair(nvfp4, nvfp4), {mxfp8, mxfp4}, {nvfp4, {bf16, {}}}, {mxfp4, {f16, {}}}}) {
    std::vector<Tensor> a_scales, b_scales;
    const auto [a, dense_a] = make(first, 10, a_scales);
    const auto [b, dense_b] = make(second, 20, b_scales);
    const Tensor c = Tensor::empty({64, 64}, f32);
    scaled.launch({}, a, a_scales[0], b, b_scales, c);
    EXPECT_EQ(values_of(c), product_of(dense_a, dense_b.transpose(0, 1))) << first.values << " and " << second.values;
  }
}

TEST(DotScaled, IsExactAtTheEndsOfItsRangeOfScales) {
  const Kernel scaled("scaled", [](View a, View a_scales, View b, View b_scales, View c) {
    const Slice rows = slice(0, 16), k = slice(0, 32), group = slice(0, 1);
    c.store({rows, rows}, dot_scaled({a.load({rows, k}), a_scales.load({rows, group})},
                                     {b.load({rows, k}), b_scales.load({rows, group})}));
  });
  const auto one = [](double value, DType dtype) { return Tensor::from<double>({value}).reshape({1, 1}).to(dtype); };
  const Tensor c = Tensor::empty({1, 1}, f32);
  scaled.launch({}, one(0x1p-16, e5m2), one(0x1p-117, e8m0), one(57344, e5m2), one(0x1p112, e8m0), c);
  EXPECT_THAT(values_of(c), testing::ElementsAre(57344 * 0x1p-21));
}

TEST(Dot, MistakesNameTheLineAndTheOperands) {
  // clang-format off
  expect_refused<ValueError>([](View) { dot(zeros({128, 64}, f16), zeros({32, 128}, f16)); }, "dot: the inner sizes differ: f16[128, 64] and f16[32, 128]; transpose one");
  expect_refused<ValueError>([](View) { dot(zeros({4}, f16), zeros({4, 4}, f16)); }, "both have 2 axes");
  expect_refused<ValueError>([](View) { dot(zeros({2, 4, 4}, f16), zeros({3, 4, 4}, f16)); }, "the batch sizes differ");
  expect_refused<TypeError>([](View) { dot(zeros({4, 4}, i32), zeros({4, 4}, i32)); }, "a float or i8, and this is i32[4, 4]");
  expect_refused<TypeError>([](View) { dot(zeros({4, 4}, i8), zeros({4, 4}, f16)); }, "i8 only goes with i8");
  expect_refused<TypeError>([](View) { dot(zeros({4, 4}, e2m1x2), zeros({4, 4}, f16)); }, "use dot_scaled");
  expect_refused<TypeError>([](View) { dot(zeros({4, 4}, f16), zeros({4, 4}, f16), zeros({4, 4}, f16)); }, "is f32, and this one is f16[4, 4]");
  expect_refused<ValueError>([](View) { dot(zeros({4, 4}, f16), zeros({4, 4}, f16), zeros({4, 5}, f32)); }, "does not broadcast to [4, 4]");
  expect_refused<ValueError>([](View) { dot_scaled({zeros({8, 32}, e2m1x2), zeros({8, 2}, e4m3)}, {zeros({8, 64}, f16)}); }, "a scale for each whole run of 16, so [8, 4]; the scales are e4m3[8, 2]. Load whole runs");
  expect_refused<TypeError>([](View) { dot_scaled({zeros({8, 32}, e4m3), zeros({8, 2}, e4m3)}, {zeros({8, 32}, f16)}); }, "are e8m0");
  // clang-format on
  const Tensor large = Tensor::empty({256, 256}, f32, Device::meta());
  EXPECT_THAT([&] { once.compile({}, large, large, large, 256, 256, 128, false, 0); },
              throws<ValueError>("the limit is 32768"));
}

}  // namespace
}  // namespace kiln::test
