#include "runtime/cuda/driver.h"

#include <dlfcn.h>
#include <kiln/error.h>
#include <link.h>

#include "runtime/environment.h"
#include "runtime/text.h"

namespace kiln::runtime::cuda {
namespace {

constexpr CudaVersion oldest_driver = 11000;
constexpr CudaVersion first_driver_with_pools = 11020;
constexpr CudaVersion first_driver_with_tensor_maps = 12000;
constexpr const char* default_library = "libcuda.so.1";

template <class Pointer>
void bind(void* library, const char* symbol, Pointer& function) {
  function = reinterpret_cast<Pointer>(dlsym(library, symbol));
  if (function == nullptr) {
    throw DeviceError(concat("the NVIDIA driver has no function ", symbol, "; reinstall or update the driver"));
  }
}

/// A profiler hands out functions of its own, and may hand out its own library, but it has to load the driver too. One
/// that the user chose stands for itself, whatever else the process has loaded.
std::filesystem::path file_of_driver(void* library, bool is_chosen) {
  link_map* opened = nullptr;
  if (dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&opened)) != 0) return "";
  static constexpr auto is_driver = [](std::string_view path) {
    return path.substr(path.rfind('/') + 1).starts_with("libcuda.so");
  };
  const auto find = [](dl_phdr_info* loaded, size_t /*size*/, void* found) {
    if (!is_driver(loaded->dlpi_name)) return 0;
    *static_cast<const char**>(found) = loaded->dlpi_name;
    return 1;
  };
  const char* file = opened->l_name;
  if (!is_chosen && !is_driver(file)) dl_iterate_phdr(find, static_cast<void*>(&file));
  std::error_code ignored;
  return std::filesystem::canonical(file, ignored);
}

Driver start(void* library, bool is_chosen) {
  Driver driver;
  // The version comes first, because it explains a missing function better than that function's name does.
  decltype(&cuDriverGetVersion) get_version = nullptr;
  bind(library, "cuDriverGetVersion", get_version);
  const CUresult asked = get_version(&driver.version);
  if (asked == CUDA_SUCCESS && driver.version < oldest_driver) {
    throw DeviceError(concat("the NVIDIA driver supports CUDA ", version_text(driver.version), ", and Kiln needs ",
                             version_text(oldest_driver), " or later; update the driver"));
  }
#define KILN_QUOTE(symbol) #symbol
#define KILN_BIND(name) bind(library, KILN_QUOTE(name), driver.name);
  KILN_DRIVER_FUNCTIONS(KILN_BIND)
  bind(library, "cuEventElapsedTime", driver.elapsed_time);
  bind(library, "cuGraphInstantiate_v2", driver.instantiate_graph);
  driver.has_pools = driver.version >= first_driver_with_pools;
  if (driver.has_pools) {
    KILN_DRIVER_POOL_FUNCTIONS(KILN_BIND)
  }
  if (driver.version >= first_driver_with_tensor_maps) {
    KILN_BIND(cuTensorMapEncodeTiled)
  }
#undef KILN_BIND
#undef KILN_QUOTE
  driver.check(asked, "read the NVIDIA driver's version");
  driver.path = file_of_driver(library, is_chosen);

  const CUresult started = driver.cuInit(0);
  if (started == CUDA_ERROR_NO_DEVICE) return driver;
  driver.check(started, "start the NVIDIA driver");
  driver.check(driver.cuDeviceGetCount(&driver.device_count), "count the GPUs");
  return driver;
}

Installation load() {
  const std::string chosen(environment("KILN_CUDA_DRIVER"));
  // Never closed: the driver has threads and exit handlers of its own.
  void* library = dlopen(chosen.empty() ? default_library : chosen.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    const std::string cause = dlerror();
    if (!chosen.empty()) return {{}, concat("cannot load the driver that KILN_CUDA_DRIVER names: ", cause), true};
    // The loader gives the bare name only if it found no such file; otherwise a path, or a missing dependency.
    return {{},
            concat("cannot load the NVIDIA driver (", cause, "); install it, or set KILN_DEVICE=cpu"),
            !cause.starts_with(default_library)};
  }
  try {
    Driver driver = start(library, !chosen.empty());
    if (driver.device_count > 0) return {std::move(driver), "", false};
    return {{}, "the NVIDIA driver finds no GPU; check CUDA_VISIBLE_DEVICES, or set KILN_DEVICE=cpu", false};
  } catch (const DeviceError& error) {
    return {{}, error.what(), true};
  }
}

const char* remedy(CUresult result) {
  switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY: return "; free some GPU memory";
    case CUDA_ERROR_STUB_LIBRARY: return "; take the CUDA toolkit's stubs folder out of LD_LIBRARY_PATH";
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
    case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
      return "; libcuda and the kernel module differ: reboot or reinstall";
    case CUDA_ERROR_JIT_COMPILER_NOT_FOUND: return "; install libnvidia-ptxjitcompiler, a part of the driver";
    case CUDA_ERROR_NOT_INITIALIZED: return "; a forked child cannot use a driver that its parent has started";
    case CUDA_ERROR_INVALID_HANDLE: return "; a stream must be alive, and belong to this GPU's primary context";
    case CUDA_ERROR_DEVICE_UNAVAILABLE:
      return "; another process has this GPU to itself: wait for it, or choose another with KILN_DEVICE";
    case CUDA_ERROR_LAUNCH_TIMEOUT:
      return "; a kernel ran for longer than a GPU with a display allows: restart the process, and launch less at once";
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_LAUNCH_FAILED:
      return "; an earlier kernel faulted, and the driver refuses this GPU to the process from now on; run with "
             "KILN_DEVICE=cpu to find the line";
    default: return "";
  }
}

}  // namespace

std::string version_text(CudaVersion version) { return concat(version / 1000, ".", version % 1000 / 10); }

void Driver::fail(CUresult result, std::string_view action) const {
  const char* name = nullptr;
  const char* meaning = nullptr;
  cuGetErrorName(result, &name);
  cuGetErrorString(result, &meaning);
  const std::string message =
      concat("cannot ", action, ": ", meaning != nullptr ? meaning : "unknown error", " (",
             name != nullptr ? name : concat("CUDA error ", static_cast<int>(result)), ")", remedy(result));
  if (result == CUDA_ERROR_OUT_OF_MEMORY) throw OutOfMemoryError(message);
  throw DeviceError(message);
}

const Installation& installation() {
  static const Installation& loaded = *new Installation(load());  // Static tensors use it while the process exits.
  return loaded;
}

}  // namespace kiln::runtime::cuda
