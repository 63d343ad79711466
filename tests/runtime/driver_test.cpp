// The CUDA back end against a stand-in for the driver. Each test has a process, since the driver starts only once.
#include "runtime/cuda/driver.h"

#include <dlfcn.h>
#include <dlpack/dlpack.h>

#include <algorithm>
#include <thread>

#include "runtime/assembler.h"
#include "tests/runtime/expectations.h"
#include "tests/runtime/stand_in/loading.h"
#include "tests/runtime/store_kernel.h"
#include "tests/support/process.h"

namespace kiln::test {
namespace {

using Words = std::vector<uint64_t>;

const runtime::cuda::Driver& driver() { return *runtime::cuda::installation().driver; }

CUcontext current_context() {
  CUcontext context = nullptr;
  driver().cuCtxGetCurrent(&context);
  return context;
}

/// Asking for a GPU is an error with these words; not asking gives the CPU device, and one warning with them.
void expect_faulty(const std::vector<std::string>& words) {
  EXPECT_TRUE(throws<DeviceError>([] { Device::cuda(); }, words));
  const std::string warning = stderr_of([] { EXPECT_TRUE(Device::best().is_cpu() && Device::best().is_cpu()); });
  EXPECT_TRUE(mentions(warning, words));
  EXPECT_EQ(std::ranges::count(warning, '\n'), 1);
  EXPECT_TRUE(Device::gpus().empty());
}

TEST(Driver, AMissingLibraryIsNamed) {
  with_driver("/no/such/libcuda.so", [] {
    expect_faulty({"KILN_CUDA_DRIVER", "/no/such/libcuda.so"});
    const ScopedVariable chosen("KILN_DEVICE", "cuda");
    EXPECT_ERROR(Device::best(), DeviceError, "KILN_DEVICE=cuda", "cannot load");
  });
}

TEST(Driver, AMachineWithoutOneGetsTheCpuDeviceQuietly) {
  if (dlopen("libcuda.so.1", RTLD_LAZY) != nullptr) GTEST_SKIP() << "this machine has a driver";
  with_driver("", [] {
    EXPECT_EQ(stderr_of([] { EXPECT_TRUE(Device::best().is_cpu()); }), "");
    EXPECT_ERROR(Device::cuda(), DeviceError, "libcuda.so.1", "install it");
  });
}

TEST(Driver, AMissingFunctionIsNamed) {
  with_driver("libm.so.6", [] { expect_faulty({"no function cuDriverGetVersion"}); });
}

TEST(Driver, OneThatIsTooOldGivesBothVersions) {
  with_stand_in([](StandInState& state) {
    state.version = 10020;
    expect_faulty({"CUDA 10.2", "11.0", "update"});
  });
}

TEST(Driver, OneThatFailsToStartGivesTheRemedy) {
  with_stand_in([](StandInState& state) {
    state.failures["cuInit"] = CUDA_ERROR_SYSTEM_DRIVER_MISMATCH;
    expect_faulty({"CUDA error 803", "reboot"});
  });
}

TEST(Driver, OneWithoutAGpuGivesTheCpuDeviceQuietly) {
  with_stand_in([](StandInState& state) {
    state.capabilities = {};
    EXPECT_EQ(stderr_of([] { EXPECT_TRUE(Device::best().is_cpu()); }), "");
    EXPECT_ERROR(Device::cuda(), DeviceError, "no GPU", "CUDA_VISIBLE_DEVICES");
  });
}

TEST(Driver, AGpuThatIsTooOldIsWarnedOf) {
  with_stand_in([](StandInState& state) {
    state.capabilities = {61};
    expect_faulty({"cuda:0", "6.1", "7.5"});
  });
}

TEST(Driver, AGpuThatIsTooOldIsPassedOver) {
  with_stand_in([](StandInState& state) {
    state.capabilities = {70, 89};
    EXPECT_EQ(Device::best().name(), "cuda:1");
  });
}

TEST(Driver, GpusAreDescribedWithoutCreatingContexts) {
  with_stand_in([](StandInState& state) {
    ASSERT_EQ(Device::gpus().size(), 2U);
    EXPECT_EQ(Device::best().target(), "sm_90a");
    EXPECT_EQ(Device::cuda(1).description(), "Stand-in 1, 16.0 GiB, CUDA 13.0 driver");
    EXPECT_EQ(Device::parse("cuda:sm_75").name(), "cuda:0:sm_75");
    EXPECT_EQ(Device::parse("cuda:1:sm_86").name(), "cuda:1");
    EXPECT_ERROR(Device::parse("cuda:1:sm_89"), ValueError, "cannot run sm_89", "sm_75, sm_80, sm_86,");
    EXPECT_ERROR(Device::cuda(2), DeviceError, "no cuda:2");
    EXPECT_NE(backend_of(Device::cuda(0)).assembler_id(), backend_of(Device::cuda(1)).assembler_id());
    EXPECT_EQ(state.calls["cuDevicePrimaryCtxRetain"], 0);
  });
}

TEST(Driver, PtxThatIsTooNewIsRefusedBeforeTheDriverSeesIt) {
  with_stand_in([](StandInState& state) {
    state.version = 11040;
    runtime::Binary binary = store_kernel("sm_86");
    EXPECT_NO_THROW(load(Device::cuda(1), binary));
    binary.ptx_version = 80;
    EXPECT_ERROR(load(Device::cuda(1), binary), DeviceError, "PTX 8.0", "CUDA 12.0", "CUDA 11.4", "update");
    EXPECT_EQ(state.calls["cuLinkAddData"], 1);
  });
}

TEST(Driver, AGpuGetsTheNewestTargetThatItsDriverKnows) {
  with_stand_in([](StandInState& state) {
    state.version = 11080;
    EXPECT_EQ(Device::cuda().target(), "sm_90");
  });
}

TEST(Driver, AssemblesWithLineInformationAndForTheChipOnlyTarget) {
  with_stand_in([](StandInState& state) {
    load(Device::cuda(), store_kernel("sm_90a"));
    EXPECT_EQ(state.link_options[CU_JIT_GENERATE_LINE_INFO], 1U);
    EXPECT_EQ(state.link_options[CU_JIT_TARGET], 0x10000U + 90);
    EXPECT_ERROR(load(Device::cuda(1), store_kernel("sm_90a")), ValueError, "sm_90a", "cuda:1");
  });
}

TEST(Driver, RejectedPtxCarriesTheLog) {
  with_stand_in([](StandInState& state) {
    state.failures["cuLinkAddData"] = CUDA_ERROR_INVALID_PTX;
    state.error_log = "line 9; error: Unknown symbol";
    EXPECT_ERROR(load(Device::cuda(), store_kernel("sm_80")), InternalError, "store kernel", state.error_log);
    EXPECT_EQ(state.calls["cuLinkDestroy"], 1);
  });
}

TEST(Driver, MeasuresResourcesWhereThereIsNoPtxas) {
  with_stand_in([](StandInState& state) {
    const ScopedVariable no_ptxas("KILN_PTXAS", "/");
    state.info_log = "8 bytes stack frame, 12 bytes spill stores, 20 bytes spill loads\nUsed 40 registers";
    const auto resources = runtime::measure_resources(store_kernel("sm_80"));
    ASSERT_TRUE(resources);
    EXPECT_EQ(std::tie(resources->registers, resources->spill_store_bytes, resources->spill_load_bytes),
              std::tuple(40, 12, 20));
    EXPECT_FALSE(runtime::measure_resources(store_kernel("sm_100")));
  });
}

TEST(Driver, AWarmLaunchMakesOneCallBesideTheLaunchItself) {
  with_stand_in([](StandInState& state) {
    const auto function = load(Device::cuda(), store_kernel("sm_80"));
    const Tensor out = Tensor::zeros({1}, u64);
    const Stream stream = Stream::create(Device::cuda());
    state.calls.clear();
    launch(*function, out, 7, stream, {2, 3, 4});
    EXPECT_EQ(state.calls, (std::map<std::string, int>{{"cuCtxGetCurrent", 1}, {"cuLaunchKernel", 1}}));
    const RecordedLaunch& seen = state.launches.at(0);
    EXPECT_EQ(std::tie(seen.grid, seen.threads, seen.stream), std::tuple(std::array{2U, 3U, 4U}, 32U, stream.handle()));
  });
}

TEST(Driver, EachTensorUsesItsOwnGpuAndTheCallersContextStays) {
  with_stand_in([](StandInState& state) {
    for (const int current : {0, 1}) {
      CUcontext context = nullptr;
      driver().cuDevicePrimaryCtxRetain(&context, current);
      driver().cuCtxSetCurrent(context);
      for (const Device& device : Device::gpus()) {
        const Tensor out = Tensor::zeros({1}, u64, device);
        launch(*load(device, store_kernel("sm_80")), out, 7, Stream::create(device));
        EXPECT_EQ(values_of<uint64_t>(out), Words{7});
        EXPECT_EQ(state.launches.back().gpu, device.ordinal());
        EXPECT_ERROR(Tensor::empty({int64_t{1} << 40}, u8, device), OutOfMemoryError, device.name());
      }
      EXPECT_EQ(current_context(), context);
    }
    EXPECT_EQ(state.live_streams, 0);
    EXPECT_EQ(state.allocated_bytes, 0U);
  });
}

TEST(Driver, ANewThreadCanLaunchAndIsNeverLeftOnASecondGpu) {
  with_stand_in([](StandInState&) {
    for (const Device& device : Device::gpus()) {
      const auto function = load(device, store_kernel("sm_80"));
      const Tensor out = Tensor::zeros({1}, u64, device);
      std::thread([&] {
        launch(*function, out, 7);
        EXPECT_EQ(current_context() != nullptr, device.ordinal() == 0);
      }).join();
      EXPECT_EQ(values_of<uint64_t>(out), Words{7});
    }
  });
}

TEST(Driver, ThreadsThatStartTogetherShareOneContext) {
  with_stand_in([](StandInState& state) {
    std::vector<std::jthread> threads(16);
    for (auto& thread : threads)
      thread = std::jthread([] { EXPECT_EQ(values_of(counting({2})), (std::vector{0, 1})); });
    threads.clear();
    EXPECT_EQ(state.calls["cuInit"], 1);
    EXPECT_EQ(state.calls["cuDevicePrimaryCtxRetain"], 1);
  });
}

TEST(Driver, AStreamOfAnotherGpuIsAnError) {
  with_stand_in([](StandInState&) {
    EXPECT_ERROR(launch(*load(Device::cuda(), store_kernel("sm_80")), Tensor::zeros({1}, u64), 7,
                        Stream::create(Device::cuda(1))),
                 DeviceError, "launch store kernel on cuda:0", "stream");
  });
}

TEST(Driver, TransfersAreOrderedWithANonBlockingStream) {
  with_stand_in([](StandInState& state) {
    const auto function = load(Device::cuda(), store_kernel("sm_80"));
    const Tensor out = Tensor::from<uint64_t>({1});
    EXPECT_EQ(state.unfinished_work, 0);
    CUstream stream = nullptr;
    ASSERT_EQ(driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
    launch(*function, out, 7, stream);
    EXPECT_EQ(values_of<uint64_t>(out), Words{7});
    launch(*function, out, 8, stream);
    backend_of(out.device()).fill_zero(out.data(), 8);
    EXPECT_EQ(state.unfinished_work, 0);
    EXPECT_EQ(values_of<uint64_t>(out), Words{0});
  });
}

TEST(Driver, ExhaustedMemoryGivesBytesAskedAndFree) {
  with_stand_in([](StandInState& state) {
    state.memory_bytes = 10000;
    std::optional<Tensor> first = Tensor::empty({7200}, u8);
    EXPECT_ERROR(Tensor::empty({1000}, f32), OutOfMemoryError, "asked for 4000 bytes", "2800");
    first.reset();
    EXPECT_EQ(values_of(Tensor::zeros({1000}, i32)), std::vector(1000, 0));
  });
}

TEST(Driver, ABlockThatDoesNotFitIsRefusedWithTheFigures) {
  with_stand_in([](StandInState& state) {
    runtime::Binary binary = store_kernel("sm_80");
    binary.shared_bytes = 200000;
    launch(*load(Device::cuda(0), binary), Tensor::zeros({1}, u64), 7);
    EXPECT_EQ(state.launches.at(0).shared_bytes, 200000U);
    EXPECT_ERROR(load(Device::cuda(1), binary), ValueError, "needs 200000 bytes", "cuda:1 has 101376");
    state.most_threads = 256;
    binary.threads = 512;
    EXPECT_ERROR(load(Device::cuda(0), binary), ValueError, "512 threads", "fits 256", "fewer warps");
    for (const Device& device : Device::gpus()) device.synchronize();
    EXPECT_EQ(state.loaded_modules, 0);
  });
}

TEST(Driver, DroppedKernelsAreUnloadedOnlyOnceTheGpuIsIdleAndDoNotPileUp) {
  with_stand_in([](StandInState& state) {
    const Tensor out = Tensor::zeros({1}, u64);
    for (int value = 1; value <= 2000; ++value) launch(*load(out.device(), store_kernel("sm_80")), out, value);
    EXPECT_LT(state.loaded_modules, 300);
    EXPECT_EQ(values_of<uint64_t>(out), Words{2000});
    EXPECT_EQ(state.loaded_modules, 0);
  });
}

TEST(Driver, ObjectsCanBeDestroyedAfterItHasShutDown) {
  with_stand_in([](StandInState& state) {
    {
      const auto function = load(Device::cuda(), store_kernel("sm_80"));
      const Tensor out = Tensor::zeros({1}, u64);
      const Stream stream = Stream::create(Device::cuda());
      launch(*function, out, 7, stream);
      state.failures["*"] = CUDA_ERROR_DEINITIALIZED;
    }
    EXPECT_EQ(state.calls["cuModuleUnload"] + state.calls["cuMemFree"], 0);
  });
}

TEST(Driver, AKernelsFaultSaysHowToFindIt) {
  with_stand_in([](StandInState& state) {
    const Tensor out = Tensor::zeros({1}, i32);
    state.failures["cuCtxSynchronize"] = CUDA_ERROR_ILLEGAL_ADDRESS;
    EXPECT_ERROR(values_of(out), DeviceError, "CUDA_ERROR_ILLEGAL_ADDRESS", "KILN_DEVICE=cpu");
  });
}

TEST(Driver, EachLastingFaultAndEachGpuThatIsTakenSaysWhatToDo) {
  with_stand_in([](StandInState& state) {
    state.compute_mode = CU_COMPUTEMODE_PROHIBITED;
    EXPECT_ERROR(Device::cuda().synchronize(), DeviceError, "cuda:0", "compute mode", "nvidia-smi");
    state.compute_mode = CU_COMPUTEMODE_DEFAULT;
    state.failures = {{"cuDevicePrimaryCtxRetain", CUDA_ERROR_DEVICE_UNAVAILABLE}};
    EXPECT_ERROR(Device::cuda().synchronize(), DeviceError, "another process");
    for (const CUresult fault : {CUDA_ERROR_ASSERT, CUDA_ERROR_HARDWARE_STACK_ERROR, CUDA_ERROR_INVALID_ADDRESS_SPACE,
                                 CUDA_ERROR_INVALID_PC}) {
      state.failures = {{"cuCtxSynchronize", fault}};
      EXPECT_ERROR(Device::cuda().synchronize(), DeviceError, "an earlier kernel faulted") << fault;
    }
    state.failures = {{"cuCtxSynchronize", CUDA_ERROR_LAUNCH_TIMEOUT}};
    EXPECT_ERROR(Device::cuda().synchronize(), DeviceError, "restart the process");
  });
}

TEST(Driver, EachCallThatFailsIsAnErrorAndTheNextAttemptWorks) {
  with_stand_in([](StandInState& state) {
    const Device device = Device::cuda(1);
    const auto program = [&] {
      runtime::Binary binary = store_kernel("sm_80");
      binary.shared_bytes = 65536;
      const Tensor zero = Tensor::zeros({1}, u64, device), one = Tensor::from<uint64_t>({1}, device);
      launch(*load(device, binary), Tensor::wrap(one.data(), {1}, u64, device), 7, Stream::create(device));
      return values_of<uint64_t>(one);
    };
    for (const char* name :
         {"cuDevicePrimaryCtxRetain", "cuCtxGetCurrent", "cuCtxPushCurrent", "cuCtxSynchronize", "cuMemAlloc",
          "cuMemsetD8", "cuMemcpyHtoD", "cuMemcpyDtoH", "cuPointerGetAttribute", "cuStreamCreate", "cuLinkCreate",
          "cuLinkAddData", "cuLinkComplete", "cuModuleLoadData", "cuModuleGetFunction", "cuFuncGetAttribute",
          "cuFuncSetAttribute", "cuLaunchKernel", "cuStreamSynchronize"}) {
      state.failures = {{name, CUDA_ERROR_UNKNOWN}};
      EXPECT_ERROR(program(), DeviceError, "cuda:1", "the stand-in failed") << name;
      state.failures = {};
      EXPECT_EQ(program(), Words{7}) << name;
      EXPECT_EQ(current_context(), nullptr) << name;
    }
    device.synchronize();
    EXPECT_EQ(state.loaded_modules + state.live_streams, 0);
    EXPECT_EQ(state.allocated_bytes, 16U);  // What was dropped while no wait worked might still have been in use.
  });
}

TEST(Driver, ForeignMemoryMustBeWithinTheGpusReach) {
  with_stand_in([](StandInState&) {
    const Tensor own = counting({4}, Device::cuda(1));
    int32_t host[4] = {};
    EXPECT_ERROR(Tensor::wrap(host, {4}, i32, Device::cuda(1)), ValueError, "cuda:1 cannot reach");
    EXPECT_ERROR(Tensor::wrap(own.data(), {4}, i32, Device::cuda(0)), ValueError, "cuda:0 cannot reach");
    EXPECT_ERROR(Tensor::wrap(own.data(), {5}, i32, Device::cuda(1)), ValueError, "cuda:1 cannot reach");
    DLManagedTensor* exported = own.to_dlpack();
    EXPECT_EQ(exported->dl_tensor.device.device_type, kDLCUDA);
    EXPECT_EQ(Tensor::from_dlpack(exported).device(), Device::cuda(1));
  });
}

TEST(Driver, AStridedViewMovesBetweenAnyTwoDevices) {
  with_stand_in([](StandInState&) {
    const Device devices[] = {Device::cpu(), Device::cuda(0), Device::cuda(1)};
    for (const Device& from : devices) {
      for (const Device& to : devices) {
        const Tensor moved = counting({2, 3}, from).transpose(0, 1).to(to);
        EXPECT_EQ(moved.device(), to);
        EXPECT_EQ(values_of(moved), (std::vector{0, 3, 1, 4, 2, 5})) << from << " to " << to;
      }
    }
  });
}

TEST(Driver, AReadBackSkipsHugeGaps) {
  with_stand_in([](StandInState& state) {
    const int64_t stride = int64_t{1} << 30;
    const Tensor rows = Tensor::empty({2 * stride + 64}, u16).as_strided({3, 64}, {stride, 1});
    std::vector<uint16_t> expected;
    for (uint16_t row = 0; row < 3; ++row) {
      expected.resize(expected.size() + 64, row + 1);
      backend_of(rows.device()).upload(rows.slice(0, row, row + 1).data(), &expected[64 * row], 128);
    }
    EXPECT_EQ(values_of<uint16_t>(rows), expected);
    EXPECT_EQ(state.downloaded_bytes, 384U);
  });
}

TEST(Driver, AReadBackInManyPiecesPutsEachElementInItsPlace) {
  with_stand_in([](StandInState& state) {
    const Tensor base = counting({5'000'000});
    const std::pair<Shape, Shape> views[] = {{{3, 5, 7}, {-700'001, 3, 400'000}},
                                             {{2, 1000, 3}, {0, -2000, 1}},
                                             {{2, 1200, 100}, {1, 2, 24'000}},
                                             {{1, 7, 50'000}, {9, -300'000, 1}}};
    for (const auto& [shape, strides] : views) {
      std::vector<int32_t> expected(shape[0] * shape[1] * shape[2]);
      for (int64_t at = 0; at < std::ssize(expected); ++at) {
        expected[at] = 2'500'000 + at / shape[2] / shape[1] * strides[0] + at / shape[2] % shape[1] * strides[1] +
                       at % shape[2] * strides[2];
      }
      state.calls.clear();
      EXPECT_TRUE(values_of(base.as_strided(shape, strides, 2'500'000)) == expected) << bracketed(strides);
      EXPECT_TRUE(state.calls["cuMemcpyDtoH"] > 1 && state.calls["cuMemcpyDtoH"] < 200) << bracketed(strides);
    }
  });
}

}  // namespace
}  // namespace kiln::test
