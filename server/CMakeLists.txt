find_package(Boost REQUIRED COMPONENTS program_options)

set(mirror_ptx ${DSCUDA_GENERATED_DIR}/kernels/system/mirror.ptx)
file(MAKE_DIRECTORY ${DSCUDA_GENERATED_DIR}/kernels/system)
add_custom_command(
  OUTPUT ${mirror_ptx}.inc
  BYPRODUCTS ${mirror_ptx}
  COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -ptx -std=c++20 "$<$<BOOL:${DSCUDA_WERROR}>:--Werror=all-warnings>"
          -I${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/kernels/system/mirror.cu -o ${mirror_ptx}
  COMMAND ${CMAKE_COMMAND} -DINPUT=${mirror_ptx} -DOUTPUT=${mirror_ptx}.inc -P
          ${PROJECT_SOURCE_DIR}/kernels/system/embed.cmake
  DEPENDS ${PROJECT_SOURCE_DIR}/kernels/system/mirror.cu ${PROJECT_SOURCE_DIR}/common/mirror/page_change.h
  COMMAND_EXPAND_LISTS VERBATIM)

add_library(
  dscuda_server STATIC
  backend/backend.cpp backend/cpu_scanner.cpp backend/cuda/gpu_scanner.cpp backend/cuda/real_driver.cpp
  completions.cpp connection.cpp device_output.cpp executor.cpp forwarded.cpp graphs.cpp launches.cpp
  memory.cpp mirrors.cpp module_cache.cpp modules.cpp staging.cpp transfers.cpp views.cpp
  ${mirror_ptx}.inc)
target_link_libraries(dscuda_server PUBLIC dscuda_protocol dscuda_mirror dscuda_emulated ${CMAKE_DL_LIBS})

add_executable(dscudasvr main.cpp)
target_link_libraries(dscudasvr PRIVATE dscuda_server dscuda_control Boost::program_options)
