// Graphs on the best device, and what they ask of the driver.
#include <kiln/graph.h>
#include <kiln/scratch.h>

#include <thread>

#include "tests/pitfalls/driver_calls.h"
#include "tests/serving/adding.h"
#include "tests/serving/library_calls.h"
#include "tests/support/tuning.h"

namespace kiln::test {
namespace {

using testing::Each;
using testing::ElementsAre;

Graph captured(const std::function<void(const Stream&)>& work) { return Graph::capture(Device::best(), work); }

TEST(Graph, NothingRunsUntilItIsLaunchedAndThenWithTheCapturedArgumentsInOrder) {
  const Tensor x = filled({64}, i32, 1);
  int calls = 0, amount = 3;
  const Graph graph = captured([&](const Stream& stream) {
    ++calls;
    make_add().launch({.stream = stream}, x, amount);
    doubling.launch({.stream = stream}, x, 0);
    make_add().launch({.grid = {0}, .stream = stream}, x, 100);
  });
  amount = 1000;
  EXPECT_THAT(values_of(x), Each(1));
  graph.launch();
  EXPECT_THAT(values_of(x), Each(8));
  graph.launch(Stream::create(x.device()));
  EXPECT_THAT(values_of(x), Each(22));
  EXPECT_EQ(calls, 1);
  captured([](const Stream&) {}).launch();
}

TEST(Graph, ItKeepsItsKernelsBundlesAndTensorsAliveAndThenLetsGo) {
  const Tensor memory = filled({64}, i32, 0);
  std::weak_ptr<int> owner;
  std::optional<Graph> graph = captured([&](const Stream& stream) {
    const auto held = std::make_shared<int>();
    owner = held;
    const Tensor x = Tensor::wrap(memory.data(), {64}, {1}, i32, memory.device(), held);
    make_add().launch({.stream = stream}, x, 1);
    bundle_with_add(x).launch("add", {.stream = stream}, x, 10);
  });
  EXPECT_THAT(values_of(memory), Each(0));  // A wait, which unloads the code that no one holds
  graph->launch();
  EXPECT_THAT(values_of(memory), Each(11));
  EXPECT_FALSE(owner.expired());
  graph.reset();
  EXPECT_TRUE(owner.expired());
}

TEST(Graph, ScratchIsReusedOnceItIsDroppedAndMayOutliveTheCapture) {
  const Tensor x = filled({64}, i32, 1);
  const Kernel add = make_add();
  std::vector<void*> addresses;
  std::optional<Tensor> kept;
  const Graph graph = captured([&](const Stream& stream) {
    for (int turn = 0; turn < 3; ++turn) {
      const Tensor scratch = Tensor::scratch({64}, i32, x.device(), stream);
      addresses.push_back(scratch.data());
      ops::copy_into(scratch, x, stream);
      add.launch({.stream = stream}, scratch, 1);
      ops::copy_into(x, scratch, stream);
      if (turn == 1) kept = scratch;
    }
  });
  EXPECT_THAT(addresses, ElementsAre(kept->data(), kept->data(), testing::Ne(kept->data())));
  graph.launch();
  graph.launch();
  EXPECT_THAT(values_of(x), Each(7));
  EXPECT_THAT(values_of(*kept), Each(6));
}

TEST(Graph, ItsScratchIsItsOwnInsideAScratchScopeToo) {
  const ScratchScope scope([](size_t, const Device&, const Stream&) { return std::shared_ptr<void>(); });
  EXPECT_NO_THROW(captured([](const Stream& stream) { Tensor::scratch({64}, i32, Device::best(), stream); }));
  EXPECT_THROW(Tensor::scratch({64}, i32, Device::best()), OutOfMemoryError);
}

TEST(Graph, TheStreamDecidesWhatIsCapturedAndNotTheThread) {
  const Tensor inside = filled({64}, i32, 0), outside = filled({64}, i32, 0);
  const Kernel add = make_add();
  const Graph graph = captured([&](const Stream& stream) {
    std::thread([&] {
      add.launch({.stream = stream}, inside, 1);
      add.launch({}, outside, 1);
    }).join();
  });
  graph.launch();
  graph.launch();
  EXPECT_THAT(values_of(inside), Each(2));
  EXPECT_THAT(values_of(outside), Each(1));
}

TEST(Graph, ACheckFailsEachTimeItIsLaunched) {
  const Tensor x = filled({64}, i32, 1);
  const Kernel positive("positive", [](View values) { check(values.load({0}) > 0, "not positive"); });
  const Graph graph = captured([&](const Stream& stream) { positive.launch({.stream = stream}, x); });
  graph.launch();
  make_add().launch({}, x, -1);
  x.device().synchronize();
  for (int turn = 0; turn < 2; ++turn) {
    graph.launch();
    EXPECT_THAT([&] { x.device().synchronize(); }, throws<CheckError>("not positive"));
  }
}

TEST(Graph, WhatCannotBeCapturedIsRefusedAndTheCaptureGoesOn) {
  const Tensor x = filled({64}, i32, 1), value = filled({64}, f32, 1);
  const Graph other = captured([](const Stream&) {});
  const Graph graph = captured([&](const Stream& stream) {
    const auto is_refused = throws<ValueError>("while a graph is being captured");
    EXPECT_THAT([&] { x.to_vector<int32_t>(); }, is_refused);
    EXPECT_THAT([&] { x.device().synchronize(); }, is_refused);
    EXPECT_THAT([&] { stream.synchronize(x.device()); }, is_refused);
    EXPECT_THAT([&] { Tensor::zeros({1}, i32); }, is_refused);
    EXPECT_THAT([&] { Tensor::from<int32_t>({1}); }, is_refused);
    EXPECT_THAT([&] { captured([](const Stream&) {}); }, is_refused);
    EXPECT_THAT([&] { other.launch(stream); }, throws<ValueError>("while another is being captured"));
    EXPECT_THAT([&] { make_add().launch({}, x, 1); }, throws<ValueError>("add: it would be left out of the graph"));
    EXPECT_THAT([&] { ops::accumulate_cotangent({}, value, {}, "b", stream); },
                throws<ValueError>("cannot be captured in a graph"));
    make_add().launch({.stream = stream}, x, 5);
  });
  graph.launch();
  EXPECT_THAT(values_of(x), Each(6));
  EXPECT_THAT([] { Graph::capture(Device::meta(), [](const Stream&) {}); }, throws<ValueError>("meta device"));
  EXPECT_THAT([&] { Tuner<int>("graphs", {1}).run({x}, [&](int) { graph.launch(); }); },
              throws<NotImplementedError>("cannot launch a graph"));
}

TEST(Graph, AnExceptionEndsTheCapture) {
  const Tensor x = filled({64}, i32, 1);
  const auto work = [&](const Stream& stream) {
    make_add().launch({.stream = stream}, x, 10);
    throw std::runtime_error("mine");
  };
  EXPECT_THAT([&] { captured(work); }, throws<std::runtime_error>("mine"));
  make_add().launch({}, x, 1);
  EXPECT_THAT(values_of(x), Each(2));
}

TEST(Graph, EachLibraryFunctionIsCapturedInItsFirstCallAndGivesWhatItDoesAlone) {
  in_fresh_process([] {
    for (const auto& [name, call] : library_calls()) {
      SCOPED_TRACE(name);
      std::vector<Tensor> results;
      const Graph graph = captured([&](const Stream& stream) { results = call(stream); });
      const std::vector<Tensor> expected = call({});
      for (int turn = 0; turn < 2; ++turn) {
        graph.launch();
        for (size_t index = 0; index < results.size(); ++index)
          EXPECT_EQ(bits_of(results[index]), bits_of(expected[index]));
      }
    }
  });
}

/// As a program around Kiln does it, in the strictest mode.
void capture_with_driver(const std::function<void(const Stream&)>& work) {
  const Stream stream = Stream::create(Device::best());
  const auto begin = reinterpret_cast<decltype(&cuStreamBeginCapture)>(driver_symbol("cuStreamBeginCapture_v2"));
  ASSERT_EQ(begin(stream.handle(), CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
  EXPECT_NO_THROW(work(stream));
  CUgraph graph = nullptr;
  CALL_DRIVER(cuStreamEndCapture, stream.handle(), &graph);
  CALL_DRIVER(cuGraphDestroy, graph);
}

void capture_first_calls_with_driver() {
  set_tuning(Tuning::all);
  for (const auto& [name, call] : library_calls()) {
    SCOPED_TRACE(name);
    std::vector<Tensor> results;
    capture_with_driver([&](const Stream& stream) { results = call(stream); });
  }
  const Tensor x = filled({64}, i32, 1);
  const Bundle bundle = bundle_with_add(x);
  capture_with_driver([&](const Stream& stream) { bundle.launch("add", {.stream = stream}, x, 1); });
  EXPECT_THAT(values_of(x), Each(1));
}

TEST(ForeignCapture, FirstCallsLeaveItValidOnAGpu) {
  if (!Device::best().is_cuda()) GTEST_SKIP() << "it needs a GPU";
  in_fresh_process(capture_first_calls_with_driver);
}

TEST(ForeignCapture, FirstCallsNeitherWaitNorMakeACallThatItForbids) {
  with_stand_in([](StandInState& state) {
    state.capabilities = {86};
    state.kernel = [](const std::vector<uint64_t>&) { ADD_FAILURE() << "a launch was not captured"; };
    capture_first_calls_with_driver();
    EXPECT_GT(state.launches.size(), library_calls().size());
  });
}

TEST(ForeignCapture, DroppedKernelsAreNotUnloadedUntilItEnds) {
  with_doubling_gpu([](StandInState& state) {
    const Tensor x = filled({64}, i32, 1);
    BundleBuilder builder;
    builder.add(make_add(), {}, x, 1);
    const std::string bytes = builder.to_bytes();
    capture_with_driver([&](const Stream& stream) {
      for (int turn = 0; turn < 300; ++turn) Bundle::from_bytes(bytes).launch("add", {.stream = stream}, x, 1);
      make_add().launch({.stream = stream}, x, 1);
    });
    EXPECT_EQ(state.loaded_modules, 301);
    make_add().launch({}, x, 1);
    EXPECT_EQ(state.loaded_modules, 1);
  });
}

TEST(ForeignCapture, OlderScratchThatIsDroppedInItStaysForTheGraph) {
  with_stand_in([](StandInState& state) {
    const Stream stream = Stream::create(Device::best());
    std::vector older = {Tensor::scratch({992}, u8, Device::best(), stream), Tensor::scratch({32}, u8, Device::best())};
    state.capturing = stream.handle();
    older.clear();
    state.capturing = nullptr;
    Device::best().synchronize();
    EXPECT_EQ(state.allocated_bytes, 1024U);
  });
}

TEST(ForeignCapture, AnotherThreadMayUseScratchMeanwhile) {
  with_stand_in([](StandInState& state) {
    const Stream other = Stream::create(Device::best());
    capture_with_driver(
        [&](const Stream&) { std::thread([&] { Tensor::scratch({32}, u8, Device::best(), other); }).join(); });
    Device::best().synchronize();
    EXPECT_EQ(state.calls["cuMemFreeAsync"], 1);
  });
}

TEST(GraphOnAGpu, DroppingItWaitsForItsLaunchesBeforeTheirScratchIsFreed) {
  with_doubling_gpu([](StandInState& state) {
    const Stream own = Stream::create(Device::best()), other = Stream::create(Device::best());
    size_t allocated_at_launch = 0;
    state.kernel = [&](const std::vector<uint64_t>&) { allocated_at_launch = state.allocated_bytes; };
    captured([&](const Stream& stream) {
      make_add().launch({.stream = stream}, Tensor::scratch({64}, i32, Device::best(), own), 0);
    }).launch(other);
    own.synchronize(Device::best());
    other.synchronize(Device::best());
    EXPECT_EQ(allocated_at_launch, 256U);
    EXPECT_EQ(state.allocated_bytes, 0U);
  });
}

TEST(GraphOnAGpu, ScratchFromNoPoolIsFreedAfterTheCapture) {
  with_stand_in([](StandInState& state) {
    state.version = 11010;
    std::optional<Tensor> older = Tensor::scratch({992}, u8, Device::best());
    captured([&](const Stream&) { older.reset(); });
    EXPECT_EQ(state.allocated_bytes, 0U);
  });
}

TEST(GraphOnAGpu, ItIsOneCallOfTheDriverAndLeavesNothingBehind) {
  with_doubling_gpu([](StandInState& state) {
    state.version = 11000;
    state.capabilities = {80};
    {
      const Tensor x = filled({64}, i32, 1);
      const Graph graph = captured([&](const Stream& stream) {
        const Kernel own = make_add();  // The stand-in doubles, whatever the kernel.
        own.launch({.stream = stream}, x, 0);
        own.launch({.stream = stream}, Tensor::scratch({64}, i32, x.device(), stream), 0);
        own.launch({.stream = stream}, x, 0);
      });
      graph.launch();
      graph.launch();
      EXPECT_THAT(values_of(x), Each(16));
      EXPECT_EQ(state.calls["cuLaunchKernel"], 3);
      EXPECT_EQ(state.calls["cuGraphLaunch"], 2);
      EXPECT_EQ(state.loaded_modules, 1);
      graph.launch();
    }
    Device::best().synchronize();
    EXPECT_EQ(state.allocated_bytes + state.loaded_modules + state.live_streams + state.live_graphs, 0U);
  });
}

TEST(GraphOnAGpu, ATensorThatAnyThreadDropsIsFreedAfterTheCapture) {
  with_stand_in([](StandInState& state) {
    std::optional<Tensor> others = Tensor::empty({992}, u8);
    captured([&](const Stream&) {
      Tensor::empty({32}, u8);
      std::thread([&] { others.reset(); }).join();
      EXPECT_EQ(state.allocated_bytes, 1024U);
    });
    EXPECT_EQ(state.allocated_bytes, 0U);
  });
}

TEST(GraphOnAGpu, ALaunchOnAnotherDeviceIsRefused) {
  with_stand_in([](StandInState&) {
    const Tensor x = Tensor::empty({64}, i32, Device::cpu());
    EXPECT_THAT([&] { captured([&](const Stream& stream) { make_add().launch({.stream = stream}, x, 1); }); },
                throws<ValueError>("add: it runs on cpu, and its stream captures a graph on cuda:0"));
  });
}

TEST(GraphOnAGpu, AFailureOfTheDriverIsAnErrorThatLeavesNothingBehind) {
  with_stand_in([](StandInState& state) {
    for (const char* name :
         {"cuStreamCreate", "cuStreamBeginCapture", "cuStreamEndCapture", "cuGraphInstantiate", "cuGraphLaunch"}) {
      state.failures = {{name, CUDA_ERROR_UNKNOWN}};
      EXPECT_THAT([] { captured([](const Stream&) {}).launch(); }, throws<DeviceError>("the stand-in failed")) << name;
      EXPECT_EQ(state.live_streams + state.live_graphs, 0) << name;
      EXPECT_EQ(state.capturing, nullptr) << name;
    }
    state.failures.clear();
    const auto wait_elsewhere = [](const Stream&) { std::thread([] { Device::best().synchronize(); }).join(); };
    EXPECT_THAT([&] { captured(wait_elsewhere); }, throws<DeviceError>("no thread may wait for the whole GPU"));
    state.misuses.clear();
  });
}

}  // namespace
}  // namespace kiln::test
