# For dscudad and dscudactl only: the client library must not bring SQLite into other people's processes.
pkg_check_modules(sqlite REQUIRED IMPORTED_TARGET sqlite3)

add_library(dscuda_history STATIC forecast.cpp recorder.cpp replay.cpp store.cpp summary.cpp synthetic.cpp trace.cpp)
target_link_libraries(dscuda_history PUBLIC dscuda_servers PRIVATE PkgConfig::sqlite)
