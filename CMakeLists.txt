cmake_minimum_required(VERSION 3.22)
project(dscuda VERSION 0.1.0 LANGUAGES C CXX ASM)

option(DSCUDA_WERROR "Treat compiler warnings as errors" OFF)
option(DSCUDA_TESTS "Build the test suite" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>"
                    "$<$<BOOL:${DSCUDA_WERROR}>:-Werror>")
include(tests/sanitizers.cmake)

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

find_package(CUDAToolkit 13 REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(fmt REQUIRED)
find_package(CapnProto REQUIRED)
pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)
pkg_check_modules(zmq REQUIRED IMPORTED_TARGET libzmq)

# Sources include one another by their path from the top; generated files mirror that layout.
set(DSCUDA_GENERATED_DIR ${PROJECT_BINARY_DIR}/generated)
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${DSCUDA_GENERATED_DIR} ${CUDAToolkit_INCLUDE_DIRS})

if(DSCUDA_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  include(GoogleTest)
  include(tests/alone.cmake)
endif()

foreach(part common/base common/schema common/calls common/libraries common/servers common/keys common/transport
        common/control common/discovery common/history common/protocol common/peer common/mirror common/sharing
        common/loader preprocessor kernels client/core client/api/front client/api/libraries client/api/nvml client/loader
        server/backend/emulated server daemon
        tests/support tests/common tests/preprocessor tests/emulated tests/client tests/server tests/daemon
        tests/scheduler tests/loader tests/programs tests/replicas tests/moves tests/split tests/network
        tests/libraries tests/workloads tests/frameworks tests/fuzz
        packaging tests/packaging)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${part}/CMakeLists.txt AND (DSCUDA_TESTS OR NOT part MATCHES "^tests/"))
    add_subdirectory(${part})
  endif()
endforeach()
