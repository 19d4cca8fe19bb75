add_executable(echo_server echo_server.cpp)
target_link_libraries(echo_server PRIVATE dscuda_control dscuda_sharing)
add_executable(probe_server probe_server.cpp)
target_link_libraries(probe_server PRIVATE dscuda_confinement dscuda_control seccomp)
set_target_properties(echo_server probe_server PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/data)

add_library(fake_nvml MODULE fake_nvml.cpp)
add_library(fake_desktop MODULE fake_desktop.cpp)
set_target_properties(fake_desktop fake_nvml PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/data)

add_executable(daemon_test ctl_test.cpp drain_test.cpp history_ctl_test.cpp history_test.cpp jobs_test.cpp
               migrate_test.cpp network_test.cpp pool_test.cpp port_test.cpp resumption_test.cpp sharing_test.cpp
               startup_test.cpp trust_test.cpp confinement_test.cpp operation_test.cpp owner_test.cpp)
find_package(SQLite3 REQUIRED)
target_link_libraries(daemon_test PRIVATE dscuda_daemon dscuda_confinement
                      dscuda_test_support CapnProto::capnpc GTest::gtest_main SQLite::SQLite3)
set_target_properties(daemon_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(daemon_test dscudad dscudactl echo_server probe_server fake_desktop fake_nvml)
gtest_discover_tests(daemon_test DISCOVERY_MODE PRE_TEST)
