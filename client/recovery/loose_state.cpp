#include "client/recovery/loose_state.h"

#include "client/recovery/rebuild.h"
#include "common/servers/text_file.h"

namespace dscuda::client {

std::vector<std::byte> read_loose_state(Device& server) {
  Command command;
  command->setReadLooseState();
  try {
    return demand(server, command);
  } catch (const CudaError& error) {
    if (error.status() != CUDA_ERROR_OUT_OF_MEMORY) throw JobFailed(error.status());
    throw Hopeless("the job's GPU has too little free memory to gather its arrays and variables");
  }
}

std::string obstacle_in(Bytes loose_state) {
  return printable(protocol::IncomingMessage(loose_state).root<wire::LooseState>().getObstacle().cStr(),
                   kKiB);
}

void write_loose_state(Device& server, Bytes loose_state) {
  Command command;
  command->setWriteLooseState();
  demand(server, command, loose_state);
}

}  // namespace dscuda::client
