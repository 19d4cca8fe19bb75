add_library(dscuda_control STATIC admission.cpp daemon_client.cpp daemon_link.cpp fault_plan.cpp history_page.cpp
            message.cpp order_relay.cpp move_status.cpp node_status.cpp owner_socket.cpp packet.cpp)
target_link_libraries(dscuda_control PUBLIC dscuda_transport dscuda_schema PkgConfig::zmq)
