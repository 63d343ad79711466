// CUDA C++ functions on tiles. These need NVRTC, which scripts/build provides.
#include "tests/support/process.h"
#include "tests/support/tensors.h"
#include "tests/support/tracing.h"

namespace kiln::test {
namespace {

using testing::HasSubstr;
using testing::Not;

/// `function` on each element of `x`, in a tile of just that size.
Tensor applied(const DeviceFunction& function, DType result, const Tensor& x) {
  const Kernel kernel("apply", [&](View in, View out, int count) {
    out.store({slice(0, count)}, function(result, {in.load({slice(0, count)})}));
  });
  Tensor out = Tensor::empty({x.numel()}, result, Device::best());
  kernel.launch({}, x, out, static_cast<int>(x.numel()));
  return out;
}

auto applying(const std::string& source, DType dtype = f32) {
  return [=] { applied(DeviceFunction("f", source), f32, filled({1}, dtype, 1)); };
}

TEST(DeviceFunction, ALeafIsSplicedInAndNotFused) {
  const DeviceFunction residue("residue", R"(
    __device__ float residue(float x, float one, bool negate) {
      if (x == 0) return 42;
      return negate ? one - x * x : x * x - one;
    })");
  const Kernel kernel("leaf", [&](View x) {
    x.store({slice(0, 256)}, residue(f32, {x.load({slice(0, 256)}), 1, arange(256) % 2 == 1}));
  });
  std::vector<double> inputs = {0}, expected = {42};
  for (int index = 1; index < 256; ++index) {
    const double x = 1 + index * 0x1p-14;
    inputs.push_back(x);
    expected.push_back((static_cast<float>(x * x) - 1.0) * (index % 2 == 1 ? -1 : 1));
  }
  const Tensor x = tensor_with({256}, f32, inputs);
  EXPECT_THAT(kernel.compile({}, x).ptx(), Not(HasSubstr(".func")));
  kernel.launch({}, x);
  EXPECT_EQ(values_of(x), expected);
}

TEST(DeviceFunction, HalfArithmeticIsNotFusedEither) {
  const DeviceFunction residue("residue", R"(
    #include <cuda_fp16.h>
    __device__ __half residue(__half x) { return x * x - __float2half(1); })");
  // The square is 1 + 2^-9 + 2^-20, and only a fused subtraction would keep the last term.
  EXPECT_THAT(values_of(applied(residue, f16, filled({3}, f16, 1 + 0x1p-10 * 3))), testing::Each(0x1p-9 * 3));
}

TEST(DeviceFunction, OperandsHaveTheirCxxTypesAndTheTargetIsTheKernels) {
  const DeviceFunction describe("n::describe", R"(
    namespace n {
    template <class A, class B, class C>
    __device__ double describe(A a, B b, C c) { return a * 1e6 + b * 1e3 + __CUDA_ARCH__ * 1e9 + static_cast<float>(c); }
    })");
  const Kernel kernel("types", [&](View out) {
    out.store({0}, describe(f64, {Scalar(-3).to(i8), Scalar(40000).to(u16), Scalar(1.5).to(bf16)}));
  });
  const Tensor out = filled({1}, f64, 0);
  kernel.launch({}, out);
  const int architecture = 10 * std::stoi(std::string(Device::best().target().name().substr(3)));
  EXPECT_EQ(values_of(out)[0], -3e6 + 40000e3 + architecture * 1e9 + 1.5);
}

TEST(DeviceFunction, MayHaveTablesArraysLoopsAndCalls) {
  const DeviceFunction digits("digits", R"(
    __constant__ int table[4] = {7, 11, 13, 17};
    __device__ __noinline__ int weight(int digit) { return table[digit % 4]; }
    __device__ int digits(int n) {
      int counts[10] = {}, total = 0;
      for (; n > 0; n /= 10) total += ++counts[n % 10] * weight(n % 10);
      return total;
    })");
  // The same name for another table, and libdevice's tables both here and in the kernel.
  const DeviceFunction wave("wave", R"(
    __device__ const double table[2] = {1e22, -1e300};
    __device__ double wave(int n) { return sin(table[n % 2]); })");
  const Kernel kernel("tables", [&](View out) {
    const Tile n = arange(256).to(i32) * 37;
    out.store({0, slice(0, 256)}, digits(i32, {n}) + digits(i32, {n + 1}));
    out.store({1, slice(0, 256)}, wave(f64, {n}) + sin(n.to(f64) * 1e15));
  });
  const auto host_digits = [](int n) {
    std::array<int, 10> counts = {};
    int total = 0;
    for (; n > 0; n /= 10) total += ++counts[n % 10] * std::array{7, 11, 13, 17}[n % 10 % 4];
    return total;
  };
  const Tensor out = filled({2, 256}, f64, 0);
  kernel.launch({}, out);
  const std::vector<double> values = values_of(out);
  for (int index = 0; index < 256; ++index) {
    const int n = index * 37;
    ASSERT_EQ(values[index], host_digits(n) + host_digits(n + 1)) << n;
    ASSERT_NEAR(values[256 + index], std::sin(n % 2 == 0 ? 1e22 : -1e300) + std::sin(n * 1e15), 0x1p-50) << n;
  }
}

TEST(DeviceFunction, TheStandardLibraryIsCudas) {
  const DeviceFunction odd("odd", R"(
    #include <cuda/std/cstdint>
    #include <cuda/std/limits>
    __device__ float odd(cuda::std::uint32_t x) { return x % 2 ? cuda::std::numeric_limits<float>::infinity() : 0; })");
  EXPECT_THAT(values_of(applied(odd, f32, counting({2}, u32))), testing::ElementsAre(0, INFINITY));
}

TEST(DeviceFunction, DoesNotRunOnPadding) {
  const DeviceFunction nonzero("nonzero", "__device__ int nonzero(int x) { if (x == 0) __trap(); return -x; }");
  EXPECT_THAT(values_of(applied(nonzero, i32, counting({5}, i32, 1))), testing::ElementsAre(-1, -2, -3, -4, -5));
}

TEST(DeviceFunction, NorInACombiner) {
  const DeviceFunction add("add", "__device__ int add(int a, int b) { if (a <= 0 || b <= 0) __trap(); return a + b; }");
  const Kernel sums("sums", [&](View x, View totals, View rising, View falling, int rows, int columns) {
    const Slice m = slice(0, rows), n = slice(0, columns);
    const auto combine = [&](Scalar a, Scalar b) { return add(i32, {a, b}); };
    const Tile ones = x.load({m, n});
    totals.store({m}, reduce(ones, 1, combine));
    rising.store({m, n}, scan(ones, 1, combine));
    falling.store({m, n}, scan(ones, 1, combine, Direction::reverse));
  });
  for (const auto [rows, columns] : {std::pair(1, 3), {3, 8}, {5, 100}, {1, 600}}) {
    const Tensor x = filled({rows, columns}, i32, 1), totals = Tensor::empty({rows}, i32);
    const Tensor rising = Tensor::empty(x.shape(), i32), falling = Tensor::empty(x.shape(), i32);
    sums.launch({}, x, totals, rising, falling, rows, columns);
    EXPECT_THAT(values_of(totals), testing::Each(columns));
    const std::vector<double> up = values_of(rising), down = values_of(falling);
    for (int at = 0; at < rows * columns; ++at) {
      ASSERT_EQ(up[at], at % columns + 1);
      ASSERT_EQ(down[at], columns - at % columns);
    }
  }
}

TEST(DeviceFunction, TheSourceIsInTheCacheKeyAndAHitCompilesNothing) {
  const auto times = [](int factor) {
    const DeviceFunction f("f", "__device__ int f(int x) { return x * " + std::to_string(factor) + "; }");
    return values_of(applied(f, i32, filled({1}, i32, 5)))[0];
  };
  EXPECT_EQ(times(2), 10);
  EXPECT_EQ(times(3), 15);
  const int64_t compiles = cache_counters().compiles;
  EXPECT_EQ(times(2), 10);
  EXPECT_EQ(cache_counters().compiles, compiles);
}

TEST(DeviceFunction, DiagnosticsReachTheUser) {
  EXPECT_THAT(applying("__device__ float f(float x) {\n  return y;\n}"),
              testing::ThrowsMessage<ValueError>(
                  testing::AllOf(testing::ContainsRegex("device_function_test.cpp:[0-9]+: f: NVRTC"),
                                 HasSubstr("source(2): error: identifier \"y\" is undefined"))));
  EXPECT_THAT(stderr_of(applying("__device__ float f(float x) { int unused; return x; }")), HasSubstr("\"unused\""));
}

TEST(DeviceFunction, RefusesWhatIsNotAPureFunctionOfNumbers) {
  EXPECT_THAT(applying("__device__ float f(float x) { printf(\"%f\", x); return x; }"),
              throws<ValueError>("calls printf"));
  EXPECT_THAT(applying("__device__ float last; __device__ float f(float x) { return last = x; }"),
              throws<ValueError>("writes to global memory"));
  EXPECT_THAT(applying("__device__ float f(float x) { return x + threadIdx.x; }"),
              throws<ValueError>("depends on the thread"));
  EXPECT_THAT(applying("# include \"/tmp/mine.h\""), throws<ValueError>("put the text of /tmp/mine.h in the source"));
  EXPECT_THAT(applying("", e4m3), throws<TypeError>("e4m3 is a storage type"));
}

TEST(DeviceFunction, WithoutNvrtcOnlyItFails) {
  in_fresh_process([] {
    const ScratchFolder folder;
    const ScopedVariable library("KILN_NVRTC", folder.path() / "libnvrtc.so");
    EXPECT_THAT(applying(""), throws<Error>("pip install nvidia-cuda-nvrtc"));
    EXPECT_NO_THROW(trace([] { inline_ptx("mov.b32 $0, $1;", f32, {exp(arange(4))}); }));
  });
}

}  // namespace
}  // namespace kiln::test
