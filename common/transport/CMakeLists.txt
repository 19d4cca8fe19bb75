add_library(dscuda_transport STATIC address.cpp connection.cpp frame_cipher.cpp lane.cpp lane_handshake.cpp
            peer_user.cpp private_socket.cpp)
target_link_libraries(dscuda_transport PUBLIC dscuda_keys)
