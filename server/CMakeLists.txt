find_package(Boost REQUIRED COMPONENTS program_options)

set(kernel_dir ${PROJECT_SOURCE_DIR}/kernels/system)
set(ptx_dir ${DSCUDA_GENERATED_DIR}/kernels/system)
file(MAKE_DIRECTORY ${ptx_dir})

# Compiles NAME.cu to NAME.ptx.inc. The other arguments are the headers that it includes.
function(dscuda_embed_kernels name)
  set(ptx ${ptx_dir}/${name}.ptx)
  add_custom_command(
    OUTPUT ${ptx}.inc
    BYPRODUCTS ${ptx}
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -ptx -std=c++20 "$<$<BOOL:${DSCUDA_WERROR}>:--Werror=all-warnings>"
            -I${PROJECT_SOURCE_DIR} ${kernel_dir}/${name}.cu -o ${ptx}
    COMMAND ${CMAKE_COMMAND} -DINPUT=${ptx} -DOUTPUT=${ptx}.inc -P ${kernel_dir}/embed.cmake
    DEPENDS ${kernel_dir}/${name}.cu ${ARGN}
    COMMAND_EXPAND_LISTS VERBATIM)
endfunction()

dscuda_embed_kernels(mirror ${PROJECT_SOURCE_DIR}/common/mirror/page_change.h)
dscuda_embed_kernels(probe)
dscuda_embed_kernels(split ${kernel_dir}/split.h ${kernel_dir}/state.h
                     ${PROJECT_SOURCE_DIR}/common/protocol/split_line.h)
dscuda_embed_kernels(state ${kernel_dir}/state.h ${PROJECT_SOURCE_DIR}/common/digest/digest.h)

set(pacing backlog commons donor_model listener pacer policy survey tracker watch)
list(TRANSFORM pacing PREPEND scheduler/pacing/)
list(TRANSFORM pacing APPEND .cpp)
add_library(dscuda_pacing STATIC ${pacing})

add_library(
  dscuda_server STATIC
  backend/backend.cpp backend/cpu_scanner.cpp backend/cuda/gpu_scanner.cpp backend/cuda/real_driver.cpp
  completions.cpp connection.cpp device_output.cpp executor.cpp executor_state.cpp faults.cpp forwarded.cpp
  graphs.cpp launches.cpp memory.cpp mirrors.cpp module_cache.cpp modules.cpp staging.cpp transfers.cpp views.cpp
  state/job_state.cpp state/module_state.cpp state/region.cpp state/region_copy.cpp state/system_kernels.cpp
  event_times.cpp memory_cap.cpp state/aliases.cpp state/obstacles.cpp
  peer_pull.cpp peer_service.cpp state/live_view.cpp state/snapshot_view.cpp state/tracked_object.cpp
  scheduler/scheduler.cpp scheduler/slice_window.cpp scheduler/sliced_image.cpp scheduler/sliced_launch.cpp
  scheduler/courtesy.cpp scheduler/gpu_device.cpp scheduler/lookout.cpp
  executor_libraries.cpp libraries/catalogue.cpp libraries/invocation.cpp libraries/libraries.cpp
  libraries/workshop.cpp
  executor_split.cpp scheduler/scheduler_range.cpp
  split/base.cpp split/line_kernels.cpp split/lined_region.cpp split/member.cpp split/verdicts.cpp
  ${ptx_dir}/mirror.ptx.inc ${ptx_dir}/probe.ptx.inc ${ptx_dir}/split.ptx.inc ${ptx_dir}/state.ptx.inc)
target_link_libraries(dscuda_server PUBLIC dscuda_protocol dscuda_mirror dscuda_control dscuda_emulated
                      dscuda_library_descriptions dscuda_pacing dscuda_peer dscuda_preprocessor dscuda_sharing ${CMAKE_DL_LIBS})

add_subdirectory(confinement)
add_executable(dscudasvr main.cpp mapping_area.cpp)
target_link_libraries(dscudasvr PRIVATE dscuda_confinement)
target_link_libraries(dscudasvr PRIVATE dscuda_server dscuda_control Boost::program_options)
