dscuda_cuda_program(program_sharer OUTPUT ${PROJECT_BINARY_DIR}/tests/data/programs/sharer
                    SOURCES programs/sharer.cu FLAGS -O1)

set(client ${PROJECT_SOURCE_DIR}/client)
add_executable(split_test balancer_test.cpp description_test.cpp members_test.cpp merging_test.cpp split_gpu.cpp
               ../moves/pool.cpp ${client}/core/split_report.cpp ${client}/split/balancer.cpp
               ${client}/split/common_description.cpp)
target_link_libraries(split_test PRIVATE dscuda_test_site dscuda_control dscuda_protocol GTest::gmock
                      GTest::gtest_main)
set_target_properties(split_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(split_test program_sharer program_stateful dscudad dscudasvr dscudactl dscuda_core)
dscuda_discover_tests_some_alone(split_test "Members.AHelperThatCannotHold*")
