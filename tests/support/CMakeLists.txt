add_library(dscuda_test_support STATIC paths.cpp subprocess.cpp test_daemon.cpp)
target_link_libraries(dscuda_test_support PUBLIC dscuda_base)
target_sources(dscuda_test_support INTERFACE isolation.cpp)
