include(../preprocessor/fat_binary.cmake)
set(seeds ${PROJECT_BINARY_DIR}/tests/data/fuzz)

add_library(dscuda_fuzz_targets STATIC commands.cpp images.cpp messages.cpp requests.cpp texts.cpp)
target_link_libraries(dscuda_fuzz_targets PUBLIC dscuda_test_support
                      PRIVATE dscuda_daemon dscuda_discovery dscuda_loader dscuda_preprocessor
                              dscuda_protocol dscuda_server CapnProto::capnpc)

dscuda_test_fat_binary(dscuda_fuzz_targets fuzz/plain ../preprocessor/addresses.cu -DVIRTUAL -rdc=true
                       --compress-mode=none -arch=sm_90)
dscuda_test_fat_binary(dscuda_fuzz_targets fuzz/sample ../preprocessor/sample.cu --compress-mode=speed
                       -arch=sm_90)
foreach(source polling splitting)
  dscuda_test_fat_binary(dscuda_fuzz_targets fuzz/${source} ../preprocessor/${source}.cu --compress-mode=size
                         -arch=compute_90 -code=compute_90)
endforeach()
configure_file(${PROJECT_SOURCE_DIR}/packaging/dscudad.conf ${seeds}/dscudad.conf COPYONLY)

add_library(fuzz_static_runtime MODULE static_runtime.c)
target_link_options(fuzz_static_runtime PRIVATE LINKER:-z,noseparate-code)  # Less padding to mutate.
set_target_properties(fuzz_static_runtime PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${seeds} C_VISIBILITY_PRESET hidden)
add_dependencies(dscuda_fuzz_targets fuzz_static_runtime)

# Only scripts/fuzz's build can link it.
if(DSCUDA_SANITIZE MATCHES "fuzzer-no-link")
  add_executable(fuzzer fuzzer.cpp)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
else()
  add_library(fuzzer OBJECT fuzzer.cpp)
endif()
add_executable(fuzz_test seeds_test.cpp)
target_link_libraries(fuzzer PRIVATE dscuda_fuzz_targets)
target_link_libraries(fuzz_test PRIVATE dscuda_fuzz_targets GTest::gtest_main)
set_target_properties(fuzzer fuzz_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
gtest_discover_tests(fuzz_test DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)

# So that the other way of hunting faults does not rot either.
add_test(NAME Soak.RunsBriefly COMMAND ${Python3_EXECUTABLE} -B ${PROJECT_SOURCE_DIR}/scripts/soak --minutes 0.15
                                       --jobs 3 --seed 1 --build-dir ${PROJECT_BINARY_DIR})
set_tests_properties(Soak.RunsBriefly PROPERTIES SKIP_RETURN_CODE 3)
