// Kernel launches.
#pragma once

#include "common/schema/command.capnp.h"
#include "server/backend/driver.h"
#include "server/objects.h"

namespace dscuda::server {

void launch(const Driver& cu, const Objects& objects, wire::Launch::Reader command, CUstream stream);
int cluster_occupancy(const Driver& cu, const Objects& objects, wire::ClusterOccupancy::Reader command);

}  // namespace dscuda::server
