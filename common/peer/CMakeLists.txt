add_library(dscuda_peer STATIC lane_pool.cpp state_source.cpp)
target_link_libraries(dscuda_peer PUBLIC dscuda_protocol dscuda_servers)
