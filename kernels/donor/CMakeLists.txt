find_package(nlohmann_json 3 REQUIRED)
add_library(dscuda_donor STATIC donor.cpp report.cpp schedule.cpp)
target_link_libraries(dscuda_donor PRIVATE nlohmann_json::nlohmann_json)

dscuda_cuda_program(dscuda_bilateral_donor OUTPUT ${PROJECT_BINARY_DIR}/bin/dscuda-bilateral-donor
                    SOURCES bilateral.cu LIBRARIES dscuda_donor FLAGS -O2)
add_dependencies(dscuda_workloads dscuda_bilateral_donor)

# These are libglvnd's loaders, which find a driver at run time and which scripts/bundle carries.
find_package(OpenGL COMPONENTS OpenGL EGL)
if(TARGET OpenGL::EGL AND TARGET OpenGL::OpenGL)
  add_executable(dscuda_opengl_donor egl_context.cpp opengl.cpp)
  target_compile_definitions(dscuda_opengl_donor PRIVATE EGL_NO_X11)
  target_link_libraries(dscuda_opengl_donor PRIVATE dscuda_donor OpenGL::EGL OpenGL::OpenGL)
  set_target_properties(dscuda_opengl_donor PROPERTIES OUTPUT_NAME dscuda-opengl-donor)
  add_dependencies(dscuda_workloads dscuda_opengl_donor)
else()
  message(STATUS "dscuda-opengl-donor is left out. It needs libegl-dev and libopengl-dev.")
endif()
