// Kernel launches.
#pragma once

#include <vector>

#include "common/schema/command.capnp.h"
#include "server/backend/driver.h"
#include "server/objects.h"

namespace dscuda::server {

// A launch's shape and attributes, as the driver takes them.
class LaunchConfig {
 public:
  LaunchConfig(wire::Launch::Reader command, CUstream stream);
  LaunchConfig(const LaunchConfig&) = delete;

  CUresult launch(const Driver& cu, CUfunction function, Bytes arguments) const;

  CUlaunchConfig driver;

 private:
  std::vector<CUlaunchAttribute> attributes_;
};

// `arguments` take the place of the command's own.
void launch(const Driver& cu, const Objects& objects, wire::Launch::Reader command, Bytes arguments,
            CUstream stream);
int cluster_occupancy(const Driver& cu, const Objects& objects, wire::ClusterOccupancy::Reader command);

}  // namespace dscuda::server
