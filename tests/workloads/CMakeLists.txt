find_package(nlohmann_json 3 REQUIRED)
add_executable(workloads_test donor_test.cpp fasta_test.cpp guest_test.cpp search_test.cpp)
target_link_libraries(workloads_test PRIVATE dscuda_donor dscuda_sequences dscuda_test_site GTest::gtest_main
                      nlohmann_json::nlohmann_json)
set_target_properties(workloads_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(workloads_test dscuda_workloads dscudad dscudasvr dscudactl dscuda_core)
dscuda_discover_tests_some_alone(workloads_test "Donors.OpenGl*")

add_test(NAME DonorBench.JudgesAndRehearses
         COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/bench_test.py ${PROJECT_BINARY_DIR})
