find_package(rapidcheck REQUIRED)

add_library(kiln_stand_in_driver MODULE stand_in/driver.cpp stand_in/graphs.cpp stand_in/timing.cpp)
target_include_directories(kiln_stand_in_driver SYSTEM PRIVATE ${KILN_CUDA_INCLUDE_DIR})
target_link_libraries(kiln_stand_in_driver PRIVATE kiln_settings)
# Once loaded it answers to the driver's name, as a profiler's library does.
add_library(kiln_stand_in_injection MODULE $<TARGET_OBJECTS:kiln_stand_in_driver>)
target_link_libraries(kiln_stand_in_injection PRIVATE kiln_settings)
target_link_options(kiln_stand_in_injection PRIVATE LINKER:-soname,libcuda.so.1)
set_target_properties(kiln_stand_in_injection PROPERTIES LINKER_LANGUAGE CXX)
add_library(kiln_stand_in_ptx_compiler MODULE stand_in/ptx_compiler.cpp)
target_link_libraries(kiln_stand_in_ptx_compiler PRIVATE kiln_settings)
set_target_properties(kiln_stand_in_driver kiln_stand_in_ptx_compiler PROPERTIES CXX_VISIBILITY_PRESET default)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(kiln_runtime_tests ${sources})
target_include_directories(kiln_runtime_tests SYSTEM PRIVATE ${KILN_CUDA_INCLUDE_DIR})
target_link_libraries(kiln_runtime_tests PRIVATE kiln_runtime kiln_cpu rapidcheck kiln_test_support)
target_compile_options(kiln_runtime_tests PRIVATE -O0)  # Optimising the tests themselves only slows the build.
add_dependencies(kiln_runtime_tests kiln_stand_in_driver kiln_stand_in_injection kiln_stand_in_ptx_compiler)
# killed_writer_test.cpp dies inside these.
target_link_options(kiln_runtime_tests PRIVATE LINKER:--wrap=pwrite,--wrap=renameat,--wrap=unlinkat,--wrap=flock)
add_test(NAME runtime COMMAND kiln_runtime_tests)

if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  # It compiles the readers again, with the fuzzer's instrumentation.
  set(readers binary.cpp cache_entry.cpp target.cpp tensor_map.cpp)
  list(TRANSFORM readers PREPEND ${PROJECT_SOURCE_DIR}/runtime/)
  add_executable(kiln_cache_fuzzer fuzz/cache_fuzzer.cpp ${readers})
  set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  target_compile_options(kiln_cache_fuzzer PRIVATE ${sanitizers} -O1)
  target_link_options(kiln_cache_fuzzer PRIVATE ${sanitizers})
  target_link_libraries(kiln_cache_fuzzer PRIVATE kiln_settings)
  add_test(NAME cache_fuzzer COMMAND kiln_cache_fuzzer -seed=1 -runs=50000 -max_len=512)
endif()
