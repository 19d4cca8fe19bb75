add_library(dscuda_base STATIC notice.cpp replace_file.cpp)
target_link_libraries(dscuda_base PUBLIC fmt::fmt Threads::Threads)
target_compile_definitions(dscuda_base PUBLIC DSCUDA_VERSION="${PROJECT_VERSION}")

add_library(dscuda_subprocess STATIC subprocess.cpp)
