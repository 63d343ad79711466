// Groups of warps with work of their own, and clusters of programs: as launch options, and at the explicit level.
#include "examples/tutorials/10_attention.h"
#include "tests/support/gemms.h"
#include "tests/support/tracing.h"

namespace kiln::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::HasSubstr;
using testing::Not;

const Kernel divided("divided", [](View a, View b, View c, int bm, int bn, int bk) {
  constexpr int slots = 3;
  const Slice m = slice(program_id(0) * bm, bm), n = slice(program_id(1) * bn, bn);
  const Scalar turns = cdiv(a.size(1), bk);
  const Barrier landed(slots), freed = Barrier::across_cluster(slots);
  const Shared left({bm, bk}, a.dtype(), slots), right({bk, bn}, b.dtype(), slots);
  start_role({.warps = 1, .registers = 56}, [&] {
    for (Scalar turn : range(turns)) {
      if_(turn >= slots, [&] { freed[turn - slots].wait(); });
      left[turn].copy_async(a, {m, slice(turn * bk, bk)}, landed[turn]);
      right[turn].multicast_async(b, {slice(turn * bk, bk), n}, landed[turn]);
      landed[turn].arrive();
    }
  });
  Tile acc = zeros({bm, bn}, f32);
  for (Scalar turn : range(turns)) {
    landed[turn].wait();
    acc = dot(left[turn], right[turn], acc);
    freed[turn].arrive();
  }
  c.store({m, n}, acc);
});

std::string large_ptx(const Kernel& kernel, const CompileOptions& options) {
  const Tensor x = Tensor::empty({4096, 4096}, f16, Device::meta()), y = Tensor::empty(x.shape(), f16, x.device());
  const CompiledKernel compiled = kernel.compile(options, x, x, y, 128, 256, 64);
  if (const auto resources = compiled.resources()) EXPECT_EQ(resources->spill_store_bytes, 0);
  return compiled.ptx();
}

TEST(Roles, TakeOverALoopsLoadsForAnyNumberOfStagesAndOfTurns) {
  for (const int stages : {0, 1, 2, 5}) {
    for (const int64_t k : {8, 64, 232})
      check_product(gemm, {.grid = {2, 2}, .stages = stages, .roles = true}, small_integers({72, k}, f16, 1),
                    small_integers({k, 40}, f16, 2));
  }
  check_product(gemm, {.roles = true}, Tensor::empty({4, 0}, f16), Tensor::empty({0, 4}, f16));
}

TEST(Roles, AnyDTypeAlignmentAndNumberOfWarps) {
  const Tensor a = small_integers({70, 116}, f16, 5), b = small_integers({116, 48}, f16, 6);
  check_product(gemm, {.grid = {2, 2}, .warps = 1, .roles = true}, a, b);
  check_product(gemm, {.grid = {2, 2}, .warps = 8, .roles = true}, a.slice(1, 1, 102), b.slice(0, 0, 101));
  for (const DType dtype : {e4m3, f32})
    check_product(gemm, {.grid = {2, 2}, .roles = true}, small_integers({80, 112}, dtype, 3),
                  small_integers({112, 48}, dtype, 4, true));
}

TEST(Roles, GoOnAcrossTheTilesOfAPersistentKernel) {
  for (const int cluster : {1, 2}) {
    for (const int64_t k : {16, 160}) {
      for (const int64_t programs : {2, 4, 14})
        check_product(persistent, {.grid = {programs}, .roles = true, .cluster = cluster},
                      small_integers({136, k}, f16, 7), small_integers({k, 72}, f16, 8), f16);
    }
  }
}

TEST(Roles, GiveTheirRegistersToTheProducts) {
  EXPECT_THAT(large_ptx(persistent, {.target = "sm_90a", .warps = 8, .roles = true}),
              AllOf(HasSubstr(".reqntid 384"), HasSubstr(".maxnreg 168"),
                    HasSubstr("setmaxnreg.dec.sync.aligned.u32 40;"), HasSubstr("setmaxnreg.inc.sync.aligned.u32 232;"),
                    HasSubstr("wgmma.wait_group.sync.aligned 1;"), Not(HasSubstr("multicast"))));
}

TEST(Roles, AGemmWrittenWithAProducer) {
  for (const int cluster : {1, 2}) {
    for (const int64_t k : {16, 100, 232})
      check_product(divided, {.grid = {2, 2}, .cluster = cluster}, small_integers({72, k}, f16, 1),
                    small_integers({k, 40}, f16, 2));
  }
}

