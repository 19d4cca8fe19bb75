# Programs for the doctor to find fault with.
set(data ${PROJECT_BINARY_DIR}/tests/data/doctor)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${data})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${data})
set(CMAKE_SKIP_BUILD_RPATH ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)

dscuda_cuda_program(doctor_no_ptx OUTPUT ${data}/no_ptx SOURCES data/kernel.cu
                    FLAGS -gencode=arch=compute_80,code=sm_80 LINK -cudart shared)
dscuda_cuda_program(doctor_stripped OUTPUT ${data}/stripped SOURCES data/kernel.cu LINK -Xlinker --strip-all)

add_library(doctor_old_driver SHARED data/cuda12.c)
set_target_properties(doctor_old_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${data}/driver)
add_library(doctor_old_runtime SHARED data/cuda12.c)
set_target_properties(doctor_old_runtime PROPERTIES OUTPUT_NAME cudart SOVERSION 12)
add_library(doctor_old_static SHARED data/cuda12.c)
target_compile_definitions(doctor_old_static PRIVATE STATIC_RUNTIME)
target_link_libraries(doctor_old_static PRIVATE ${CMAKE_DL_LIBS})

add_executable(doctor_cuda12 data/marker.c)
target_link_libraries(doctor_cuda12 PRIVATE doctor_old_runtime doctor_old_static)
target_link_options(doctor_cuda12 PRIVATE LINKER:--no-as-needed)
add_custom_command(OUTPUT ${data}/all_static DEPENDS data/marker.c
  COMMAND ${CMAKE_C_COMPILER} -static -s ${CMAKE_CURRENT_SOURCE_DIR}/data/marker.c -o ${data}/all_static VERBATIM)

add_executable(doctor_test doctor_test.cpp ${data}/all_static)
target_link_libraries(doctor_test PRIVATE dscuda_control dscuda_doctor dscuda_loader dscuda_preprocessor
                      dscuda_test_support GTest::gtest_main)
set_target_properties(doctor_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(doctor_test dscudactl dscudad dscuda_vector_add echo_server doctor_cuda12 doctor_no_ptx
                 doctor_old_driver doctor_stripped)
gtest_discover_tests(doctor_test DISCOVERY_MODE PRE_TEST)

list(GET CUDAToolkit_INCLUDE_DIRS 0 cuda_headers)
foreach(way prefix debian)
  add_test(NAME Install.${way}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install_test.sh ${way} ${PROJECT_BINARY_DIR} ${cuda_headers})
  set_tests_properties(Install.${way} PROPERTIES SKIP_RETURN_CODE 77 LABELS packaging)
endforeach()
foreach(subject list_tests manual slurm_scripts)
  add_test(NAME Packaging.${subject}
           COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/${subject}_test.py ${PROJECT_BINARY_DIR})
  set_tests_properties(Packaging.${subject} PROPERTIES LABELS packaging)
endforeach()
