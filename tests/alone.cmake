# Registers a target's tests with CTest, which runs those that match FILTER while no other runs. On a real GPU they
# fill its memory, or set a cap that counts every daemon's guests, or draw with OpenGL, which has timed out
# beside other tests.
function(dscuda_discover_tests_some_alone target filter)
  set(options DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
  gtest_discover_tests(${target} ${options} TEST_FILTER "-${filter}")
  gtest_discover_tests(${target} ${options} TEST_FILTER "${filter}" PROPERTIES RUN_SERIAL TRUE)
endfunction()