TEST(Roles, AProductIsOverBeforeTheNextLineFreesItsSlot) {
  const Kernel mixed("mixed", [](View a, View b, View c, int bm, int bn, int bk) {
    const Slice m = slice(0, bm), n = slice(0, bn);
    const Scalar turns = cdiv(a.size(1), bk);
    const Barrier landed(2), freed(2);
    const Shared left({bm, bk}, f16, 2);
    start_role({}, [&] {
      for (Scalar turn : range(turns)) {
        if_(turn >= 2, [&] { freed[turn - 2].wait(); });
        left[turn].copy_async(a, {m, slice(turn * bk, bk)}, landed[turn]);
        landed[turn].arrive();
      }
    });
    Tile acc = zeros({bm, bn}, f32);
    for (Scalar turn : range(turns)) {
      landed[turn].wait();
      acc = dot(left[turn], b.load({slice(turn * bk, bk), n}), acc);
      freed[turn].arrive();
    }
    c.store({m, n}, acc);
  });
  check_product(mixed, {}, small_integers({64, 256}, f16, 1), small_integers({256, 32}, f16, 2));
}

TEST(Roles, ThreadsFenceTheirOwnReadsBeforeTheyFreeASlotForTma) {
  const Tensor x = Tensor::empty({512, 512}, f16, Device::meta()), y = Tensor::empty(x.shape(), f16, x.device());
  const auto ptx_for = [&](const char* target) {
    return gemm.compile({.target = target, .roles = true}, x, x, y, 64, 64, 64).ptx();
  };
  const auto fences = testing::ContainsRegex("mma[^$]*fence.proxy.async[^$]*mbarrier.arrive");
  EXPECT_THAT(ptx_for("sm_90"), fences);
  EXPECT_THAT(ptx_for("sm_90a"), Not(fences));
}

TEST(Roles, TheSoftmaxRunsBesideTheSecondProduct) {
  const Tensor x = Tensor::empty({8, 4096, 128}, f16, Device::meta()), y = Tensor::empty(x.shape(), f16, x.device());
  for (const bool roles : {false, true}) {
    const CompileOptions options = {.target = "sm_90a", .warps = 8, .stages = 3, .roles = roles};
    // In one basic block, which a label would end.
    EXPECT_THAT(tutorial::attend.compile(options, x, x, x, y, false, 128, 128, 128).ptx(),
                testing::ContainsRegex("ex2[^$]*wgmma.wait_group.sync.aligned 0;"));
  }
}

TEST(Roles, WithoutThemChainedProductsLeaveRoomForASecondProgram) {
  const Tensor x = Tensor::empty({8, 4096, 64}, f16, Device::meta()), y = Tensor::empty(x.shape(), f16, x.device());
  const auto shared_bytes = [&](int stages, bool roles) {
    return tutorial::attend
        .compile({.target = "sm_90a", .stages = stages, .roles = roles}, x, x, x, y, false, 64, 64, 128)
        .shared_bytes();
  };
  EXPECT_EQ(shared_bytes(0, false), shared_bytes(2, false));
  EXPECT_EQ(shared_bytes(0, true), shared_bytes(4, true));
}

TEST(Roles, PassTilesAlongAndReduceAmongThemselves) {
  const Kernel relay("relay", [](View x, View out, Scalar added) {
    const Slice all = slice(0, 256);
    const Tile first = x.load({0, all});
    const Shared centred({256}, f32, 2), doubled({256}, f32, 2);
    const Barrier has_centred(2), has_doubled(2), is_done(2);
    start_role({.warps = 2}, [&] {
      for (Scalar row : range(x.size(0))) {
        if_(row >= 2, [&] { is_done[row - 2].wait(); });
        const Tile values = x.load({row, all});
        centred[row].store(values - values.max() + first);
        has_centred[row].arrive();
      }
    });
    start_role({.warps = 8}, [&] {
      for (Scalar row : range(x.size(0))) {
        has_centred[row].wait();
        const Tile values = centred[row].load();
        doubled[row].store(2 * values + values.min() + added);
        has_doubled[row].arrive();
      }
    });
    for (Scalar row : range(x.size(0))) {
      has_doubled[row].wait();
      out.store({row}, doubled[row].load().sum());
      is_done[row].arrive();
    }
  });
  const Tensor x = small_integers({7, 256}, f32, 1), out = Tensor::zeros({7}, f32);
  relay.launch({}, x, out, 3);
  EXPECT_THAT(relay.compile({.target = "sm_90a"}, x, out, 3).ptx(), testing::ContainsRegex("mbarrier.init[^;]*, 64;"));
  const std::vector<double> values = values_of(x);
  std::vector<double> expected(7);
  for (size_t row = 0; row < expected.size(); ++row) {
    const auto given = std::span(values).subspan(row * 256, 256);
    std::vector<double> centred(256);
    for (size_t at = 0; at < 256; ++at) centred[at] = given[at] - std::ranges::max(given) + values[at];
    expected[row] = 2 * std::reduce(centred.begin(), centred.end()) + 256 * (std::ranges::min(centred) + 3);
  }
  EXPECT_EQ(values_of(out), expected);
}

