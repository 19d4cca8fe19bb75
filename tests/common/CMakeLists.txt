add_executable(common_test byte_stream_test.cpp keys_test.cpp lane_test.cpp order_relay_test.cpp
               local_sockets_test.cpp server_list_test.cpp)
target_link_libraries(common_test PRIVATE dscuda_control dscuda_test_support GTest::gtest_main)
set_target_properties(common_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
gtest_discover_tests(common_test DISCOVERY_MODE PRE_TEST)
