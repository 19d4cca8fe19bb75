set(DSCUDA_SANITIZE "" CACHE STRING "What -fsanitize= gets: address, undefined, address,undefined or thread")
if(NOT DSCUDA_SANITIZE)
  return()
endif()

set(wanted "$<NOT:$<BOOL:$<TARGET_PROPERTY:DSCUDA_UNSANITIZED>>>")
string(REPLACE "," "$<COMMA>" names ${DSCUDA_SANITIZE})
foreach(flag -fsanitize=${names} -fno-sanitize-recover=all -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS -O1 -g1)
  add_compile_options($<${wanted}:${flag}>)
endforeach()
add_link_options($<${wanted}:-fsanitize=${names}>)

# The auditor and the fronts may need libc alone. The rest stand for users' code, or are linked by nvcc.
function(dscuda_spare_from_sanitizers)
  set(spared dscuda_audit dscuda_donor dscuda_sequences recording_core doctor_cuda12 doctor_old_driver
             doctor_old_runtime doctor_old_static fuzz_static_runtime)
  foreach(name driver runtime linked_driver linked_runtime nvml ${DSCUDA_LIBRARIES})
    list(APPEND spared dscuda_${name}_front dscuda_${name}_description)
  endforeach()
  if(NOT DSCUDA_SANITIZE MATCHES "fuzzer")  # The fuzzer's build makes no auditor.
    list(APPEND spared dscuda_loader)
  endif()
  foreach(target ${spared})
    if(TARGET ${target})
      set_target_properties(${target} PROPERTIES DSCUDA_UNSANITIZED ON)
    endif()
  endforeach()
  if(DSCUDA_SANITIZE MATCHES "thread")  # Emulated kernels may race, and watching them is slow.
    set(emulated ${PROJECT_SOURCE_DIR}/server/backend/emulated)
    file(GLOB kernel_code ${emulated}/instructions/*.cpp ${emulated}/machine/access.cpp ${emulated}/machine/block.cpp
         ${emulated}/machine/warp.cpp)
    set_source_files_properties(${kernel_code} TARGET_DIRECTORY dscuda_emulated
                                PROPERTIES COMPILE_OPTIONS "-fno-sanitize=thread;-O2")
  endif()
  # A program may pass any integer for an enum of CUDA's C interface, and it is the driver that must refuse it.
  foreach(target dscuda_core dscuda_server dscuda_emulated)
    if(TARGET ${target})
      target_compile_options(${target} PRIVATE -fno-strict-enums -fno-sanitize=enum)
    endif()
  endforeach()
endfunction()
cmake_language(DEFER CALL dscuda_spare_from_sanitizers)