TEST(Roles, SeeEarlierStoresAndEndByThemselves) {
  const Kernel apart("apart", [](View x) {
    const Slice all = slice(0, 64);
    x.store({0, all}, 1);
    start_role({.warps = 1}, [&] {
      x.store({1, all}, x.load({0, all}) + 1);
      return_if(x.size(0) > 0);
      x.store({1, all}, -1);
    });
    x.store({2, all}, 3);
  });
  const Tensor x = Tensor::zeros({3, 64}, f32);
  apart.launch({}, x);
  for (int64_t row = 0; row < 3; ++row) EXPECT_THAT(values_of(x.slice(0, row, row + 1)), Each(row + 1));
}

TEST(Roles, BarriersThatCanNeverCompleteAreReportedWithTheirLines) {
  constexpr int line = __LINE__;
  const Kernel stuck("stuck", [](View x) {
    const Barrier first, second;
    start_role({}, [&] {
      first.wait();
      second.arrive();
    });
    second.wait();
    first.arrive();
    x.store({0}, 1);
  });
  const auto at = [](int number) { return throws<Error>("role_test.cpp:" + std::to_string(number)); };
  for (const char* target : {"sm_75", "sm_80", "sm_90a"}) {
    EXPECT_THAT([&] { stuck.launch({}, Tensor::zeros({1}, f32, Device::cpu().with_target(target))); },
                AllOf(throws<Error>("deadlock"), at(line + 4), at(line + 7)));
  }
}

TEST(Roles, CheckedModeFindsARaceBetweenThem) {
  if (Device::best().is_cuda() || std::getenv("KILN_CHECK") == nullptr) GTEST_SKIP() << "needs checked mode";
  const Kernel racing("racing", [](View x) {
    const Shared tile({64}, f32);
    tile.store(1);
    start_role({}, [&] { tile.store(2); });
    x.store({slice(0, 64)}, tile.load());
  });
  EXPECT_THAT([&] { racing.launch({}, Tensor::zeros({64}, f32)); }, throws<Error>("race"));
}

TEST(Roles, MistakesNameTheLine) {
  // clang-format off
  expect_refused<ValueError>([](View) { start_role({.warps = 3}, [] {}); }, "cannot have 3 warps");
  expect_refused<ValueError>([](View) { start_role({.registers = 20}, [] {}); }, "cannot have 20 registers");
  expect_refused<ValueError>([](View) { start_role({.warps = 16, .registers = 248}, [] {}); }, "fewer than 24 registers");
  expect_refused<ValueError>([](View) { start_role({.warps = 16}, [] {}); start_role({.warps = 16}, [] {}); }, "now has 36 warps");
  expect_refused<ValueError>([](View x) { if_(x.size(0) > 1, [] { start_role({}, [] {}); }); }, "outside every loop");
  expect_refused<ValueError>([](View) { start_role({}, [] { start_role({}, [] {}); }); }, "outside every loop");
  expect_refused<ValueError>([](View x) { return_if(x.size(0) > 1); start_role({}, [] {}); }, "might never start");
  expect_refused<ValueError>([](View) { Barrier().wait(); }, "nothing arrives at the barrier");
  expect_refused<ValueError>([](View x) { const Barrier b; Shared({64}, f32).copy_async(x, {0, slice(0, 64)}, b); b.wait(); }, "nothing arrives");
  expect_refused<ValueError>([](View) { Tile t = zeros({4}, f32); start_role({}, [&] { t += 1; }); }, "cannot assign to a tile");
  // clang-format on
}

TEST(Clusters, ShareTheLoadsThatAllTheirProgramsMake) {
  for (const int cluster : {2, 4}) {
    for (const int64_t k : {8, 232})
      check_product(gemm, {.grid = {4, 2}, .cluster = cluster}, small_integers({136, k}, f16, 1),
                    small_integers({k, 40}, f16, 2, true));
  }
  for (const Kernel& kernel : {gemm, persistent, divided}) {
    EXPECT_THAT(large_ptx(kernel, {.target = "sm_90a", .warps = 8, .cluster = 2}),
                AllOf(HasSubstr(".reqnctapercluster 2"), HasSubstr(".multicast::cluster")));
  }
}

