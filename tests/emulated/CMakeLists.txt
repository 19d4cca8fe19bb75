include(../preprocessor/fat_binary.cmake)

add_executable(emulated_test compiled_test.cpp driver_test.cpp fault_test.cpp harness.cpp instruction_test.cpp)
target_link_libraries(emulated_test PRIVATE dscuda_emulated dscuda_test_support GTest::gtest_main)
target_compile_options(emulated_test PRIVATE -ffp-contract=off)
set_target_properties(emulated_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

dscuda_test_fat_binary(emulated_test emulated/language kernels/language.cu -arch=compute_75)
dscuda_test_fat_binary(emulated_test emulated/language_debug kernels/language.cu -arch=compute_75 -G)
dscuda_test_fat_binary(emulated_test emulated/language_ftz_90 kernels/language.cu -arch=compute_90 -ftz=true)
dscuda_test_fat_binary(emulated_test emulated/libraries kernels/libraries.cu -arch=compute_75)
dscuda_test_fat_binary(emulated_test emulated/libraries_90 kernels/libraries.cu -arch=compute_90)
dscuda_test_fat_binary(emulated_test emulated/machine_code ../preprocessor/sample.cu
                       -gencode=arch=compute_90,code=sm_90)

gtest_discover_tests(emulated_test DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
