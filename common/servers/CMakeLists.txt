add_library(dscuda_servers STATIC server_list.cpp text_file.cpp)
target_link_libraries(dscuda_servers PUBLIC dscuda_base)
