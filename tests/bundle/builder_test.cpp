// Building and recording bundles, and which variant a call then gets.
#include <kiln/warm_up.h>

#include <random>
#include <thread>

#include "tests/support/gemms.h"
#include "tests/support/tuning.h"

namespace kiln::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr int64_t two_to_31 = int64_t{1} << 31;

const Kernel twice("twice", [](View x, View y, int block) {
  const Slice i = slice(program_id(0) * block, block);
  y.store({i}, 2 * x.load({i}));
});

const Kernel copy_2d("copy_2d", [](View x, View y) { y.store(whole({8, 16}), x.load(whole({8, 16}))); });

Tensor meta(const Shape& shape, DType dtype = f32) { return Tensor::empty(shape, dtype, Device::meta()); }
Bundle built(const BundleBuilder& builder) { return Bundle::from_bytes(builder.to_bytes()); }

/// The same for two launches only if they run the same code.
Counters counters_of(const std::function<void()>& work) { return profile(work).total; }

TEST(BundleVariant, TheMostSpecialisedThatIsRightIsPicked) {
  const Tensor x = counting({1028}, f32).to(Device::cpu()), y = Tensor::empty({1028}, f32, Device::cpu());
  BundleBuilder builder({"sm_90a"});
  builder.add_general(twice, {}, x, y, 1024);
  builder.add(twice, {}, meta({1024}), meta({1024}), 1024);
  builder.add(twice, {}, meta({3}), meta({3}), 1024);
  const Bundle bundle = built(builder);
  for (const int64_t size : {1028, 1027}) {
    const Tensor in = x.slice(0, 0, size), out = y.slice(0, 0, size);
    EXPECT_EQ(counters_of([&] { bundle.launch("twice", {}, in, out, 1024); }),
              counters_of([&] { twice.launch({}, in, out, 1024); }));
  }
  const Counters vectors = counters_of([&] { bundle.launch("twice", {}, x, y, 1024); });
  const Counters singles = counters_of([&] { bundle.launch("twice", {}, x.slice(0, 1, 1028), y, 1024); });
  EXPECT_EQ(singles.global_load_requests, 4 * vectors.global_load_requests);
  EXPECT_EQ(values_of(y)[1023], 2048);
}

TEST(BundleVariant, TheOffsetWidthFollowsTheArguments) {
  const Tensor far = Tensor::empty({two_to_31 + 16}, u8).as_strided({3}, {two_to_31 / 2});
  const Tensor near = Tensor::empty({48}, u8).as_strided({3}, {16}), source = Tensor::from<uint8_t>({1, 2, 3});
  BundleBuilder narrow, wide;
  narrow.add(twice, {}, source, near, 32);
  wide.add(twice, {}, source, far, 32);
  EXPECT_THAT([&] { built(narrow).launch("twice", {}, source, far, 32); },
              throws<MissingVariantError>("but argument 2 needs 64-bit offsets\n"));
  built(wide).launch("twice", {}, source, near, 32);
  EXPECT_THAT(near.to_vector<uint8_t>(), ElementsAre(2, 4, 6));
  narrow.merge(built(wide));
  built(narrow).launch("twice", {}, source, far, 32);
  EXPECT_THAT(far.to_vector<uint8_t>(), ElementsAre(2, 4, 6));
}

