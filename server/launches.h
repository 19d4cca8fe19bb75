// Kernel launches.
#pragma once

#include "common/schema/command.capnp.h"
#include "server/backend/driver.h"
#include "server/objects.h"

namespace dscuda::server {

// `arguments` take the place of the command's own.
void launch(const Driver& cu, const Objects& objects, wire::Launch::Reader command, Bytes arguments,
            CUstream stream);
int cluster_occupancy(const Driver& cu, const Objects& objects, wire::ClusterOccupancy::Reader command);

}  // namespace dscuda::server
