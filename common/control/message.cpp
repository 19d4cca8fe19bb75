#include "common/control/message.h"

#include <kj/debug.h>

#include <algorithm>
#include <cstring>

namespace dscuda {
namespace {

kj::Array<capnp::word> aligned_copy(Bytes bytes) {
  KJ_REQUIRE(!bytes.empty() && bytes.size() % sizeof(capnp::word) == 0, "a message is whole words");
  auto words = kj::heapArray<capnp::word>(bytes.size() / sizeof(capnp::word));
  std::memcpy(words.asBytes().begin(), bytes.data(), bytes.size());
  return words;
}

capnp::ReaderOptions limits_for(std::size_t words) {
  constexpr std::size_t kReadsPerWord = 8;  // Each access to a field counts again.
  capnp::ReaderOptions options;
  options.traversalLimitInWords = kReadsPerWord * words;
  options.nestingLimit = control::MAX_NESTING;
  return options;
}

}  // namespace

ReceivedMessage::ReceivedMessage(Bytes bytes)
    : words_(aligned_copy(bytes)), reader_(words_, limits_for(words_.size())) {}

std::vector<std::byte> serialize(capnp::MessageBuilder& message) {
  const kj::Array<capnp::word> words = capnp::messageToFlatArray(message);
  const Bytes bytes = std::as_bytes(std::span(words.begin(), words.size()));
  return {bytes.begin(), bytes.end()};
}

capnp::Data::Reader data_of(const Key& key) {
  return {reinterpret_cast<const kj::byte*>(key.data()), key.size()};
}

Key key_of(capnp::Data::Reader data) {
  Key key;
  KJ_REQUIRE(data.size() == key.size(), "a key has 32 bytes");
  std::memcpy(key.data(), data.begin(), key.size());
  return key;
}

void write_gpu(const GpuDescription& gpu, control::Gpu::Builder out) {
  out.setName(gpu.name);
  out.setUuid({gpu.uuid.data(), gpu.uuid.size()});
  out.setTotalMemory(gpu.total_memory);
  out.setDriverVersion(gpu.driver_version);
  out.setEmulated(gpu.emulated);
  out.setAttributes(kj::arrayPtr(gpu.attributes.data(), gpu.attributes.size()));
}

GpuDescription read_gpu(control::Gpu::Reader in) {
  GpuDescription gpu{.name = in.getName(),
                     .total_memory = in.getTotalMemory(),
                     .driver_version = in.getDriverVersion(),
                     .emulated = in.getEmulated()};
  const capnp::Data::Reader uuid = in.getUuid();
  KJ_REQUIRE(uuid.size() == gpu.uuid.size(), "a UUID has 16 bytes");
  std::copy(uuid.begin(), uuid.end(), gpu.uuid.begin());
  for (const int attribute : in.getAttributes()) gpu.attributes.push_back(attribute);
  return gpu;
}

}  // namespace dscuda
