set(programs ${PROJECT_BINARY_DIR}/tests/data/programs)
foreach(name scenarios heap random_calls)
  dscuda_cuda_program(program_${name} OUTPUT ${programs}/${name} SOURCES programs/${name}.cu FLAGS -O1)
endforeach()
dscuda_cuda_program(program_interface DSCUDACPP OUTPUT ${programs}/interface_dscudacpp
                    SOURCES programs/interface.cu)
add_dependencies(dscuda_bench_programs program_random_calls program_stateful)

find_package(nlohmann_json 3 REQUIRED)
add_executable(replicas_test replicas.cpp correction_test.cpp diagnosis_test.cpp history_test.cpp
               interface_test.cpp)
target_link_libraries(replicas_test PRIVATE dscuda_test_site GTest::gmock GTest::gtest_main
                      nlohmann_json::nlohmann_json)
set_target_properties(replicas_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(replicas_test program_scenarios program_heap program_random_calls program_interface
                 program_stateful dscuda_md dscudad dscudasvr dscudactl dscuda_core)
gtest_discover_tests(replicas_test DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)

add_test(NAME Campaign.DeliversNoWrongByte
         COMMAND ${PROJECT_SOURCE_DIR}/scripts/bench campaign --faults 300 --emulate
                 --build-dir ${PROJECT_BINARY_DIR})
set_tests_properties(Campaign.DeliversNoWrongByte PROPERTIES FAIL_REGULAR_EXPRESSION MISSED)
