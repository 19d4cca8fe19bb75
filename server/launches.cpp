#include "server/launches.h"

#include <cstring>
#include <vector>

#include "common/protocol/launch_attributes.h"

namespace dscuda::server {
namespace {

constexpr std::size_t kMaxAttributes = 32;

CUlaunchConfig config_of(wire::Launch::Reader command, CUstream stream,
                         std::vector<CUlaunchAttribute>& attributes) {
  require(command.getAttributes().size() <= kMaxAttributes);
  for (const auto given : command.getAttributes()) {
    require(protocol::is_plain_launch_attribute(given.getId()));
    const std::uint64_t value[] = {given.getLow(), given.getHigh()};
    attributes.push_back({.id = static_cast<CUlaunchAttributeID>(given.getId())});
    std::memcpy(&attributes.back().value, value, sizeof value);
  }
  return {command.getGridX(),       command.getGridY(),
          command.getGridZ(),       command.getBlockX(),
          command.getBlockY(),      command.getBlockZ(),
          command.getSharedBytes(), stream,
          attributes.data(),        static_cast<unsigned>(attributes.size())};
}

CUfunction function_of(const Objects& objects, wire::Launch::Reader command) {
  return objects.get<CUfunction>(ObjectId{command.getFunction()}, Kind::function);
}

}  // namespace

void launch(const Driver& cu, const Objects& objects, wire::Launch::Reader command, Bytes arguments,
            CUstream stream) {
  std::vector<CUlaunchAttribute> attributes;
  const CUlaunchConfig config = config_of(command, stream, attributes);
  std::size_t size = arguments.size();
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, const_cast<std::byte*>(arguments.data()),
                   CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
  check(cu.cuLaunchKernelEx(&config, function_of(objects, command), nullptr, size == 0 ? nullptr : extra));
}

int cluster_occupancy(const Driver& cu, const Objects& objects, wire::ClusterOccupancy::Reader command) {
  std::vector<CUlaunchAttribute> attributes;
  const CUlaunchConfig config = config_of(command.getLaunch(), nullptr, attributes);
  const auto ask =
      command.getLargestSize() ? cu.cuOccupancyMaxPotentialClusterSize : cu.cuOccupancyMaxActiveClusters;
  int result = 0;
  check(ask(&result, function_of(objects, command.getLaunch()), &config));
  return result;
}

}  // namespace dscuda::server
