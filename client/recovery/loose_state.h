// What an idle job has besides its objects and memory (LooseState in the schema).
#pragma once

#include "client/core/device.h"
#include "client/recovery/hopeless.h"

namespace dscuda::client {

std::vector<std::byte> read_loose_state(Device& server);
std::string obstacle_in(Bytes loose_state);
void write_loose_state(Device& server, Bytes loose_state);

}  // namespace dscuda::client
