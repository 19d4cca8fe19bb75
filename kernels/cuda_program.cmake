# dscuda_cuda_program(TARGET OUTPUT file SOURCES files... [FLAGS flags...] [LINK flags...]
#                     [LIBRARIES static targets...] [DSCUDACPP])
#
# Builds a CUDA program as a user would: with nvcc's defaults, which are the static runtime and PTX
# beside the machine code, or with dscudacpp. FLAGS go to both compiling and linking.
function(dscuda_cuda_program target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "DSCUDACPP" "OUTPUT" "SOURCES;FLAGS;LINK;LIBRARIES")
  if(arg_DSCUDACPP)
    set(compiler $<TARGET_FILE:dscudacpp>)
    set(tools dscudacpp)
  else()
    set(compiler ${CUDAToolkit_NVCC_EXECUTABLE})
    set(launcher ${CMAKE_CXX_COMPILER_LAUNCHER})
  endif()
  set(warnings -Xcompiler=-Wall)
  if(DSCUDA_WERROR)
    list(APPEND warnings -Xcompiler=-Werror)
  endif()

  foreach(source ${arg_SOURCES})
    get_filename_component(source ${source} ABSOLUTE)
    get_filename_component(stem ${source} NAME_WE)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${target}.${stem}.o)
    add_custom_command(OUTPUT ${object}
      COMMAND ${launcher} ${compiler} ${arg_FLAGS} ${warnings} -I${PROJECT_SOURCE_DIR}
              -MD -MF ${object}.d -c ${source} -o ${object}
      DEPENDS ${source} ${tools}
      DEPFILE ${object}.d
      COMMENT "Compiling ${stem} for ${target}"
      VERBATIM)
    list(APPEND objects ${object})
  endforeach()

  foreach(library ${arg_LIBRARIES})
    list(APPEND objects $<TARGET_FILE:${library}>)
  endforeach()

  get_filename_component(folder ${arg_OUTPUT} DIRECTORY)
  add_custom_command(OUTPUT ${arg_OUTPUT}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
    COMMAND ${compiler} ${arg_FLAGS} ${objects} ${arg_LINK} -o ${arg_OUTPUT}
    DEPENDS ${objects} ${arg_LIBRARIES}
    COMMENT "Linking ${target}"
    VERBATIM)
  add_custom_target(${target} ALL DEPENDS ${arg_OUTPUT})
endfunction()
