include(../preprocessor/fat_binary.cmake)

add_executable(server_test faults_test.cpp input_test.cpp job.cpp lookout_test.cpp modules_test.cpp peer_test.cpp
               pull_test.cpp snapshot_test.cpp state_test.cpp)
target_sources(server_test PRIVATE loose_addresses_test.cpp loose_events_test.cpp loose_views_test.cpp
               paced_test.cpp scheduler_test.cpp split_lines_test.cpp split_member_test.cpp split_merge_test.cpp)
target_link_libraries(server_test PRIVATE dscuda_server dscuda_test_support GTest::gtest_main)
set_target_properties(server_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(server_test dscudad dscudasvr)

set(images -gencode=arch=compute_75,code=compute_75 -gencode=arch=compute_90,code=sm_90
           -gencode=arch=compute_100,code=sm_100)
dscuda_test_fat_binary(server_test server/sample sample.cu ${images})
dscuda_test_fat_binary(server_test server/heap sample.cu ${images} -DWITH_HEAP)
dscuda_test_fat_binary(server_test server/movable movable.cu ${images})
dscuda_test_fat_binary(server_test server/shareable shareable.cu -gencode=arch=compute_75,code=compute_75)

dscuda_discover_tests_some_alone(server_test "Snapshots.*:CappedMembers.*")
