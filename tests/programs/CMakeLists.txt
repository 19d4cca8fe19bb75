# The CUDA programs go to tests/data/programs, where the harness finds them relative to itself.
set(programs ${PROJECT_BINARY_DIR}/tests/data/programs)
get_filename_component(stubs ${CUDA_cuda_driver_LIBRARY} DIRECTORY)
set(driver -L${stubs} -lcuda)
set(product dscudad dscudasvr dscudactl dscudacpp dscuda_core)
add_custom_target(dscuda_test_programs)

function(test_program name)
  dscuda_cuda_program(program_${name} OUTPUT ${programs}/${name} ${ARGN})
  add_dependencies(dscuda_test_programs program_${name})
endfunction()

foreach(name devices copies streams memory graphs subject)
  test_program(${name} SOURCES cases/${name}.cu FLAGS -O1)
endforeach()
foreach(name launches textures device_heap addresses)
  test_program(${name} SOURCES cases/${name}.cu FLAGS --extended-lambda)
endforeach()
foreach(name driver_modules driver_memory)
  test_program(${name} SOURCES cases/${name}.cpp LINK ${driver})
endforeach()
test_program(slicing SOURCES cases/slicing.cu)
test_program(thrust SOURCES cases/thrust.cu)
test_program(streams_per_thread SOURCES cases/streams.cu FLAGS --default-stream per-thread)
test_program(separate SOURCES cases/separate.cu cases/separate_part.cu FLAGS -rdc=true)

test_program(semantics SOURCES acceptance/semantics.cu)
test_program(semantics_shared SOURCES acceptance/semantics.cu
             LINK -cudart shared -Xlinker=-rpath,${CUDAToolkit_LIBRARY_DIR})
test_program(stateful SOURCES acceptance/stateful.cu)
test_program(wire SOURCES acceptance/wire.cpp FLAGS -O2 LINK ${driver})

foreach(name semantics stateful)
  test_program(${name}_dscudacpp DSCUDACPP SOURCES acceptance/${name}.cu)
endforeach()
test_program(wire_dscudacpp DSCUDACPP SOURCES acceptance/wire.cpp FLAGS -O2 LINK -lcuda)
foreach(name ${DSCUDA_WORKLOADS})
  test_program(${name}_dscudacpp DSCUDACPP SOURCES ${PROJECT_SOURCE_DIR}/kernels/${name}.cu FLAGS -O2)
endforeach()

add_subdirectory(bench)

find_package(nlohmann_json 3 REQUIRED)
add_library(dscuda_test_site STATIC finished.cpp site.cpp)
target_link_libraries(dscuda_test_site PUBLIC dscuda_test_support GTest::gmock nlohmann_json::nlohmann_json)

add_executable(programs_test main.cpp program_tests.cpp job_test.cpp slicing_test.cpp)
target_link_libraries(programs_test PRIVATE dscuda_test_site GTest::gmock GTest::gtest
                      nlohmann_json::nlohmann_json)
set_target_properties(programs_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(programs_test dscuda_test_programs dscuda_workloads ${product})
gtest_discover_tests(programs_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)
