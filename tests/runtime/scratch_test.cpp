// Stream-ordered memory, against the stand-in driver, and allocators that users supply.
#include <kiln/scratch.h>

#include <thread>

#include "tests/runtime/expectations.h"
#include "tests/runtime/stand_in/loading.h"
#include "tests/runtime/store_kernel.h"

namespace kiln::test {
namespace {

TEST(Scratch, IsFreedAfterItsStreamsWorkWithoutAWait) {
  with_stand_in([](StandInState& state) {
    const auto function = load(Device::cuda(), store_kernel("sm_80"));
    const Stream stream = Stream::create(Device::cuda());
    launch(*function, Tensor::scratch({100}, u64, Device::cuda(), stream), 7, stream);
    EXPECT_EQ(state.calls["cuCtxSynchronize"] + state.calls["cuStreamSynchronize"], 0);
    EXPECT_EQ(state.allocated_bytes, 800U);
    stream.synchronize(Device::cuda());
    EXPECT_EQ(state.allocated_bytes, 0U);
  });
}

TEST(Scratch, AndOrdinaryMemoryEndWithAWholeVector) {
  with_stand_in([](StandInState& state) {
    const Tensor scratch = Tensor::scratch({70}, u8, Device::cuda()), ordinary = Tensor::empty({1}, u8, Device::cuda());
    EXPECT_EQ(state.allocated_bytes, 80U + 16U);
  });
}

TEST(Scratch, IsOrdinaryMemoryWhereTheDriverHasNoPools) {
  with_stand_in([](StandInState& state) {
    state.version = 11010;
    const Tensor scratch = Tensor::scratch({100}, u64, Device::cuda());
    EXPECT_EQ(state.calls["cuMemAlloc"], 1);
  });
}

TEST(Scratch, IsOrdinaryMemoryWhereTheGpuHasNoPools) {
  with_stand_in([](StandInState& state) {
    state.failures["cuMemPoolCreate"] = CUDA_ERROR_NOT_SUPPORTED;
    const Tensor scratch = Tensor::scratch({100}, u64, Device::cuda());
    EXPECT_EQ(state.calls["cuMemAlloc"], 1);
  });
}

TEST(Scratch, IsOrdinaryMemoryWhereThePoolCannotServeTheStream) {
  with_stand_in([](StandInState& state) {
    state.failures["cuMemAllocFromPoolAsync"] = CUDA_ERROR_NOT_SUPPORTED;
    const Tensor scratch = Tensor::scratch({100}, u64, Device::cuda());
    EXPECT_EQ(state.calls["cuMemAlloc"], 1);
  });
}

TEST(Scratch, ThatDoesNotFitGivesTheFigures) {
  with_stand_in([](StandInState& state) {
    state.memory_bytes = 3000;
    EXPECT_ERROR(Tensor::scratch({1000}, f32, Device::cuda()), OutOfMemoryError, "asked for 4000 bytes", "3000");
  });
}

alignas(16) std::array<char, 64> arena;

template <int Offset>
std::shared_ptr<void> from_arena(size_t bytes, const Device& /*device*/, const Stream& /*stream*/) {
  return {bytes <= 32 ? arena.data() + Offset : nullptr, [](void*) {}};
}

TEST(Scratch, ComesFromTheInnermostScopeOfItsThread) {
  const auto address = [](int64_t bytes = 8) { return Tensor::scratch({bytes}, u8, Device::cpu()).data(); };
  {
    const ScratchScope outer(from_arena<0>);
    {
      const ScratchScope inner(from_arena<16>);
      EXPECT_EQ(address(), arena.data() + 16);
    }
    EXPECT_EQ(address(), arena.data());
    std::thread([&] { EXPECT_NE(address(), arena.data()); }).join();
    EXPECT_ERROR(address(33), OutOfMemoryError, "ScratchScope", "33 bytes");
    const ScratchScope misaligned(from_arena<4>);
    EXPECT_ERROR(address(), ValueError, "16 bytes");
  }
  EXPECT_NE(address(), arena.data());
}

}  // namespace
}  // namespace kiln::test
