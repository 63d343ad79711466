// Loops around `dot`, whose loads Kiln starts early, and the same written at the explicit level.
#include "tests/support/gemms.h"
#include "tests/support/tracing.h"

namespace kiln::test {
namespace {

using testing::Each;
using testing::HasSubstr;
using testing::Not;

const Kernel by_hand("by_hand", [](View a, View b, View c, int bm, int bn, int bk) {
  constexpr int slots = 3;
  const Slice m = slice(program_id(0) * bm, bm), n = slice(program_id(1) * bn, bn);
  const Scalar turns = cdiv(a.size(1), bk);
  const Barrier landed(slots);
  const Shared left({bm, bk}, a.dtype(), slots), right({bk, bn}, b.dtype(), slots);
  const auto fetch = [&](const Scalar& turn) {
    if_(turn < turns, [&] {
      left[turn].copy_async(a, {m, slice(turn * bk, bk)}, landed[turn]);
      right[turn].copy_async(b, {slice(turn * bk, bk), n}, landed[turn]);
      landed[turn].arrive();
    });
  };
  for (int turn = 0; turn < slots - 1; ++turn) fetch(turn);
  Tile acc = zeros({bm, bn}, f32);
  for (Scalar turn : range(turns)) {
    landed[turn].wait();
    acc = wait_for_dots(dot_async(left[turn], right[turn], acc), 1);
    fetch(turn + slots - 1);
  }
  c.store({m, n}, wait_for_dots(acc));
});

TEST(Pipeline, AnyNumberOfStagesAndOfTurns) {
  for (const int stages : {0, 1, 2, 5}) {
    for (const int64_t k : {8, 64, 232})
      check_product(gemm, {.grid = {2, 2}, .stages = stages}, small_integers({72, k}, f16, 1),
                    small_integers({k, 40}, f16, 2));
  }
}

TEST(Pipeline, NoTurnsGiveZeros) { check_product(gemm, {}, Tensor::empty({4, 0}, f16), Tensor::empty({0, 4}, f16)); }

TEST(Pipeline, AnyOrientationAndDType) {
  for (const DType dtype : {f16, e4m3}) {
    for (const bool flipped : {false, true}) {
      check_product(gemm, {.grid = {2, 2}}, small_integers({80, 112}, dtype, 3, flipped),
                    small_integers({112, 48}, dtype, 4, !flipped), f16, flipped);
    }
  }
  for (const DType dtype : {bf16, f32})
    check_product(gemm, {.grid = {2, 2}}, small_integers({80, 72}, dtype, 3), small_integers({72, 48}, dtype, 4));
}

TEST(Pipeline, RaggedMisalignedAndRepeatedViews) {
  const Tensor a = small_integers({70, 112}, f16, 5), b = small_integers({112, 48}, f16, 6);
  for (const Kernel& kernel : {gemm, by_hand}) {
    check_product(kernel, {.grid = {2, 2}}, a.slice(1, 0, 101), b.slice(0, 0, 101).slice(1, 0, 35));
    check_product(kernel, {.grid = {2, 2}}, a.slice(1, 1, 102), b.slice(0, 0, 101));
    check_product(kernel, {.grid = {2, 2}}, a.slice(0, 0, 1).expand({70, 112}).slice(1, 0, 101),
                  b.as_strided({101, 48}, {-48, 1}, 4800));
  }
}

TEST(Pipeline, GoesOnAcrossTheTilesOfAPersistentKernel) {
  for (const int64_t k : {16, 96, 160}) {
    for (const int64_t programs : {1, 4, 12})
      check_product(persistent, {.grid = {programs}}, small_integers({136, k}, f16, 7), small_integers({k, 72}, f16, 8),
                    f16);
  }
}

TEST(Pipeline, EachTileMayHaveItsOwnNumberOfTurns) {
  const Kernel prefixes("prefixes", [](View a, View lengths, View c) {
    const Slice all = slice(0, 64);
    for (Scalar tile : range(c.size(0))) {
      Tile acc = zeros({64, 64}, f32);
      for (Scalar k : range(0, lengths.load({tile}), 16))
        acc = dot(a.load({all, slice(k, 16)}), a.load({all, slice(k, 16)}).transpose(), acc);
      c.store({tile, all, all}, acc);
    }
  });
  const std::vector<int32_t> lengths = {0, 16, 112, 0, 0, 48, 32};
  const Tensor a = small_integers({64, 112}, f16, 9);
  for (const bool roles : {false, true}) {
    const Tensor c = filled({7, 64, 64}, f32, -1);
    prefixes.launch({.roles = roles}, a, Tensor::from(lengths), c);
    for (int64_t tile = 0; tile < 7; ++tile) {
      const Tensor prefix = a.slice(1, 0, lengths[tile]);
      EXPECT_EQ(values_of(c.slice(0, tile, tile + 1)), product_of(prefix, prefix.transpose(0, 1))) << tile;
    }
  }
}

TEST(Pipeline, FollowsCarriedPointersGathersAndMasks) {
  const Kernel ported("ported", [](View a, View rows, View b, View c) {
    const Tile k = arange(32), row = rows.load({slice(0, 64)}), n = arange(32);
    Pointer right = Pointer(b) + k.unsqueeze(1) * b.stride(0) + n;
    Tile acc = zeros({64, 32}, f32);
    for (Scalar first : range(0, b.size(0), 32)) {
      acc = dot(a.load({row, slice(first, 32)}), right.load(0, (first + k < b.size(0)).unsqueeze(1)), acc);
      right += 32 * b.stride(0);
    }
    c.store({slice(0, 64), slice(0, 32)}, acc);
  });
  std::vector<int32_t> reversed(64);
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  const Tensor a = small_integers({64, 136}, f16, 10), b = small_integers({136, 32}, f16, 11),
               c = Tensor::empty({64, 32}, f32);
  ported.launch({}, a, Tensor::from(reversed), b, c);
  EXPECT_EQ(values_of(c), product_of(a.as_strided({64, 136}, {-136, 1}, 63 * 136), b));
  const std::string ptx = ported.compile({.target = "sm_80"}, a, Tensor::from(reversed), b, c).ptx();
  EXPECT_THAT(ptx, HasSubstr("cp.async.cg"));
  EXPECT_THAT(ptx, Not(HasSubstr("ld.global.nc.v4")));
}

TEST(Pipeline, ALoadNeverPassesAStoreThatItMayRead) {
  // Each turn doubles what the one before it wrote.
  const Kernel doubling("doubling", [](View chain, View twice) {
    const Slice rows = slice(0, 64), columns = slice(0, 16);
    for (Scalar turn : range(chain.size(0) - 1))
      chain.store({turn + 1, rows, columns}, dot(chain.load({turn, rows, columns}), twice.load({columns, columns})));
  });
  const Tensor chain = filled({6, 64, 16}, f16, 1);
  doubling.launch({}, chain, filled({16, 16}, f16, 0.125));
  EXPECT_THAT(values_of(chain.slice(0, 5, 6)), Each(32));
}

TEST(Pipeline, ALoopThatLeavesEarlyOrFillsWithOnesIsStillRight) {
  const Kernel odd("odd", [](View a, View c, bool breaks) {
    const Slice all = slice(0, 64);
    Tile acc = zeros({64, 64}, f32);
    for (Scalar k : range(0, 128, 16)) {
      if (breaks) break_if(k == 48);
      const Tile x = a.load({all, slice(k, 16)}, breaks ? 0 : 1);
      acc = dot(x, x.transpose(), acc);
    }
    c.store({all, all}, acc);
  });
  for (const bool breaks : {false, true}) {
    const Tensor c = Tensor::empty({64, 64}, f32);
    odd.launch({}, filled({64, 96}, f16, 2), c, breaks);
    EXPECT_THAT(values_of(c), Each(breaks ? 48 * 4 : 96 * 4 + 32));
  }
}

TEST(Pipeline, TwoProductsShareTheirLoads) {
  const Kernel gated("gated", [](View a, View b, View c, bool chains) {
    const Slice m = slice(0, 64), n = slice(0, 16);
    Tile first = zeros({64, 16}, f32), second = first;
    for (Scalar k : range(0, a.size(1), 16)) {
      const Tile x = a.load({m, slice(k, 16)}), y = b.load({slice(k, 16), n});
      first = dot(x, y, first);
      second = chains ? dot((first * 0 + x).to(f16), y, second) : dot(x, y, second);
    }
    c.store({m, n}, first * 3 - second * 2);
  });
  const Tensor a = small_integers({64, 96}, f16, 12), b = small_integers({96, 16}, f16, 13);
  for (const bool chains : {false, true}) {
    const Tensor c = Tensor::empty({64, 16}, f32);
    gated.launch({}, a, b, c, chains);
    EXPECT_EQ(values_of(c), product_of(a, b));
  }
}

TEST(Pipeline, AResultTooLargeForTheRoomLeftIsStoredInPieces) {
  const Tensor a = small_integers({136, 64}, f16, 14), b = small_integers({64, 264}, f16, 15),
               c = Tensor::empty({136, 264}, f16);
  for (const int warps : {8, 16}) {
    persistent.launch({.grid = {2}, .warps = warps}, a, b, c, 128, 256, 64);
    EXPECT_EQ(values_of(c), product_of(a, b));
  }
}

TEST(Pipeline, AWideFp8ProductIsAddedToItsTotalByHalves) {
  const Tensor a = small_integers({64, 160}, e4m3, 16), b = small_integers({160, 248}, e4m3, 17, true),
               c = Tensor::empty({64, 248}, f32);
  gemm.launch({}, a, b, c, 64, 256, 64);
  EXPECT_EQ(values_of(c), product_of(a, b));
  const CompiledKernel hopper = gemm.compile({.target = "sm_90a"}, a, b, c, 64, 256, 64);
  EXPECT_EQ(occurrences(hopper.ptx(), "m64n128k32"), 4);
  if (const auto resources = hopper.resources()) EXPECT_EQ(resources->spill_store_bytes, 0);
}

TEST(Pipeline, AnUnalignedResultDoesNotMoveTheTotalOutOfTheProductsLayout) {
  const Tensor a = Tensor::empty({4096, 4096}, e4m3, Device::meta()), b = a.slice(0, 0, 4095).transpose(0, 1);
  const Tensor c = Tensor::empty({4096, 4095}, bf16, a.device());
  const std::string ptx = gemm.compile({.target = "sm_90a", .warps = 8}, a, b, c, 128, 256, 128).ptx();
  EXPECT_THAT(ptx.substr(0, ptx.rfind("wgmma")), testing::Not(testing::ContainsRegex("st\\.shared|stmatrix")));
}

TEST(Pipeline, TooManyStagesAreRefusedWithTheFigures) {
  const Tensor ones = Tensor::empty({512, 512}, f16, Device::meta()),
               c = Tensor::empty({512, 512}, f32, Device::meta());
  const auto compile = [&](const char* target, int stages, int side, int depth) {
    return [=] { gemm.compile({.target = target, .warps = 8, .stages = stages}, ones, ones, c, side, side, depth); };
  };
  EXPECT_NO_THROW(compile("sm_86", 3, 128, 64)());
  EXPECT_THAT(compile("sm_86", 4, 256, 128),
              throws<ValueError>("gemm: needs 525312 bytes of shared memory, and sm_86 has 101376; use fewer stages "
                                 "(now 4) or smaller tiles"));
  EXPECT_THAT(compile("sm_86", 17, 128, 64), throws<ValueError>("cannot run with 17 stages"));
  EXPECT_THAT(compile("sm_86", 4, 256, 128),
              testing::AllOf(throws<ValueError>("the largest buffer is for "), throws<ValueError>("gemms.h:")));
}

TEST(Pipeline, EachTargetGetsItsOwnInstructionsWithoutSpills) {
  const Tensor x = Tensor::empty({4096, 4096}, f16, Device::meta()), y = Tensor::empty(x.shape(), f16, x.device()),
               z = Tensor::empty(x.shape(), f16, x.device());
  const auto ptx_for = [&](const char* target) {
    const CompiledKernel compiled = gemm.compile({.target = target, .warps = 8}, x, y, z, 128, 128, 64);
    if (const auto resources = compiled.resources()) EXPECT_EQ(resources->spill_store_bytes, 0) << target;
    return compiled.ptx();
  };
  const std::string turing = ptx_for("sm_75"), ampere = ptx_for("sm_80"), hopper = ptx_for("sm_90a"),
                    later = ptx_for("sm_120");
  EXPECT_EQ(occurrences(turing, "mma.sync.aligned.m16n8k8"), 128);
  EXPECT_EQ(occurrences(ampere, "mma.sync.aligned.m16n8k16"), 64);
  EXPECT_EQ(occurrences(ampere, "ldmatrix.sync.aligned.m8n8.x4"), 24);
  EXPECT_EQ(occurrences(hopper, "wgmma.mma_async.sync.aligned.m64n128k16"), 4);
  EXPECT_THAT(hopper, HasSubstr("wgmma.wait_group.sync.aligned 1"));
  EXPECT_EQ(occurrences(ampere, "ld.global"), 0);
  for (const std::string& ptx : {hopper, later})
    EXPECT_EQ(occurrences(ptx, "ld.global") + occurrences(ptx, "st.global") + occurrences(ptx, "cp.async.cg"), 0);
}

TEST(Pipeline, CopiesByThreadsShareTheTurnsOfBulkCopies) {
  for (const int64_t width : {2, 4, 8}) {
    const Kernel gained("gained_by_" + std::to_string(width), [width](View a, View gains, View c) {
      const Slice all = slice(0, 64);
      Tile acc = zeros({64, 64}, f32);
      for (Scalar turn : range(a.size(1) / 64)) {
        const Tile gain = gains.load({all, slice(turn * width, width)}, 0, arange(64).unsqueeze(1) < a.size(0));
        const Slice k = slice(turn * 64, 64);
        const Tile left = (a.load({all, k}).reshape({64, width, -1}) * gain.unsqueeze(2)).reshape({64, 64});
        acc = dot(left, a.load({all, k}).transpose(), acc);
      }
      c.store({all, all}, acc);
    });
    const Tensor a = small_integers({64, 256}, f16, 3), gains = filled({64, 32}, f16, 1),
                 c = Tensor::empty({64, 64}, f32);
    gained.launch({}, a, gains, c);
    EXPECT_EQ(values_of(c), product_of(a, a.transpose(0, 1))) << width;
    EXPECT_THAT(gained.compile({.target = "sm_90a"}, a, gains, c).ptx(),
                testing::AllOf(HasSubstr("cp.async.bulk"), HasSubstr(width == 8 ? "cp.async.cg" : "cp.async.ca")));
  }
}

TEST(Pipeline, SharedMemoryIsReadWithoutBankConflicts) {
  if (Device::best().is_cuda()) GTEST_SKIP() << "the counters are the CPU device's";
  for (const bool flipped : {false, true}) {
    const Tensor a = small_integers({64, 128}, f16, 1, flipped), b = small_integers({128, 64}, f16, 2, flipped);
    const Tensor c = Tensor::empty({64, 64}, f16);
    EXPECT_EQ(profile([&] { gemm.launch({}, a, b, c, 64, 64, 64); }).total.bank_conflicts, 0);
  }
}

TEST(Explicit, AGemmWrittenWithRingsAndBarriers) {
  for (const int64_t k : {16, 64, 232})
    check_product(by_hand, {.grid = {2, 2}}, small_integers({72, k}, f16, 1), small_integers({k, 40}, f16, 2));
  check_product(by_hand, {.grid = {2, 2}, .warps = 2}, small_integers({72, 96}, e4m3, 1),
                small_integers({96, 48}, e4m3, 2));
}

TEST(Explicit, LoadsAndStoresOfASharedTileKeepTheirOrder) {
  const Kernel shuffle("shuffle", [](View x, View out) {
    const Shared tiles({24, 40}, x.dtype(), 2);
    const Barrier landed;
    const Indices all = {slice(0, 24), slice(0, 40)};
    for (Scalar turn : range(3)) {
      tiles[turn].copy_async(x, all, (arange(24) != turn).unsqueeze(1), landed[turn]);
      landed[turn].arrive();
      landed[turn].wait();
      tiles[turn + 1].transpose().store(tiles[turn].transpose().load() * 2);
      out.store(all, out.load(all) + tiles[turn + 1].load());
    }
  });
  const Tensor x = small_integers({24, 40}, f16, 3), out = Tensor::zeros({24, 40}, f32);
  shuffle.launch({}, x, out);
  std::vector<double> expected = values_of(x);
  for (size_t i = 0; i < expected.size(); ++i) expected[i] *= i / 40 < 3 ? 4 : 6;
  EXPECT_EQ(values_of(out), expected);
}

TEST(Explicit, OneBarrierServesTurnAfterTurn) {
  const Kernel twice("twice", [](View a, View c) {
    const Indices all = {slice(0, 64), slice(0, 64)};
    const Barrier landed;
    const std::array factors = {Shared({64, 64}, f16), Shared({64, 64}, f16)};
    for (size_t turn = 0; turn < factors.size(); ++turn) {
      factors[turn].copy_async(a, all, landed[turn]);
      landed[turn].arrive();
      landed[turn].wait();
    }
    c.store(all, dot(factors[0], factors[1]));
  });
  const Tensor a = small_integers({64, 64}, f16, 4), c = Tensor::empty({64, 64}, f32);
  twice.launch({}, a, c);
  EXPECT_EQ(values_of(c), product_of(a, a));
}

TEST(Explicit, AsyncProductsOfPlainTilesAndOfAnySize) {
  const Kernel loose("loose", [](View a, View b, View c) {
    const Slice all = slice(0, 64);
    Tile acc = zeros({64, 64}, f32);
    for (Scalar k : range(0, 128, 64)) acc = dot_async(a.load({all, slice(k, 64)}), b.load({slice(k, 64), all}), acc);
    acc = dot_async(a.load({all, slice(128, 8)}), b.load({slice(128, 8), all}), acc);
    c.store({all, all}, wait_for_dots(acc));
  });
  const Tensor a = small_integers({64, 136}, f16, 5), b = small_integers({136, 64}, f16, 6),
               c = Tensor::empty({64, 64}, f32);
  loose.launch({}, a, b, c);
  EXPECT_EQ(values_of(c), product_of(a, b));
}

TEST(Explicit, AFactorInRegistersIsNotLeftInFlightForTheNextTurn) {
  const Kernel scaled("scaled", [](View a, View c, int pending) {
    const Slice all = slice(0, 64);
    const Shared ones({64, 64}, f16);
    ones.store(1);
    Tile acc = zeros({64, 64}, f32);
    for (Scalar k : range(0, a.size(1), 64))
      acc = wait_for_dots(dot_async(a.load({all, slice(k, 64)}) * 2, ones, acc), pending);
    c.store({all, all}, wait_for_dots(acc));
  });
  const Tensor a = small_integers({64, 256}, f16, 7), c = Tensor::empty({64, 64}, f32);
  scaled.launch({}, a, c, 1);
  EXPECT_EQ(values_of(c), product_of(a, filled({256, 64}, f16, 2)));
  EXPECT_THAT(scaled.compile({.target = "sm_90a"}, a, c, 1).ptx(), Not(HasSubstr("wgmma.wait_group.sync.aligned 1")));
}

TEST(Explicit, AWaitAlsoServesAResultThatDoesNotPassThroughIt) {
  const Kernel two("two", [](View c) {
    const Shared ones({64, 64}, f16);
    ones.store(1);
    const Tile first = dot_async(ones, ones, zeros({64, 64}, f32));
    const Tile second = wait_for_dots(dot_async(ones, ones, full({64, 64}, 1, f32)));
    const Tile doubled = first * 2;
    c.store({slice(0, 64), slice(0, 64)}, doubled + second);
  });
  const Tensor c = Tensor::empty({64, 64}, f32);
  two.launch({}, c);
  EXPECT_THAT(values_of(c), testing::Each(2 * 64 + 65));
}

TEST(Pipeline, ProductsByDifferentInstructionsShareATotal) {
  const Kernel mixed("mixed", [](View a, View c, Scalar rounds) {
    const Slice all = slice(0, 64);
    const auto add = [&](const Slice& k, const Tile& total) {
      return dot(a.load({all, k}), a.load({all, k}).transpose(), total);
    };
    Tile acc = zeros({64, 64}, f32);
    for (Scalar round : range(rounds)) {
      acc = add(slice(128 + round * 8, 8), acc);
      for (Scalar k : range(0, 128, 64)) acc = add(slice(k, 64), acc);
    }
    c.store({all, all}, add(slice(136, 8), acc));
  });
  const Tensor a = small_integers({64, 144}, f16, 8), c = Tensor::empty({64, 64}, f32);
  mixed.launch({}, a, c, 1);
  EXPECT_EQ(values_of(c), product_of(a, a.transpose(0, 1)));
}

TEST(Pipeline, AChainedProductRunsATurnLateForAnyNumberOfTurns) {
  const Kernel chain("chain", [](View a, View b, View c, View total, bool is_transposed) {
    const Slice rows = slice(0, 128), all = slice(0, 32);
    const Tile kept = a.load({rows, all});
    Tile sum = total.load({rows, all});
    for (Scalar k : range(0, b.size(0), 32)) {
      const Slice n = slice(k, 32);
      const Tile first = dot(kept, b.load({n, all}).transpose()).to(f16);
      sum = dot(first, is_transposed ? c.load({all, n}).transpose() : c.load({n, all}), -sum);
    }
    total.store({rows, all}, sum);
  });
  const Tensor a = small_integers({128, 32}, f16, 1), b = small_integers({160, 32}, f16, 2);
  for (const bool is_transposed : {false, true}) {
    const Tensor c = small_integers({160, 32}, f16, 3, is_transposed), given = is_transposed ? c.transpose(0, 1) : c;
    std::vector<double> expected = values_of(small_integers({128, 32}, f32, 4));
    for (int64_t keys = 0; keys <= 160; keys += 32) {
      for (const bool roles : {false, true}) {
        const Tensor total = small_integers({128, 32}, f32, 4);
        const LaunchOptions options = {.warps = 8, .stages = roles ? 2 : 3, .roles = roles};
        chain.launch(options, a, b.slice(0, 0, keys), given, total, is_transposed);
        EXPECT_EQ(values_of(total), expected) << keys;
      }
      if (keys == 160) break;
      const Tensor first = Tensor::from(product_of(a, b.slice(0, keys, keys + 32).transpose(0, 1))).reshape({128, 32});
      const std::vector<double> term = product_of(first, c.slice(0, keys, keys + 32));
      std::ranges::transform(term, expected, expected.begin(), std::minus());
    }
    const CompileOptions hopper = {.target = "sm_90a", .warps = 8, .stages = 3};
    EXPECT_THAT(chain.compile(hopper, a, b, given, Tensor::empty({128, 32}, f32), is_transposed).ptx(),
                testing::HasSubstr("wgmma.wait_group.sync.aligned 1;"));
  }
}

TEST(Pipeline, AChainedProductMayGatherByWhatFeedsTheFirst) {
  const Kernel chain("chain", [](View a, View ids, View table, View out) {
    const Slice rows = slice(0, 64), all = slice(0, 32);
    const Tile kept = a.load({rows, all});
    Tile sum = zeros({64, 32}, f32);
    for (Scalar k : range(0, ids.size(0), 32)) {
      const Tile id = ids.load({slice(k, 32)});
      const Tile first = dot(kept, (table.load({slice(k, 32), all}) * (id >= 0).unsqueeze(1)).transpose());
      sum = dot(first.to(f16), table.load({id, all}), sum);
    }
    out.store({rows, all}, sum);
  });
  std::vector<int32_t> reversed(128);
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  const Tensor a = small_integers({64, 32}, f16, 1), table = small_integers({128, 32}, f16, 2);
  const Tensor first = Tensor::from(product_of(a, table.transpose(0, 1))).reshape({64, 128});
  for (const bool roles : {false, true}) {
    const Tensor out = Tensor::zeros({64, 32}, f32);
    chain.launch({.stages = 3, .roles = roles}, a, Tensor::from(reversed), table, out);
    EXPECT_EQ(values_of(out), product_of(first, table.as_strided({128, 32}, {-32, 1}, 127 * 32)));
  }
}

TEST(Pipeline, TotalsInFlightMayLaterBeTransposedOrReshaped) {
  const Kernel linked("linked", [](View a, View b, View c, View d) {
    const Slice all = slice(0, 64), twice = slice(0, 128);
    Tile first = zeros({64, 64}, f32), second = first, tall = zeros({128, 64}, f32);
    for (Scalar k : range(0, a.size(1), 16)) {
      const Tile x = a.load({all, slice(k, 16)}), y = b.load({slice(k, 16), all});
      first = dot(x, y, first);
      second = dot(y.transpose(), x.transpose(), second);
    }
    c.store({all, all}, first * 2 - second.transpose());
    for (Scalar k : range(0, a.size(1), 16))
      tall = dot(a.load({twice, slice(k, 16)}), b.load({slice(k, 16), all}), tall);
    Tile wide = tall.reshape({64, 128});
    for (Scalar k : range(64, 96, 16)) wide = dot(a.load({all, slice(k, 16)}), b.load({slice(k, 16), twice}), wide);
    d.store({all, twice}, wide);
  });
  const Tensor a = small_integers({128, 64}, f16, 9), b = small_integers({64, 64}, f16, 10);
  const Tensor c = Tensor::empty({64, 64}, f32), d = Tensor::empty({64, 128}, f32);
  linked.launch({}, a, b, c, d);
  EXPECT_EQ(values_of(c), product_of(a.slice(0, 0, 64), b));
  EXPECT_EQ(values_of(d), product_of(a, b));
}

TEST(Pipeline, ViewsForWhoseMapsALaunchHasNoRoomGoWithout) {
  const Kernel grouped("grouped", [](std::vector<View> inputs, std::vector<View> outputs) {
    const Slice all = slice(0, 16);
    for (size_t group = 0; group < inputs.size(); ++group) {
      Tile acc = zeros({16, 16}, f32);
      for (Scalar k : range(0, 32, 16)) {
        const Tile x = inputs[group].load({all, slice(k, 16)});
        acc = dot(x, x.transpose(), acc);
      }
      outputs[group].store({all, all}, acc);
    }
  });
  std::vector<Tensor> inputs, outputs;
  for (int group = 0; group < 16; ++group) {
    inputs.push_back(filled({16, 32}, f16, group));
    outputs.push_back(Tensor::empty({16, 16}, f32));
  }
  grouped.launch({.warps = 1}, inputs, outputs);
  for (int group = 0; group < 16; ++group) EXPECT_THAT(values_of(outputs[group]), Each(32 * group * group));
}

TEST(Pipeline, TilesThatAreNotPowersOfTwo) {
  const Tensor a = small_integers({96, 240}, f16, 7), b = small_integers({240, 80}, f16, 8, true),
               c = Tensor::empty({96, 80}, f32);
  for (const int warps : {1, 4}) {
    gemm.launch({.grid = {2, 2}, .warps = warps}, a, b, c, 48, 40, 96);
    EXPECT_EQ(values_of(c), product_of(a, b));
  }
}

TEST(Explicit, CheckedModeFindsAMissingWait) {
  if (Device::best().is_cuda() || std::getenv("KILN_CHECK") == nullptr) GTEST_SKIP() << "needs checked mode";
  const Kernel hasty("hasty", [](View x, View out) {
    const Shared tile({64, 64}, f16);
    const Barrier landed;
    const Indices all = {slice(0, 64), slice(0, 64)};
    tile.copy_async(x, all, landed);
    landed.arrive();
    out.store(all, tile.load());
    landed.wait();
  });
  for (const char* target : {"sm_80", "sm_90a"}) {
    const Device device = Device::cpu().with_target(target);
    EXPECT_THAT([&] { hasty.launch({}, Tensor::zeros({64, 64}, f16, device), Tensor::zeros({64, 64}, f16, device)); },
                throws<Error>("pipeline_test.cpp"));
  }
}

TEST(Explicit, CheckedModeFindsACopyAfterItsTurnsArrival) {
  if (Device::best().is_cuda() || std::getenv("KILN_CHECK") == nullptr) GTEST_SKIP() << "needs checked mode";
  const Kernel late("late", [](View x, View out, bool is_alone) {
    const Shared first({64, 64}, f16), second({64, 64}, f16);
    const Barrier landed;
    const Indices all = {slice(0, 64), slice(0, 64)};
    if (!is_alone) first.copy_async(x, all, landed);
    landed.arrive();
    second.copy_async(x, all, landed);
    landed.wait();
    out.store(all, is_alone ? second.load() : first.load() + second.load());
  });
  for (const char* target : {"sm_80", "sm_90a"}) {
    const Device device = Device::cpu().with_target(target);
    const Tensor x = Tensor::zeros({64, 64}, f16, device), out = Tensor::zeros({64, 64}, f16, device);
    for (const bool is_alone : {false, true})
      EXPECT_THAT([&] { late.launch({}, x, out, is_alone); }, throws<Error>("pipeline_test.cpp")) << target;
  }
}

TEST(Explicit, WhatIsDecodedIntoSharedMemoryIsReadOnce) {
  const Kernel widen("widen", [](View out) {
    const Shared words({1024}, u32), bytes({4096}, u8);
    words.store(arange(1024).to(u32));
    bytes.store(words.load().bitcast(u8) + 1);
    out.store({slice(0, 4096)}, bytes.load());
  });
  const Tensor out = Tensor::empty({4096}, u8);
  widen.launch({}, out);
  EXPECT_EQ(values_of(out.slice(0, 1028, 1032)), (std::vector<double>{2, 2, 1, 1}));
  // Each of 128 threads has 8 of the words, and 2 vectors of the bytes.
  EXPECT_LE(occurrences(widen.compile({.target = "sm_80"}, out).ptx(), "ld.shared"), 8 + 2);
}

TEST(Explicit, MistakesNameTheLine) {
  // clang-format off
  expect_refused<ValueError>([](View) { Shared({8, 8}, f16, 0); }, "1 to 32 slots, not 0");
  expect_refused<ValueError>([](View) { Shared({}, f16); }, "needs an axis");
  expect_refused<ValueError>([](View) { Shared({8}, f16).transpose(); }, "needs two axes");
  expect_refused<ValueError>([](View) { Barrier(2)[arange(2)]; }, "a turn is a scalar");
  expect_refused<TypeError>([](View x) { Shared({8}, f16).copy_async(x, {0, slice(0, 8)}, Barrier()); }, "cannot convert the view's f32 to f16[8]");
  expect_refused<ValueError>([](View x) { Shared({8}, f32).copy_async(x, {0, slice(0, 4)}, Barrier()); }, "select [4], and the shared tile is f32[8]");
  expect_refused<ValueError>([](View) { Shared a({8}, f16), b({8}, f16); if_(true, [&] { a = b; }); }, "not run-time values");
  // clang-format on
}

}  // namespace
}  // namespace kiln::test
