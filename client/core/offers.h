// Turns the user's server list into devices. This is where the layers are put together.
#pragma once

#include "client/core/device.h"
#include "client/core/report.h"
#include "common/control/gpu_description.h"

namespace dscuda::client {

// A virtual GPU that the program may use. No server is taken until it does.
struct Offer {
  GpuDescription description;
  std::function<std::unique_ptr<Device>()> connect;
};

// Asks the daemons that the environment names, or else the one on this machine.
std::vector<Offer> find_offers(Report& report);

}  // namespace dscuda::client
