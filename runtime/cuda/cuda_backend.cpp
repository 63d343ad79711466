#include "runtime/cuda/cuda_backend.h"

#include <kiln/error.h>

#include "runtime/cuda/ptx_compiler.h"
#include "runtime/cuda/stream_capture.h"
#include "runtime/disk_cache.h"
#include "runtime/text.h"

namespace kiln::runtime::cuda {
namespace {

CUdeviceptr device_pointer(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }

CUdevice device_handle(const Driver& driver, int ordinal) {
  CUdevice device = 0;
  driver.check(driver.cuDeviceGet(&device, ordinal), "open the GPU");
  return device;
}

/// A `cp.async` of a row's last few bytes counts, for compute-sanitizer, as a read of the aligned 16 that hold them.
size_t in_whole_vectors(size_t bytes) { return (bytes + 15) & ~size_t{15}; }

[[noreturn]] void throw_out_of_memory(const Context& context, size_t bytes) {
  std::string message =
      concat("out of memory on cuda:", context.ordinal, ": asked for ", bytes, " bytes (", readable_bytes(bytes), ")");
  size_t free = 0, total = 0;
  if (context.call(context.driver->cuMemGetInfo, &free, &total) == CUDA_SUCCESS) {
    message += concat(", and ", free, " (", readable_bytes(free), ") of ", readable_bytes(total), " are free");
  }
  throw OutOfMemoryError(message + "; release some tensors, or use smaller ones");
}

}  // namespace

CudaBackend::CudaBackend(const Driver& driver, int ordinal)
    : driver_(driver),
      ordinal_(ordinal),
      device_(device_handle(driver, ordinal)),
      major_(attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)),
      minor_(attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)),
      shared_limit_(attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)),
      native_target_(newest_target()) {}

int CudaBackend::attribute(CUdevice_attribute which) const {
  int value = 0;
  driver_.check(driver_.cuDeviceGetAttribute(&value, which, device_), "query the GPU");
  return value;
}

/// A driver can be older than its GPU's best target: CUDA 11.8 runs an H100, but does not know sm_90a.
Target CudaBackend::newest_target() const {
  Target newest = Target::for_capability(major_, minor_);
  for (const Target target : Target::all()) {
    if (runs(target) && driver_needed_for(architecture_of(target).ptx) <= driver_.version) newest = target;
  }
  return newest;
}

Context CudaBackend::context() {
  if (context_.load() == nullptr) {
    const std::scoped_lock lock(retaining_);
    if (context_.load() == nullptr) {
      CUcontext retained = nullptr;
      const CUresult result = driver_.cuDevicePrimaryCtxRetain(&retained, device_);
      // The driver reports this cause as an unknown error.
      if (result == CUDA_ERROR_UNKNOWN && attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) == CU_COMPUTEMODE_PROHIBITED) {
        throw DeviceError(concat("cannot create a context on cuda:", ordinal_, ": its compute mode is prohibited; ",
                                 "change that with nvidia-smi -c, or choose another GPU with KILN_DEVICE"));
      }
      driver_.check(result, concat("create a context on cuda:", ordinal_));
      context_.store(retained);
    }
  }
  return {&driver_, context_.load(), ordinal_};
}

std::string CudaBackend::model() const {
  std::array<char, 256> name{};
  driver_.check(driver_.cuDeviceGetName(name.data(), name.size() - 1, device_), "read the GPU's name");
  return name.data();
}

std::string CudaBackend::description() const {
  size_t bytes = 0;
  driver_.check(driver_.cuDeviceTotalMem(&bytes, device_), "read the size of the GPU's memory");
  return concat(model(), ", ", readable_bytes(bytes), ", CUDA ", version_text(driver_.version), " driver");
}

std::shared_ptr<void> CudaBackend::allocate(size_t bytes) {
  const Context owner = context();
  const RelaxedCapture relaxed(owner);
  CUdeviceptr address = 0;
  const CUresult result = owner.call(driver_.cuMemAlloc, &address, in_whole_vectors(bytes));
  if (result == CUDA_ERROR_OUT_OF_MEMORY) throw_out_of_memory(owner, bytes);
  if (result != CUDA_SUCCESS) owner.fail(result, concat("allocate ", bytes, " bytes"));
  // Kernels in flight may still use the memory, and cuMemFree is documented only as one that "may" wait for them.
  // Failures are dropped: a kernel's fault comes back from every later call, and at exit the driver is gone.
  return {reinterpret_cast<void*>(address), [owner](void* memory) {
            if (owner.call(owner.driver->cuCtxSynchronize) != CUDA_SUCCESS) return;
            owner.call(owner.driver->cuMemFree, device_pointer(memory));
          }};
}