TEST(Clusters, ReadASharedFactorOnce) {
  const Device device = Device::cpu().with_target("sm_90a");
  const Tensor a = Tensor::zeros({128, 128}, f16, device), b = Tensor::zeros({128, 32}, f16, device);
  const auto sectors = [&](int cluster) {
    const Tensor c = Tensor::empty({128, 32}, f32, device);
    return profile([&] { gemm.launch({.grid = {2}, .cluster = cluster}, a, b, c, 64, 32, 32); })
        .total.global_load_sectors;
  };
  EXPECT_EQ(sectors(1) - sectors(2), b.numel() * 2 / 32);
}

TEST(Clusters, ShareNothingIfTheirProgramsMayTakeDifferentTurns) {
  for (const bool reads_its_result : {false, true}) {
    const Kernel uneven("uneven", [=](View a, View b, View c, int bm, int bn, int bk) {
      const Slice m = slice(program_id(0) * bm, bm), n = slice(0, bn);
      const Scalar more = reads_its_result ? Scalar(abs(c.load({0, 0})).to(i64)) : program_id(0);
      Tile acc = zeros({bm, bn}, f32);
      for (Scalar k : range(0, a.size(1) + more * bk, bk))
        acc = dot(a.load({m, slice(k, bk)}), b.load({slice(k, bk), n}), acc);
      c.store({m, n}, acc);
    });
    check_product(uneven, {.grid = {2}, .cluster = 2}, small_integers({128, 96}, f16, 1),
                  small_integers({96, 32}, f16, 2));
    EXPECT_THAT(large_ptx(uneven, {.target = "sm_90a", .warps = 8, .cluster = 2}), Not(HasSubstr("cluster.arrive")));
  }
}

TEST(Clusters, AMulticastThatTheirProgramsMayMakeDifferentlyIsEachOnesOwnCopy) {
  using Fetch = std::function<void(const std::function<void(Scalar)>&)>;
  const auto check = [](const Fetch& fetch, int first_of_second_program, bool is_shared) {
    const Kernel copy("copy", [&](View x, View out) {
      const Barrier landed;
      const Shared tile({8, 64}, f32);
      fetch([&](const Scalar& row) { tile.multicast_async(x, {slice(row, 8), slice(0, 64)}, landed); });
      landed.arrive();
      landed.wait();
      out.store({program_id(0), slice(0, 8), slice(0, 64)}, tile.load());
    });
    const Tensor x = counting({16, 64}, f32), out = Tensor::empty({2, 8, 64}, f32);
    copy.launch({.grid = {2}, .cluster = 2}, x, out);
    EXPECT_EQ(values_of(out.slice(0, 0, 1)), values_of(x.slice(0, 0, 8)));
    EXPECT_EQ(values_of(out.slice(0, 1, 2)),
              values_of(x.slice(0, first_of_second_program, first_of_second_program + 8)));
    EXPECT_EQ(copy.compile({.target = "sm_90a", .cluster = 2}, x, out).ptx().find(".multicast") != std::string::npos,
              is_shared);
  };
  const auto carried = [](const Scalar& turns, const Scalar& last) {
    Scalar row = 0;
    for (const Scalar turn : range(turns)) {
      row += 8;
      break_if(turn == last);
    }
    return Scalar(row - 8);
  };
  check([](const auto& from) { from(program_id(0) * 8); }, 8, false);
  check([](const auto& from) { if_(program_id(0) == 0, [&] { from(0); }, [&] { from(8); }); }, 8, false);
  check([&](const auto& from) { from(carried(program_id(0) + 1, 5)); }, 8, false);
  check([&](const auto& from) { from(carried(num_programs(0), program_id(0))); }, 8, false);
  check([&](const auto& from) { from(carried(num_programs(0), program_id(1))); }, 0, true);
  check([](const auto& from) { if_(program_id(0) / 2 == 0, [&] { from(0); }, [&] { from(8); }); }, 0, true);
}

TEST(Clusters, MistakesAreRefused) {
  const Kernel idle("idle", [] {});
  EXPECT_THAT([&] { idle.launch({.grid = {3}, .cluster = 2}); }, throws<ValueError>("multiple of the cluster's 2"));
  EXPECT_THAT([&] { idle.launch({.grid = {3}, .cluster = 3}); }, throws<ValueError>("use 1, 2, 4 or 8"));
  // clang-format off
  expect_refused<ValueError>([](View x) { if_(x.size(0) > 1, [] { Barrier::across_cluster(); }); }, "outside every loop");
  expect_refused<ValueError>([](View x) { Barrier::across_cluster(); return_if(x.size(0) > 1); }, "end together");
  expect_refused<ValueError>([](View x) { return_if(x.size(0) > 1); Barrier::across_cluster(); }, "end together");
  // clang-format on
}

}  // namespace
}  // namespace kiln::test