TEST(BundleVariant, AMissingOneIsDescribed) {
  BundleBuilder builder({"sm_75"});
  builder.add(twice, {}, meta({64}), meta({64}), 64);
  builder.add(twice, {}, meta({64}, f16), meta({64}, f16), 64);
  const Tensor x = Tensor::zeros({64}, f32, Device::parse("cpu:sm_80"));
  EXPECT_THAT([&] { built(builder).launch("twice", {}, x, x.slice(0, 0, 3), 64); },
              throws<MissingVariantError>(R"(twice: the bundle has no variant for this call
  the call:    sm_80, 4 warps: (f32[16B:1] {aligned, regular, 32-bit offsets}, f32[any:1] {aligned, regular, 32-bit offsets}, 64)
  the nearest: sm_75, 4 warps: (f32[16B:1] {aligned, apart, regular, 32-bit offsets}, f32[16B:1] {aligned, apart, regular, 32-bit offsets}, 64)
  but argument 1 may overlap itself or another argument,
  and argument 2 may overlap itself or another argument,
  and argument 2 has a size on axis 0 that is no multiple of 16 bytes
Add this call)"));
  built(builder).launch("twice", {.grid = {0}}, x.slice(0, 0, 0), x.slice(0, 0, 0), 64);  // Needs none.
}

TEST(BundleVariant, WhateverIsAcceptedIsRight) {
  std::mt19937 random(1);
  const auto one_of = [&](const Shape& values) { return values[random() % values.size()]; };
  const Tensor source = counting({2048}, f32);
  const auto random_view = [&] {
    return source.as_strided({one_of({1, 4, 7, 8}), one_of({1, 5, 8, 16})},
                             {one_of({0, 1, 16, 17, 32, -16}), one_of({1, 1, 1, 2, 8, -1})}, one_of({512, 512, 513}));
  };
  const Tensor out = Tensor::empty({8, 16}, f32);
  int accepted = 0, refused = 0;
  for (int round = 0; round < 30; ++round) {
    BundleBuilder builder;
    const Tensor example = random_view();
    round == 0 ? builder.add_general(copy_2d, {}, example, out) : builder.add(copy_2d, {}, example, out);
    const Bundle bundle = built(builder);
    for (int call = 0; call < 40; ++call) {
      const Tensor x = call == 0 ? example : random_view();
      try {
        bundle.launch("copy_2d", {}, x, out);
      } catch (const MissingVariantError& error) {
        ASSERT_TRUE(call > 0 && round > 0) << error.what();
        ++refused;
        continue;
      }
      ++accepted;
      std::vector<double> expected(out.numel());
      const std::vector<double> values = values_of(x);
      for (int64_t at = 0; at < x.numel(); ++at) expected[at / x.size(1) * 16 + at % x.size(1)] = values[at];
      ASSERT_EQ(values_of(out), expected) << bundle.describe();
    }
  }
  EXPECT_GT(accepted, 150);
  EXPECT_GT(refused, 150);
}

TEST(BundleVariant, AGeneralOneServesEveryRankAndProducts) {
  const Kernel bump("bump", [](View x) { x.store({}, x.load({}) + 1); });
  const Tensor one = filled({}, i32, 1), c = Tensor::empty({50, 30}, f32);
  const Tensor a = small_integers({50, 41}, f16, 1), b = small_integers({41, 30}, f16, 2, true);
  BundleBuilder builder;
  builder.add_general(bump, {}, one);
  builder.add_general(gemm, {}, a, a, c, 64, 32, 32);
  built(builder).launch("bump", {}, one);
  built(builder).launch("gemm", {}, a, b, c, 64, 32, 32);
  EXPECT_THAT(values_of(one), ElementsAre(2));
  EXPECT_EQ(values_of(c), product_of(a, b));
}

TEST(BundleVariant, ADeviceTakesTheNewestTargetThatItCanRun) {
  int traced = 0;
  const Kernel which("which", [&](View x) { x.store({0}, traced); });
  BundleBuilder builder;
  for (const auto& [target, number] : {std::pair("sm_80", 80), {"sm_89", 89}, {"sm_90a", 90}}) {
    traced = number;
    builder.add(which, {.target = target}, meta({1}, i32));
  }
  const auto picked_on = [bundle = built(builder)](const char* target) {
    const Tensor x = Tensor::zeros({1}, i32, Device::cpu().with_target(target));
    bundle.launch("which", {}, x);
    return x.to_vector<int>()[0];
  };
  EXPECT_EQ(picked_on("sm_86"), 80);
  EXPECT_EQ(picked_on("sm_90"), 89);
  EXPECT_EQ(picked_on("sm_90a"), 90);
  EXPECT_EQ(picked_on("sm_120a"), 89);
  EXPECT_THAT([&] { picked_on("sm_75"); }, throws<MissingVariantError>("sm_80, sm_89, sm_90a, and none runs"));
}

TEST(BundleVariant, RolesAndClustersRun) {
  const Tensor a = small_integers({128, 64}, f16, 1), b = small_integers({64, 32}, f16, 2);
  const Tensor c = Tensor::empty({128, 32}, f32);
  BundleBuilder builder;
  builder.add(persistent, {.stages = 2, .roles = true, .cluster = 2}, a, b, c, 64, 32, 32);
  built(builder).launch("persistent", {.grid = {2}, .stages = 2, .roles = true, .cluster = 2}, a, b, c, 64, 32, 32);
  EXPECT_EQ(values_of(c), product_of(a, b));
}

TEST(BundleBuilder, AVariantThatDoesNotFitOneTargetIsNotAdded) {
  const Tensor a = meta({1024, 1024}, f16), b = meta({1024, 1024}, f16), c = meta({1024, 1024});
  BundleBuilder builder({"sm_80", "sm_86"});
  EXPECT_THAT([&] { builder.add(gemm, {.stages = 4}, a, b, c, 128, 128, 64); }, throws<ValueError>("sm_86"));
  EXPECT_THAT(built(builder).kernel_names(), ElementsAre());

  builder.add(gemm, {.target = "sm_80", .stages = 4}, a, b, c, 128, 128, 64);
  const Tensor x = Tensor::zeros({64, 64}, f16, Device::parse("cpu:sm_86"));
  EXPECT_THAT([&] { built(builder).launch("gemm", {.stages = 4}, x, x, x, 128, 128, 64); },
              throws<MissingVariantError>("none runs on this device"));
}

TEST(BundleBuilder, TheBytesDoNotDependOnOrderOrRepeats) {
  BundleBuilder first({"sm_75", "sm_80"}), second({"sm_80", "sm_75"});
  for (const int64_t size : {3, 64}) first.add(twice, {}, meta({size}), meta({size}), 64);
  for (const int64_t size : {128, 5, 64}) second.add(twice, {}, meta({size}), meta({size}), 64);
  EXPECT_EQ(occurrences(built(first).describe(), "4 warps"), 4);
  EXPECT_TRUE(first.to_bytes() == second.to_bytes());
}

Kernel filling_with(int value) {
  return {"fill", [value](View x) { x.store({0}, value); }};
}

TEST(BundleBuilder, ANameBelongsToOneKernel) {
  BundleBuilder builder({"sm_75"}), other({"sm_75"});
  builder.add(filling_with(1), {}, meta({4}));
  builder.add(filling_with(1), {}, meta({4}));  // The very same code does no harm.
  for (const DType dtype : {f32, f16}) {
    EXPECT_THAT([&] { builder.add(filling_with(2), {}, meta({4}, dtype)); },
                throws<ValueError>("fill: the bundle has another kernel of this name"));
  }
  other.add(Kernel("fill", [](View, int) {}), {}, meta({4}), 1);
  EXPECT_THAT([&] { builder.merge(built(other)); }, throws<ValueError>("different parameters"));
}

enum class Sign { plus, minus };
enum class Side { left, right };

/// With every kind of parameter. `factor` stands for an edit of its source.
Kernel scaling_by(int factor) {
  return {"scale",
          [factor](View x, const std::vector<View>& more, Scalar n, double gain, Sign sign, DType via, bool on) {
            const Indices all = {slice(0, 4), slice(0, 16)};
            const Tile sum = (x.load(all) * (factor * gain) + n.to(f32)).to(via);
            if (on) more.at(1).store(all, sign == Sign::plus ? sum : -sum);
          }};
}

/// Five variants, of which the first is the one that `only_first` leaves.
BundleBuilder with_variants(const Kernel& kernel, BundleBuilder builder, bool only_first = false) {
  const auto add = [&](const Tensor& x, const auto& number) {
    builder.add(kernel, {}, x, std::vector{meta({2}), meta({4, 16})}, number, 0.5, Sign::minus, bf16, true);
  };
  add(meta({4, 16}), 1);
  if (only_first) return builder;
  add(meta({3, 5}).transpose(0, 1), 1.0F);
  add(meta({1, 7}, f16), true);
  add(meta({4, two_to_31}), uint64_t{1} << 63);
  const Tensor x = meta({4, 16});
  builder.add_general(kernel, {.warps = 1}, x, std::vector{x, x}, 1.0, -2.0, Sign::plus, f16, true);
  return builder;
}

TEST(BundleBuilder, MergedVariantsOfAKernelThatIsAddedAreCompiledAgainFromIt) {
  const Kernel edited = scaling_by(3);
  const Bundle recorded = built(with_variants(scaling_by(2), BundleBuilder({"sm_80"})));
  const std::string expected = with_variants(edited, BundleBuilder({"sm_80"})).to_bytes();
  BundleBuilder merged_first({"sm_80"}), added_first = with_variants(edited, BundleBuilder({"sm_80"}), true);
  merged_first.merge(recorded);
  EXPECT_FALSE(merged_first.to_bytes() == expected);
  EXPECT_TRUE(with_variants(edited, merged_first, true).to_bytes() == expected);
  added_first.merge(recorded);
  EXPECT_TRUE(added_first.to_bytes() == expected);
}

TEST(BundleBuilder, MergingCodeThatMayBeAnotherKernelsIsRefusedAndChangesNothing) {
  const Bundle doubled = built(with_variants(scaling_by(2), BundleBuilder({"sm_80"})));
  BundleBuilder tripled = with_variants(scaling_by(3), BundleBuilder({"sm_80"}), true), merged;
  EXPECT_THAT([&] { tripled.merge(doubled); }, throws<ValueError>("must live until the merge"));
  merged.merge(doubled);
  merged.merge(doubled);
  const std::string before = merged.to_bytes();
  EXPECT_THAT([&] { merged.merge(built(tripled)); }, throws<ValueError>("different code for one call"));
  const Kernel pickier("scale", [](View x, const std::vector<View>&, Scalar, double, Sign, DType, bool) {
    if (x.dtype() == f16) throw TypeError("no halves");
  });
  EXPECT_THAT([&] { with_variants(pickier, merged, true); }, throws<ValueError>("record that bundle again\nno halves"));
  EXPECT_TRUE(merged.to_bytes() == before);
}

TEST(BundleVariant, AnEnumeratorMustBeOfItsParametersEnumeration) {
  const Kernel signing("sign", [](View x, Sign sign) { x.store({0}, sign == Sign::plus ? 1 : -1); });
  const Tensor x = Tensor::zeros({1}, i32);
  BundleBuilder builder;
  builder.add(signing, {}, x, Sign::minus);
  EXPECT_THAT([&] { built(builder).launch("sign", {}, x, Side::right); },
              throws<TypeError>("argument 2 must be an enumerator of Sign"));
  built(builder).launch("sign", {}, x, Sign::minus);
  EXPECT_THAT(values_of(x), ElementsAre(-1));
}

TEST(BundleBuilder, SavingReplacesTheFileOrSaysWhyNot) {
  const ScratchFolder folder;
  BundleBuilder builder;
  builder.save(folder.path() / "k");
  builder.add(twice, {}, meta({4}), meta({4}), 64);
  builder.save(folder.path() / "k");
  EXPECT_THAT(Bundle::open(folder.path() / "k").kernel_names(), ElementsAre("twice"));
  EXPECT_THAT([&] { builder.save(folder.path() / "absent/k"); }, throws<BundleError>("absent/k: No such file"));
  EXPECT_THAT([&] { builder.save(folder.path()); }, throws<BundleError>("something other than a file"));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(BundleWinner, OneForTheTargetBeatsOneForAll) {
  BundleBuilder builder;
  builder.add_winner("blocks", {meta({1000})}, 256);
  builder.add_winner("blocks", {meta({1000})}, 512, "sm_80");
  const auto winner_on = [&](const char* device, const std::vector<int>& candidates) {
    return built(builder).winner("blocks", {Tensor::empty({1024}, f32, Device::parse(device))}, candidates);
  };
  EXPECT_EQ(winner_on("cpu:sm_80", {128, 256, 512}), 512);
  EXPECT_EQ(winner_on("cpu:sm_89", {128, 256, 512}), 256);
  EXPECT_THAT([&] { winner_on("cpu:sm_80", {128}); }, throws<ValueError>("is 512, which is not among"));
}

TEST(BundleWinner, ACandidateThatWasNotTimedServesOnlyWhereNoneHasWon) {
  const Tensor x = Tensor::zeros({4}, f32, Device::parse("cpu:sm_80"));
  const Tuner<int> tuner("blocks", {64, 128});
  for (const std::optional<Target> target : {std::optional<Target>(), {"sm_80"}}) {
    BundleBuilder builder;
    const auto record = [&] {
      builder.record([&] { tuner.run({x}, [&](int block) { twice.launch({}, x, x, block); }); });
    };
    record();
    EXPECT_EQ(built(builder).winner("blocks", {x}, tuner.candidates()), 64);
    builder.add_winner("blocks", {x}, 128, target);
    record();
    EXPECT_EQ(built(builder).winner("blocks", {x}, tuner.candidates()), 128);
  }
}

TEST(BundleWinner, ATunerCannotRehearseABundlesKernel) {
  const Tensor x = counting({4}, f32);
  BundleBuilder builder;
  builder.add(twice, {}, x, x, 64);
  const Tuner<int> tuner("bundled", {64, 128});
  EXPECT_THAT([&] { tuner.run({x}, [&](int block) { built(builder).launch("twice", {}, x, x, block); }); },
              throws<NotImplementedError>("use Bundle::winner"));
  EXPECT_THAT(values_of(x), ElementsAre(0, 1, 2, 3));
}

TEST(BundleRecording, TakesWarmLaunchesFromAnyThreadAndNothingOutside) {
  const Tensor x = counting({4}, f32), y = Tensor::empty({4}, f32);
  twice.launch({}, x, y, 32);
  twice.launch({}, x, y, 64);
  BundleBuilder builder({"sm_75", "sm_100"});
  builder.record(
      [&] {
        std::thread([&] { twice.launch({}, x, y, 64); }).join();
        filling_with(7).launch({}, x);
      },
      {"twice"});
  twice.launch({}, x, y, 128);
  const Bundle bundle = built(builder);
  EXPECT_THAT(bundle.describe(), testing::MatchesRegex("kernel twice\n  sm_100[^\n]* 64\\)\n  sm_75[^\n]* 64\\)\n"));
  bundle.launch("twice", {}, x, y, 64);
  EXPECT_THAT(values_of(y), ElementsAre(14, 2, 4, 6));
}

TEST(BundleRecording, WhatCannotBeAddedIsAWarningAndTheWorkGoesOn) {
  const Device device = Device::parse("cpu:sm_80");
  const Tensor x = Tensor::zeros({4}, i32, device), c = Tensor::zeros({16, 16}, f32, device);
  const Tensor a = Tensor::zeros({16, 16}, f16, device), b = Tensor::zeros({16, 16}, f16, device);
  BundleBuilder builder({"sm_80", "sm_86"});
  const std::string warnings = stderr_of([&] {
    builder.record([&] {
      for (const int value : {1, 2, 3}) filling_with(value).launch({}, x);
      gemm.launch({.stages = 4}, a, b, c, 128, 128, 64);
    });
  });
  EXPECT_THAT(warnings, AllOf(HasSubstr("leaves out fill"), HasSubstr("lacks a variant for sm_86")));
  EXPECT_EQ(x.to_vector<int>()[0], 3);
  EXPECT_THAT(built(builder).describe(),
              AllOf(HasSubstr("gemm\n  sm_80"), Not(HasSubstr("sm_86")), Not(HasSubstr("fill"))));
}

TEST(BundleRecording, WarnsOfWhatWasNeverLaunched) {
  const Tensor x = counting({4}, f32), y = Tensor::empty({4}, f32);
  BundleBuilder builder({"sm_80"});
  const auto work = [&] { twice.launch({}, x, y, 32); };
  EXPECT_THAT(stderr_of([&] { builder.record(work, {"twice", "thrice"}); }),
              AllOf(HasSubstr("no kernel named thrice"), Not(HasSubstr("twice"))));
  EXPECT_THAT(stderr_of([&] { builder.record([&] { WarmUp(work).wait(); }); }), HasSubstr("launched no kernel;"));
}

TEST(BundleRecording, KeepsAGpusWinnerAndNoneOfTheLosers) {
  with_doubling_gpu([](StandInState& state) {
    const Tensor x = filled({1024}, i32, 1);
    const Tuner<int> tuner("warps", {4, 2, 8});
    BundleBuilder builder({"sm_80", "sm_90a"});
    builder.record([&] { tuner.run({x}, [&](int warps) { doubling.launch({.warps = warps}, x, 10 * warps); }); });
    const Bundle bundle = built(builder);
    EXPECT_THAT(bundle.describe(), AllOf(HasSubstr("tuner warps, on sm_90a, Stand-in 0\n  i32[1024*] aligned -> 2"),
                                         Not(HasSubstr("4 warps")), Not(HasSubstr("8 warps"))));

    const Tensor elsewhere = x.to(Device::cuda(1));
    EXPECT_EQ(bundle.winner("warps", {elsewhere}, tuner.candidates()), 2);
    bundle.launch("doubling", {.warps = 2}, elsewhere, 0);
    EXPECT_EQ(state.launches.back().threads, 64);
    EXPECT_THAT(elsewhere.to_vector<int>(), testing::Each(4));
  });
}

}  // namespace
}  // namespace kiln::test
