add_library(dscuda_keys STATIC credentials.cpp key.cpp key_file.cpp roster.cpp)
target_link_libraries(dscuda_keys PUBLIC dscuda_servers PkgConfig::sodium)
