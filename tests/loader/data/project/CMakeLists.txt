cmake_minimum_required(VERSION 3.22)
project(example LANGUAGES CXX CUDA)

add_executable(whole launch.cu)

add_executable(separable launch.cu twice.cu)
target_compile_definitions(separable PRIVATE SEPARABLE)
set_target_properties(separable PROPERTIES CUDA_SEPARABLE_COMPILATION ON CUDA_RUNTIME_LIBRARY Static)

# A C++ source makes the C++ compiler the linker.
add_executable(mixed ../driver.cpp twice.cu)
target_include_directories(mixed PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_link_libraries(mixed PRIVATE cuda)
