// Which of the driver's two assemblers makes a kernel's machine code.
#include <gmock/gmock.h>
#include <kiln/cache.h>
#include <sys/wait.h>
#include <unistd.h>

#include <clocale>
#include <latch>
#include <thread>

#include "runtime/cuda/gpus.h"
#include "tests/runtime/expectations.h"
#include "tests/runtime/stand_in/loading.h"
#include "tests/runtime/store_kernel.h"

namespace kiln::test {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

/// Lays the stand-ins out as a driver's files are, and gives `body` the path of its libcuda.so.1.
void with_driver_files(const char* compiler_name, const std::function<void(const std::string&)>& body) {
  const auto compiler = built_library("libkiln_stand_in_ptx_compiler.so");
  if (!std::filesystem::exists(compiler)) GTEST_SKIP() << "this program was moved without " << compiler;
  in_fresh_process([&] {
    const ScratchFolder folder;
    std::filesystem::copy(compiler, folder.path() / compiler_name);
    std::filesystem::copy(built_library("libkiln_stand_in_driver.so"), folder.path() / "libcuda.so.580.1");
    std::filesystem::create_symlink("libcuda.so.580.1", folder.path() / "libcuda.so.1");
    body(folder.path() / "libcuda.so.1");
  });
}

void with_compiler_as(const char* file, const std::function<void(StandInState&)>& body) {
  with_driver_files(file, [&](const std::string& driver) { run_on_stand_in(driver, body); });
}

void with_compiler(const std::function<void(StandInState&)>& body) {
  with_compiler_as("libnvidia-ptxjitcompiler.so.580.1", body);
}

std::string cubin_of(runtime::Binary binary, int gpu = 0) {
  backend_of(Device::cuda(gpu)).assemble(binary);
  return binary.cubin;
}

TEST(MachineCode, IsAWholeProgramForTheGpuAtHand) {
  with_compiler([](StandInState& state) {
    const runtime::Binary plain = store_kernel("sm_75");
    EXPECT_EQ(cubin_of(plain), "cubin of --gpu-name=sm_90 --verbose --generate-line-info " + plain.ptx);
    EXPECT_THAT(cubin_of(plain, 1), StartsWith("cubin of --gpu-name=sm_86 "));
    EXPECT_THAT(cubin_of(store_kernel("sm_90a")), StartsWith("cubin of --gpu-name=sm_90a "));
    EXPECT_EQ(runtime::cuda::assembler_log(plain), "Used 7 registers, 0 bytes spill stores, 0 bytes spill loads");
    EXPECT_EQ(state.calls["cuLinkCreate"], 0);
  });
}

TEST(MachineCode, IsMadeInTheCLocaleWhateverTheProgramHas) {
  with_compiler([](StandInState& /*state*/) {
    ASSERT_NE(std::setlocale(LC_ALL, "C.UTF-8"), nullptr);
    EXPECT_THAT(cubin_of(store_kernel("sm_80")), StartsWith("cubin of"));
    EXPECT_GT(MB_CUR_MAX, 1U);
  });
}

TEST(MachineCode, TheCompilerIsAlsoFoundByItsShortName) {
  with_compiler_as("libnvidia-ptxjitcompiler.so.1", [](StandInState& /*state*/) {
    EXPECT_THAT(cubin_of(store_kernel("sm_80")), HasSubstr("--gpu-name"));
  });
}

TEST(MachineCode, IsTheSameWhereAProfilerStandsInForTheDriver) {
  with_driver_files("libnvidia-ptxjitcompiler.so.580.1", [](const std::string& driver) {
    ASSERT_NE(dlopen(built_library("libkiln_stand_in_injection.so").c_str(), RTLD_NOW), nullptr);
    ASSERT_NE(dlopen(driver.c_str(), RTLD_NOW), nullptr);
    use_driver("");
    EXPECT_THAT(cubin_of(store_kernel("sm_80")), HasSubstr("--gpu-name"));
  });
}

TEST(MachineCode, AChosenDriverDoesNotBorrowTheCompilerOfAnother) {
  with_driver_files("libnvidia-ptxjitcompiler.so.580.1", [](const std::string& other) {
    ASSERT_NE(dlopen(other.c_str(), RTLD_NOW), nullptr);
    use_driver(built_library("libkiln_stand_in_driver.so"));
    EXPECT_THAT(cubin_of(store_kernel("sm_80")), StartsWith("cubin of .version"));
  });
}

TEST(MachineCode, ComesFromTheLinkerIfTheCompilerIsOfAnotherRelease) {
  with_compiler([](StandInState& state) {
    state.version = 12080;
    EXPECT_THAT(cubin_of(store_kernel("sm_80")), StartsWith("cubin of .version"));
  });
}

TEST(MachineCode, TheLinkerHasTheLastWordOnPtxThatTheCompilerRejects) {
  with_compiler([](StandInState& state) {
    const runtime::Binary binary = kernel_with("sm_80", "frobnicate;");
    EXPECT_THAT(cubin_of(binary), StartsWith("cubin of .version"));
    state.failures["cuLinkAddData"] = CUDA_ERROR_INVALID_PTX;
    state.error_log = "Not a name of any known instruction";
    EXPECT_ERROR(cubin_of(binary), InternalError, state.error_log);
  });
}

TEST(MachineCode, WhatTheLinkerMakesSlowerCostsOneWarning) {
  with_stand_in([](StandInState& state) {
    const auto assemble = [] { cubin_of(store_kernel("sm_90a")); };
    EXPECT_EQ(stderr_of(assemble), "");
    state.info_log = "(C7504) Potential Performance Loss: 'setmaxnreg' ignored";
    EXPECT_TRUE(mentions(stderr_of(assemble), {"store kernel runs slower", state.info_log}));
    EXPECT_EQ(stderr_of(assemble), "");
  });
}

TEST(MachineCode, OfPtxThatIsLoadedAloneIsKeptOnDiskForEachGpu) {
  with_stand_in([](StandInState& state) {
    const ScratchFolder cache;
    const ScopedVariable folder("KILN_CACHE_DIR", cache.path());
    for (const int gpu : {0, 0, 1, 1}) backend_of(Device::cuda(gpu)).load(store_kernel("sm_80"));
    EXPECT_EQ(state.calls["cuLinkComplete"], 2);
    backend_of(Device::cuda()).load(kernel_with("sm_80", ""));
    EXPECT_EQ(cache_info().entries, 3);
  });
}

TEST(MachineCode, ExitWaitsForTheCompilesThatAreUnderWay) {
  with_compiler([](StandInState& /*state*/) {
    std::fflush(nullptr);
    const pid_t child = fork();
    if (child == 0) {
      static std::latch begun(1);
      std::thread([] {
        const runtime::Binary binary = kernel_with("sm_80", "// slow");
        cubin_of(binary);
        begun.count_down();
        while (!throws<DeviceError>([&] { cubin_of(binary); }, {"the process is exiting"})) {
        }
      }).detach();
      begun.wait();
      usleep(5000);
      std::exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  });
}

TEST(MachineCode, OnAnH100RegistersMoveBetweenWarps) {
  runtime::Binary binary = kernel_with("sm_90a", "setmaxnreg.dec.sync.aligned.u32 40;");
  binary.ptx.insert(binary.ptx.find('{'), ".maxnreg 168\n");
  const std::optional<std::string> log = runtime::cuda::assembler_log(binary);
  if (!log) GTEST_SKIP() << "needs an H100";
  EXPECT_THAT(*log, HasSubstr("Used 168 registers"));
  EXPECT_THAT(*log, Not(HasSubstr("ignored")));
}

}  // namespace
}  // namespace kiln::test