std::shared_ptr<void> CudaBackend::allocate_in_order(size_t bytes, const Stream& stream) {
  return scratch_.allocate(context(), in_whole_vectors(bytes), stream);
}

bool CudaBackend::reaches(const void* address) {
  CUdeviceptr seen_by_kernels = 0;
  const CUresult result = context().call(driver_.cuPointerGetAttribute, &seen_by_kernels,
                                         CU_POINTER_ATTRIBUTE_DEVICE_POINTER, device_pointer(address));
  if (result == CUDA_ERROR_INVALID_VALUE) return false;
  if (result != CUDA_SUCCESS) context().fail(result, "check a pointer");
  return seen_by_kernels == device_pointer(address);
}

uint64_t CudaBackend::share(void* host, size_t bytes) {
  const Context owner = context();
  const RelaxedCapture relaxed(owner);
  CUdeviceptr address = 0;
  CUresult result = owner.call(driver_.cuMemHostRegister, host, bytes, unsigned{CU_MEMHOSTREGISTER_DEVICEMAP});
  if (result == CUDA_SUCCESS) {
    result = owner.call(driver_.cuMemHostGetDevicePointer, &address, host, 0U);
    // The caller will unmap the pages, and the driver would refuse the next ones to have that address.
    if (result != CUDA_SUCCESS) owner.call(driver_.cuMemHostUnregister, host);
  }
  if (result != CUDA_SUCCESS) owner.fail(result, "map host memory for checks and prints");
  return address;
}

// These three use the default stream, which a non-blocking stream neither waits for nor holds up; and both a memset
// and a copy from pageable memory may return before the GPU has the bytes. Hence the waits on either side.

void CudaBackend::fill_zero(void* device, size_t bytes) {
  synchronize();
  context().run("clear memory", driver_.cuMemsetD8, device_pointer(device), uint8_t{0}, bytes);
  synchronize(nullptr);
}

void CudaBackend::upload(void* device, const void* host, size_t bytes) {
  synchronize();
  context().run("copy from the host", driver_.cuMemcpyHtoD, device_pointer(device), host, bytes);
  synchronize(nullptr);
}

void CudaBackend::download(void* host, const void* device, size_t bytes) {
  synchronize();
  context().run("copy to the host", driver_.cuMemcpyDtoH, host, device_pointer(device), bytes);
}

std::shared_ptr<CUstream_st> CudaBackend::create_stream() {
  const Context owner = context();
  CUstream stream = nullptr;
  owner.run("create a stream", driver_.cuStreamCreate, &stream, CU_STREAM_DEFAULT);
  return {stream, [owner](CUstream handle) { owner.call(owner.driver->cuStreamDestroy, handle); }};
}

void CudaBackend::synchronize(CUstream_st* stream) {
  context().run("finish a stream's work", driver_.cuStreamSynchronize, stream);
}

void CudaBackend::synchronize() { modules_.wait_and_unload(context()); }

bool CudaBackend::is_capturing(CUstream_st* stream) {
  bool capturing = false;
  if (const CUresult result = query_capture(context(), stream, capturing); result != CUDA_SUCCESS)
    context().fail(result, "query a stream");
  return capturing;
}

std::string CudaBackend::assembler_id() const {
  return concat(driver_.path.filename().string(), " with ", ptx_compiler_path(driver_).filename(), ", CUDA ",
                version_text(driver_.version), ", for ", major_, ".", minor_);
}

void CudaBackend::check_runs(const Binary& binary) const {
  if (runs(binary.target)) return;
  throw ValueError(concat(binary.name, ": it was compiled for ", binary.target, ", which cuda:", ordinal_,
                          " cannot run; compile it for ", native_target_));
}

MachineCode CudaBackend::machine_code(const Binary& binary) {
  check_runs(binary);
  return machine_code_for(context(), 10 * major_ + minor_, binary);
}

std::unique_ptr<Function> CudaBackend::load(const Binary& binary) {
  check_runs(binary);
  const RelaxedCapture relaxed(context());
  if (!binary.cubin.empty()) return modules_.load(context(), binary, shared_limit_);
  const Binary assembled = cached_binary(concat("assembled by ", assembler_id(), "\n", serialize(binary)), [&] {
    Binary copy = binary;
    assemble(copy);
    return copy;
  });
  return modules_.load(context(), assembled, shared_limit_);
}

}  // namespace kiln::runtime::cuda
