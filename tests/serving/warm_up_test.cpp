// Warming up: what it compiles, on which threads, and that it runs nothing.
#include <kiln/warm_up.h>

#include <future>
#include <thread>

#include "tests/serving/adding.h"
#include "tests/serving/library_calls.h"
#include "tests/support/tuning.h"

namespace kiln::test {
namespace {

using testing::Each;

/// How many variants `work` compiles or reads from disk.
int64_t loads_in(const std::function<void()>& work) {
  const CacheCounters before = cache_counters();
  work();
  return cache_counters().compiles + cache_counters().disk_hits - before.compiles - before.disk_hits;
}

/// With `bytes` of 2^18, it is traced, and then found to need more shared memory than any target has.
Kernel make_staged() {
  return {"staged", [](View x, int bytes) {
            const Shared buffer({bytes / 4}, i32);
            buffer.store(x.load({slice(0, bytes / 4)}));
            x.store({slice(0, bytes / 4)}, buffer.load() + 1);
          }};
}

TEST(WarmUp, ItRunsNothingAndLoadsEachVariantOnceSoThatNoLaunchHasTo) {
  const Tensor x = filled({64}, i32, 1), y = filled({64}, f32, 1);
  const Kernel add = make_add();
  const auto work = [&] {
    for (int turn = 0; turn < 3; ++turn) add.launch({}, x, turn);
    add.launch({}, y, 1);
    add.launch({.warps = 2}, y, 1);
  };
  const auto warm = [&] {
    const WarmUp warm_up(work, 3);
    warm_up.wait();
    EXPECT_TRUE(warm_up.is_done());
  };
  EXPECT_EQ(loads_in(warm), 3);
  EXPECT_THAT(values_of(x), Each(1));
  EXPECT_EQ(loads_in(work), 0);
  EXPECT_THAT(values_of(x), Each(4));
  EXPECT_THAT(values_of(y), Each(3));
}

TEST(WarmUp, LaunchesMayRaceWithItAndItMayBeDroppedEarly) {
  const Tensor x = filled({64}, i32, 0);
  const Kernel add = make_add();
  const auto work = [&] {
    for (const int warps : {1, 2, 4, 8}) add.launch({.warps = warps}, x, 1);
  };
  const auto race = [&] {
    {
      const WarmUp dropped(work, 1);
    }
    const WarmUp warm_up(work, 2);
    work();
  };
  EXPECT_EQ(loads_in(race), 4);
  EXPECT_THAT(values_of(x), Each(4));
}

TEST(WarmUp, WaitThrowsACompileErrorAndTheOtherKernelsAreStillLoaded) {
  const Tensor x = filled({64}, i32, 0);
  const Kernel staged = make_staged(), add = make_add();
  const WarmUp warm_up([&] {
    staged.launch({.warps = 32}, x, 1 << 18);
    add.launch({}, x, 1);
  });
  for (int turn = 0; turn < 2; ++turn) EXPECT_THAT([&] { warm_up.wait(); }, throws<ValueError>("shared memory"));
  EXPECT_EQ(loads_in([&] { add.launch({}, x, 1); }), 0);
}

TEST(WarmUp, ACandidateThatDoesNotFitIsLeftToItsTuner) {
  const Tensor x = filled({64}, i32, 0);
  const Kernel staged = make_staged();
  const Tuner<int> tuner("staging", {1 << 18, 256});
  const auto work = [&] { return tuner.run({x}, [&](int bytes) { staged.launch({.warps = 32}, x, bytes); }); };
  WarmUp(work).wait();
  EXPECT_EQ(work(), 256);
  EXPECT_THAT(values_of(x), Each(1));
}

TEST(WarmUp, MisuseIsThrownAtOnce) {
  const Tensor x = filled({64}, i32, 0);
  const auto reading = [&] {
    make_add().launch({}, x, 1);
    x.to_vector<int32_t>();
  };
  EXPECT_THAT([&] { WarmUp(reading).wait(); }, throws<NotImplementedError>("WarmUp"));
  EXPECT_THAT([&] { WarmUp([&] { bundle_with_add(x).launch("add", {}, x, 1); }).wait(); },
              throws<NotImplementedError>("Bundle::preload"));
  EXPECT_THAT([&] { WarmUp([&] { make_add().launch({.warps = 3}, x, 1); }).wait(); }, throws<ValueError>("warps"));
  EXPECT_THAT([] { WarmUp([] {}, -1).wait(); }, throws<ValueError>("threads is -1"));
  EXPECT_THAT(values_of(x), Each(0));
}

TEST(WarmUp, ATensorThatItsFunctionComputesAndKeepsIsWarnedOf) {
  const Kernel add = make_add();
  std::optional<Tensor> only_read, computed;
  const auto keep_an_input = [&] {
    only_read = Tensor::zeros({64}, i32);
    add.launch({}, only_read->to(f32), 1);
  };
  EXPECT_EQ(stderr_of([&] { WarmUp(keep_an_input).wait(); }), "");
  const auto keep_a_result = [&] {
    if (!computed) computed = Tensor::zeros({64}, i32).to(f32).slice(0, 8, 16);
  };
  EXPECT_THAT(stderr_of([&] { WarmUp(keep_a_result).wait(); }), testing::HasSubstr("WarmUp made and kept f32[64]"));

  const Tuner<int> tuner("keeping", {1, 2});
  const auto replace_a_result = [&](int) { computed = only_read->to(f32); };
  EXPECT_EQ(stderr_of([&] { tuner.run({1}, replace_a_result); }), "");
  computed.reset();
  EXPECT_THAT(stderr_of([&] { tuner.run({100}, [&](int) { keep_a_result(); }); }),
              testing::HasSubstr("the tuner keeping made and kept f32[64]"));
}

TEST(WarmUp, AfterItNoLibraryFunctionCompiles) {
  in_fresh_process([] {
    const auto calls = library_calls();
    const auto work = [&] {
      for (const auto& [name, call] : calls) call({});
    };
    EXPECT_EQ(stderr_of([&] { EXPECT_GT(loads_in([&] { WarmUp(work).wait(); }), 20); }), "");
    EXPECT_EQ(loads_in(work), 0);
  });
}

TEST(Recording, TakesEveryKernelOfTheLibrary) {
  BundleBuilder builder;
  const auto work = [] {
    for (const auto& [name, call] : library_calls()) call({});
  };
  EXPECT_EQ(stderr_of([&] { builder.record(work); }), "");
  EXPECT_THAT(Bundle::from_bytes(builder.to_bytes()).kernel_names(),
              testing::IsSupersetOf({"attention_merge", "index_select_cat_backward_clear", "matmul"}));
}

TEST(WarmUpOnAGpu, AllCandidatesAreLoadedAndTheFirstCallOnlyTimesThem) {
  with_doubling_gpu([](StandInState& state) {
    const Tensor x = filled({64}, i32, 1);
    const Tuner<int> tuner("warps", {4, 2, 1});
    const auto work = [&] {
      return tuner.run({x}, [&](int warps) { doubling.launch({.warps = warps}, x, 100 * warps); });
    };
    WarmUp(work).wait();
    EXPECT_EQ(state.loaded_modules, 3);
    EXPECT_EQ(state.calls["cuLaunchKernel"], 0);
    EXPECT_EQ(loads_in([&] { EXPECT_EQ(work(), 1); }), 0);
    EXPECT_THAT(values_of(x), Each(2));
  });
}

TEST(WarmUpOnAGpu, ItHoldsNoMemorySoAForeignStreamMayGoAtOnce) {
  with_doubling_gpu([](StandInState& state) {
    std::optional stream = Stream::create(Device::best());
    const Stream foreign = stream->handle();
    const WarmUp warm_up([&] {
      doubling.launch({.stream = foreign}, Tensor::scratch({64}, i32, Device::best(), foreign), 1);
      doubling.launch({.stream = foreign}, Tensor::empty({0}, i32), 1);
    });
    stream.reset();
    Device::best().synchronize();
    EXPECT_EQ(state.allocated_bytes, 0U);
    warm_up.wait();
    EXPECT_EQ(state.loaded_modules, 2);
  });
}

TEST(WarmUpOnAGpu, ItReturnsWhileItsThreadsCompileSideBySide) {
  with_doubling_gpu([](StandInState& state) {
    std::atomic<int> arrived = 0;
    std::promise<void> release;
    state.before_linking = [&, released = release.get_future().share()] {
      ++arrived;
      arrived.notify_all();
      released.wait();
    };
    const Tensor x = filled({64}, i32, 1);
    const Kernel first = make_add("first"), second = make_add("second");
    const Tuner<int> tuner("alone", {1});
    const auto work = [&] {
      for (int turn = 0; turn < 4; ++turn) first.launch({}, x, 1);
      tuner.run({x}, [&](int amount) { second.launch({}, x, amount); });
    };
    const WarmUp warm_up(work, 2);
    for (int seen = arrived; seen < 2; seen = arrived) arrived.wait(seen);
    EXPECT_FALSE(warm_up.is_done());
    release.set_value();
    warm_up.wait();
    EXPECT_EQ(state.loaded_modules, 2);
  });
}

}  // namespace
}  // namespace kiln::test
