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

class ReplicaControl;

// The process's own, which a program can use before it has any device.
ReplicaControl& replica_control();

// Asks the daemons that the environment names, or else those that it discovers.
std::vector<Offer> find_offers(Report& report);

}  // namespace dscuda::client
