add_library(dscuda_mirror STATIC twin.cpp)
