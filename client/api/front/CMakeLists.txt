# A shared library that needs libc alone, holds the jump table of API (driver or runtime), and exports
# what VERSION_SCRIPT names. Further arguments are its other sources.
function(dscuda_add_jump_library target api version_script)
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  add_library(${target} SHARED ${here}/jump_table.S ${here}/jump_table.cpp ${ARGN})
  target_compile_definitions(${target} PRIVATE DSCUDA_SYMBOL_LIST="client/api/${api}/symbols.inc")
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions>)
  target_link_libraries(${target} PRIVATE dscuda_calls ${CMAKE_DL_LIBS})
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/${version_script})
  target_link_options(${target} PRIVATE LINKER:--as-needed,-z,defs,-z,now,--version-script=${script})
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${script})
endfunction()

dscuda_add_jump_library(dscuda_runtime_front runtime runtime.map marker.cpp)
set_target_properties(dscuda_runtime_front PROPERTIES OUTPUT_NAME cudart SOVERSION 13)

dscuda_add_jump_library(dscuda_driver_front driver unversioned.map marker.cpp)
set_target_properties(dscuda_driver_front PROPERTIES OUTPUT_NAME cuda SOVERSION 1)

# For CMake projects that dscudacpp compiles, whose link it cannot give a run path. These fronts have no
# soname and are reached through the linker scripts in lib/link, so a program records their whole path.
dscuda_add_jump_library(dscuda_linked_runtime_front runtime unversioned.map marker.cpp)
dscuda_add_jump_library(dscuda_linked_driver_front driver unversioned.map marker.cpp)
set_target_properties(dscuda_linked_runtime_front PROPERTIES OUTPUT_NAME cudart-linked NO_SONAME ON)
set_target_properties(dscuda_linked_driver_front PROPERTIES OUTPUT_NAME cuda-linked NO_SONAME ON)
foreach(script libcuda.so libcudart.so libcudart_static.a)
  string(REGEX MATCH "^[a-z]+" library ${script})
  file(CONFIGURE OUTPUT ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/link/${script}
       CONTENT "INPUT(../@library@-linked.so)\n" @ONLY)
endforeach()
