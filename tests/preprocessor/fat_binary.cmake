# dscuda_test_fat_binary(TEST FILE SOURCE FLAGS...) builds tests/data/FILE.fatbin along with TEST.
function(dscuda_test_fat_binary test file source)
  set(output ${PROJECT_BINARY_DIR}/tests/data/${file}.fatbin)
  string(MAKE_C_IDENTIFIER ${file} name)
  get_filename_component(folder ${output} DIRECTORY)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -fatbin -std=c++17 -I${PROJECT_SOURCE_DIR} ${ARGN}
            -MD -MF ${CMAKE_CURRENT_BINARY_DIR}/${name}.d -o ${output} ${CMAKE_CURRENT_SOURCE_DIR}/${source}
    DEPENDS ${source}
    DEPFILE ${CMAKE_CURRENT_BINARY_DIR}/${name}.d
    VERBATIM)
  target_sources(${test} PRIVATE ${output})
endfunction()
