add_library(dscuda_transport STATIC address.cpp byte_stream.cpp byte_stream_mending.cpp connection.cpp frame_cipher.cpp
            kept_bytes.cpp lane.cpp lane_ends.cpp lane_handshake.cpp local_sockets.cpp private_socket.cpp proc_net.cpp
            sock_diag.cpp tether.cpp)
target_link_libraries(dscuda_transport PUBLIC dscuda_keys)
