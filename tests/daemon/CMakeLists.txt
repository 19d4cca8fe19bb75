add_executable(echo_server echo_server.cpp)
target_link_libraries(echo_server PRIVATE dscuda_control)
set_target_properties(echo_server PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/data)

add_executable(daemon_test ctl_test.cpp jobs_test.cpp network_test.cpp port_test.cpp startup_test.cpp trust_test.cpp)
target_link_libraries(daemon_test PRIVATE dscuda_daemon dscuda_test_support GTest::gtest_main)
set_target_properties(daemon_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(daemon_test dscudad dscudactl echo_server)
gtest_discover_tests(daemon_test DISCOVERY_MODE PRE_TEST)
