// Mistakes in a kernel's body are compile errors, or exceptions that name the line.
#include <thread>

#include "tests/support/tensors.h"
#include "tests/support/tracing.h"

namespace kiln::test {
namespace {

static_assert(!std::is_constructible_v<bool, Tile>, "`if (tile)` must not compile");
static_assert(!std::is_constructible_v<bool, Scalar>);
static_assert(!std::is_assignable_v<Tile, Tile>, "assignment to a temporary must not compile");
static_assert(!std::is_assignable_v<Scalar, Scalar>);
static_assert(!std::is_assignable_v<Scalar, Tile>);
static_assert(!std::is_constructible_v<int64_t, Scalar>, "a run-time number must not pass for a constant");
static_assert(!std::is_constructible_v<double, Scalar>);
static_assert(!std::is_copy_constructible_v<Range>);

template <class T>
constexpr int updates_that_compile = [] {
  using std::declval;
  return requires { declval<T>() += 1; } + requires { declval<T>() -= 1; } + requires {
    declval<T>() *= 1;
  } + requires { declval<T>() /= 1; } + requires { declval<T>() %= 1; } + requires { declval<T>() &= 1; } + requires {
    declval<T>() |= 1;
  } + requires { declval<T>() ^= 1; } + requires { declval<T>() <<= 1; } + requires { declval<T>() >>= 1; };
}();
static_assert(updates_that_compile<Tile&> == 10 && updates_that_compile<Scalar&> == 10);
static_assert(updates_that_compile<Tile> == 0 && updates_that_compile<Scalar> == 0, "nor an update of a temporary");
static_assert(updates_that_compile<Pointer&> == 2 && updates_that_compile<Pointer> == 0);

template <class T>
concept HasFreeMax = requires(T v) { max(v, 0); } || requires(T v) { min(v, 0); };
static_assert(!HasFreeMax<Tile>, "`max(v, 0)` could be a ReLU or a reduction");

Tile ones(const Shape& shape, DType dtype = f32) { return full(shape, 1, dtype); }

// clang-format off
TEST(Misuse, OfShapes) {
  expect_refused<ValueError>([](View) { ones({4}) + ones({2, 3}, f16); }, "+: the shapes do not broadcast: f32[4] and f16[2, 3]");
  expect_refused<ValueError>([](View) { ones({4}).reshape({3, -1}); }, "f32[4] has 4 elements");
  expect_refused<ValueError>([](View) { ones({4}).reshape({-1, -1}); }, "do not make the shape [-1, -1]");
  expect_refused<ValueError>([](View) { ones({4}).broadcast_to({2}); }, "f32[4] does not broadcast to [2]");
  expect_refused<ValueError>([](View) { ones({4}).unsqueeze(2); }, "there is no axis 2");
  expect_refused<ValueError>([](View) { ones({4}).transpose(); }, "there is no axis -2");
  expect_refused<ValueError>([](View) { ones({4, 2}).permute({0, 0}); }, "does not name each axis");
  expect_refused<ValueError>([](View) { deinterleave(ones({3})); }, "does not divide into pairs");
  expect_refused<ValueError>([](View) { split(ones({4})); }, "is not of size 2");
  expect_refused<ValueError>([](View) { ones({3}).to(e2m1x2); }, "does not divide into pairs");
  expect_refused<ValueError>([](View) { ones({3}, u8).bitcast(f16); }, "is not a whole number of f16");
  expect_refused<ValueError>([](View) { const Scalar s = ones({4}); }, "declare it as a Tile");
  expect_refused<ValueError>([](View) { Tile x = ones({1}); x += ones({4}); }, "does not fit in place of f32[1]");
  expect_refused<ValueError>([](View) { arange(0); }, "must be positive");
  expect_refused<ValueError>([](View) { zeros(Shape(9, 1), f32); }, "at most 8 axes");
  expect_refused<ValueError>([](View) { program_id(3); }, "0, 1 and 2");
  expect_refused<ValueError>([](View) { num_programs(-1); }, "0, 1 and 2, and this is -1");
  expect_refused<ValueError>([](View) { full({4}, zeros({3}, f16), f16); }, "f16[3] does not broadcast to [4]");
  expect_refused<ValueError>([](View) { ones({4}).broadcast_to({0, 4}); }, "must be positive, and these are [0, 4]");
  expect_refused<ValueError>([](View) { ones({4}).reshape({INT64_MAX, INT64_MAX, 4}); }, "f32[4] has 4 elements");
  expect_refused<ValueError>([](View) { ones({4}).permute({}); }, "[] does not name each axis of f32[4]");
  expect_refused<ValueError>([](View) { ones({4}).slice(0, 2, 2); }, "2 to 2 is empty or outside axis 0 of f32[4]");
  expect_refused<ValueError>([](View) { ones({4}).gather(0, arange(2).unsqueeze(0)); }, "i64[1, 2] and f32[4]");
  expect_refused<ValueError>([](View) { split(ones({})); }, "f32[] is not of size 2");
  expect_refused<ValueError>([](View) { join(ones(Shape(8, 1)), 1); }, "at most 8 axes");
  expect_refused<ValueError>([](View) { concatenate({}, 0); }, "there are no tiles");
  expect_refused<ValueError>([](View) { scan(arange(4), 0, Combiner()); }, "the combiner is an empty function");
  expect_refused<ValueError>([](View) { reduce(std::vector<Tile>(), 0, Combiners()); }, "there are no tiles");
  expect_refused<ValueError>([](View) { top_k(ones({4}), 0); }, "k is 0, and must be from 1 to the size of axis -1 of f32[4]");
  expect_refused<ValueError>([](View) { histogram(arange(4), 0); }, "must be positive, and these are [0]");
}

TEST(Misuse, OfDTypes) {
  expect_refused<TypeError>([](View) { ones({4}) & 1; }, "needs integers");
  expect_refused<TypeError>([](View) { ones({4}, boolean) - true; }, "not defined on bool");
  expect_refused<TypeError>([](View) { cdiv(ones({4}), 2); }, "needs integers");
  expect_refused<TypeError>([](View) { where(ones({4}), 1, 2); }, "must be bool");
  expect_refused<TypeError>([](View) { ones({4}, boolean).bitcast(u8); }, "use .to()");
  expect_refused<TypeError>([](View) { Scalar(1.0).bitcast(i32); }, "no dtype of its own");
  expect_refused<TypeError>([](View) { ones({4}, boolean) / true; }, "not defined on bool");
  expect_refused<TypeError>([](View) { ones({4}, boolean) << true; }, "not defined on bool");
  expect_refused<TypeError>([](View) { concatenate({ones({2}, i32), ones({3}, u32)}, 0); }, "i32[2] and u32[3] have no common dtype");
  expect_refused<TypeError>([](View) { ones({4}).gather(0, ones({2}, f16)); }, "must be integers, and are f16[2]");
  expect_refused<TypeError>([](View) { ldexp(1, ones({2}, f16)); }, "must be an integer, and is f16[2]");
  expect_refused<TypeError>([](View) { range(arange(4)); }, "integer scalars, and one is i64[4]");
  expect_refused<TypeError>([](View) { slice(ones({}, f16), 4); }, "must be an integer, and this is f16[]");
  expect_refused<TypeError>([](View x) { Pointer(x) - ones({4}); }, "must be an integer, and this is f32[4]");
}

TEST(Misuse, OfViews) {
  expect_refused<ValueError>([](View x) { x.load({0}); }, "the view has 2 axes, and was given 1 index");
  expect_refused<TypeError>([](View x) { x.load({0, ones({4})}); }, "an index must be an integer");
  expect_refused<TypeError>([](View x) { x.load({0, arange(4)}, arange(4) < 2); }, "looks like a mask");
  expect_refused<TypeError>([](View x) { x.store({0, arange(4)}, 0, arange(4)); }, "must be bool");
  expect_refused<ValueError>([](View x) { x.store({0, slice(0, 4)}, ones({8})); }, "f32[8] does not broadcast to [4]");
  expect_refused<ValueError>([](View x) { x.load({arange(2), arange(3)}); }, "do not broadcast");
  expect_refused<ValueError>([](View x) { x.size(2); }, "there is no axis 2");
  expect_refused<ValueError>([](View) { slice(arange(2), 4); }, "the start must be a scalar");
  expect_refused<ValueError>([](View) { slice(0, -4); }, "must be positive");
}

TEST(Misuse, PastALimit) {
  expect_refused<ValueError>([](View) { zeros({1024, 129}, f32); }, "4 warps hold at most 131072 elements");
  expect_refused<ValueError>([](View) { zeros({INT64_MAX, INT64_MAX}, f32); }, "is too large");
  expect_refused<ValueError>([](View) { for (Scalar s = 0;;) s += program_id(0); }, "limit of 100000 operations");
  expect_refused<ValueError>([](View) { for (Tile t = arange(65536);;) t = t * t; }, "operations on elements");
  expect_refused<ValueError>([](View) { sort(arange(131072)); }, "limit of 1000000 operations on elements");
  expect_refused<ValueError>([](View x) { x.store(whole({1024, 1024}), 1); }, "4 warps hold at most 131072 elements");
  expect_refused<ValueError>([](View) { concatenate({arange(100000), arange(100000)}, 0); }, "[200000] is too large");
  expect_refused<ValueError>([](View) { histogram(arange(4), 1 << 30); }, "[1073741824] is too large");
  expect_refused<ValueError>([](View x) { std::function<void()> nest = [&] { if_(x.size(0) > 0, nest); }; nest(); }, "nested more than 256 deep");
  expect_refused<ValueError>([](View) { for (Scalar k : range(4)) for (;;) break_if(k > 1); }, "nested more than 256 deep");
  std::function<Tile(Tile)> endless;  // The main thread's stack may have no limit.
  std::thread([&] { expect_refused<ValueError>([&](View) { endless = [&](const Tile& t) { std::array<Tile, 256> room; return t * endless(room[0] = t + t); }; endless(program_id(0)); }, "stack is nearly full"); }).join();
}

TEST(Misuse, OfLifetimes) {
  Tile tile;
  std::optional<View> view;
  trace([&](View x) { tile = arange(4); view = x; });
  expect_refused<ValueError>([&](View) { tile + 1; }, "escaped from another kernel");
  expect_refused<ValueError>([&](View) { Tile copy; copy = tile; -copy; }, "escaped from another kernel");
  expect_refused<ValueError>([&](View) { view->load({0, 0}); }, "escaped from another kernel");
  expect_refused<ValueError>([](View) { Tile() + 1; }, "used before it is given a value");
  expect_refused<ValueError>([](View) { const Tile outer = arange(4); trace([&] { -outer; }); }, "escaped from another kernel");
  expect_refused<ValueError>([](View) { std::optional<Slice> s; for (Scalar k : range(4)) s = slice(k, 4); }, "outlives it");
  expect_refused<ValueError>([](View) { std::vector<Tile> kept; reduce(arange(4), 0, [&](Scalar a, Scalar) { return kept.emplace_back(a); }); }, "outlives it");
  EXPECT_THAT([] { arange(4); }, throws<ValueError>("only inside a kernel's body"));
}
// clang-format on

TEST(Misuse, OfATileOnAnotherThread) {
  trace([] {
    const Tile x = arange(4);
    std::thread([&] { EXPECT_THAT([&] { -x; }, throws<ValueError>("on the thread that runs it")); }).join();
  });
}

TEST(Trap, LogicAndWhereEvaluateBothSides) {
  const Kernel count("count", [](View counts, Scalar zero) {
    const auto counted = [&](int index) { return atomic_add({counts, {index}}, 1) > 0; };
    (zero != 0) && counted(0);
    (zero == 0) || counted(1);
    where(zero == 0, false, counted(2));
  });
  const Tensor counts = Tensor::zeros({3}, i32);
  count.launch({}, counts, 0);
  EXPECT_THAT(counts.to_vector<int32_t>(), testing::Each(1));
}

TEST(Trap, OnlyAMaskGuardsALoad) {
  const Kernel pad("pad", [](View in, View out, bool is_masked) {
    const Tile inside = arange(8) < in.size(0);
    const Pointer from = Pointer(in) + arange(8);
    out.store(whole({8}), is_masked ? from.load(-1, inside) : where(inside, from.load(), -1));
  });
  // Only the CPU device is sure to notice a read just past the end.
  const Tensor in = Tensor::zeros({7}, i32, Device::cpu()), out = Tensor::zeros({8}, i32, Device::cpu());
  pad.launch({}, in, out, true);
  EXPECT_THAT(out.to_vector<int32_t>(), testing::ElementsAre(0, 0, 0, 0, 0, 0, 0, -1));
  EXPECT_THAT([&] { pad.launch({}, in, out, false); }, throws<DeviceError>("misuse_test.cpp:"));
}

TEST(Misuse, ATileTooLargeForSharedMemoryNamesBothSizes) {
  const Kernel repack("repack",
                      [](View x) { x.store(whole({255, 127}), x.load(whole({127, 255})).reshape({255, 127})); });
  EXPECT_THAT([&] { repack.compile({.target = "sm_86", .warps = 32}, Tensor::empty({255, 255}, f32, Device::meta())); },
              throws<ValueError>("repack: needs 129540 bytes of shared memory, and sm_86 has 101376"));
}

}  // namespace
}  // namespace kiln::test
