find_package(Boost REQUIRED COMPONENTS program_options)
find_package(spdlog REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)

add_library(dscuda_daemon STATIC advertiser.cpp archive.cpp boards.cpp chore.cpp control_service.cpp
            control_socket.cpp cpu_load.cpp desktop.cpp donor_gauge.cpp drain.cpp front_door.cpp gpu_monitor.cpp
            historian.cpp job_requests.cpp job_table.cpp listener.cpp log.cpp node_state.cpp options.cpp orders.cpp
            owner_door.cpp paused_jobs.cpp poller.cpp server_environment.cpp server_process.cpp startup.cpp
            state_dir.cpp trust.cpp warm_pool.cpp claims.cpp metrics.cpp metrics_door.cpp server_output.cpp)
target_link_libraries(dscuda_daemon PUBLIC dscuda_control dscuda_discovery dscuda_history dscuda_sharing
                      PRIVATE Boost::program_options spdlog::spdlog nlohmann_json::nlohmann_json
                              PkgConfig::prometheus ${CMAKE_DL_LIBS})

add_executable(dscudad main.cpp)
target_link_libraries(dscudad PRIVATE dscuda_daemon)

add_library(dscuda_doctor STATIC ctl/doctor_kernels.cpp ctl/doctor_program.cpp ctl/doctor_versions.cpp)
target_link_libraries(dscuda_doctor PRIVATE dscuda_subprocess dscuda_loader dscuda_loader_environment
                      dscuda_preprocessor dscuda_servers ${CMAKE_DL_LIBS})

add_executable(dscudactl ctl/doctor.cpp ctl/drain.cpp ctl/history.cpp ctl/history_plot.cpp ctl/job_summary.cpp
               ctl/keygen.cpp ctl/kill.cpp ctl/listings.cpp ctl/main.cpp ctl/migrate.cpp ctl/plan.cpp
               ctl/pool_history.cpp ctl/run.cpp ctl/survey.cpp ctl/table.cpp ctl/top.cpp)
target_link_libraries(dscudactl PRIVATE dscuda_control dscuda_discovery dscuda_history dscuda_loader_environment
                      dscuda_doctor Boost::program_options nlohmann_json::nlohmann_json)
