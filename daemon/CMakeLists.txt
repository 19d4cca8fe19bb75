find_package(Boost REQUIRED COMPONENTS program_options)
find_package(spdlog REQUIRED)

add_library(dscuda_daemon STATIC control_service.cpp control_socket.cpp front_door.cpp job_table.cpp listener.cpp
            log.cpp options.cpp poller.cpp server_environment.cpp server_process.cpp startup.cpp state_dir.cpp
            trust.cpp warm_pool.cpp)
target_link_libraries(dscuda_daemon PUBLIC dscuda_control PRIVATE Boost::program_options spdlog::spdlog)

add_executable(dscudad main.cpp)
target_link_libraries(dscudad PRIVATE dscuda_daemon)

find_package(nlohmann_json REQUIRED)
add_executable(dscudactl ctl/doctor.cpp ctl/keygen.cpp ctl/listings.cpp ctl/main.cpp ctl/run.cpp ctl/survey.cpp
               ctl/table.cpp)
target_link_libraries(dscudactl PRIVATE dscuda_control dscuda_loader_environment Boost::program_options
                      nlohmann_json::nlohmann_json)
