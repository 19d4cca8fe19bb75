// Control messages to and from bytes. Reading a malformed one throws a kj::Exception, possibly as
// late as the access to a field.
#pragma once

#include <capnp/message.h>
#include <capnp/serialize.h>

#include <string_view>

#include "common/control/gpu_description.h"
#include "common/keys/key.h"
#include "common/schema/control.capnp.h"

namespace dscuda {

// Owns an aligned copy, and bounds the work of reading it by its size.
class ReceivedMessage {
 public:
  explicit ReceivedMessage(Bytes bytes);

  template <class T>
  typename T::Reader root() {
    return reader_.getRoot<T>();
  }

 private:
  kj::Array<capnp::word> words_;
  capnp::FlatArrayMessageReader reader_;
};

std::vector<std::byte> serialize(capnp::MessageBuilder& message);

inline std::string_view view_of(capnp::Text::Reader text) { return {text.begin(), text.size()}; }
capnp::Data::Reader data_of(const Key& key);
Key key_of(capnp::Data::Reader data);

void write_gpu(const GpuDescription& gpu, control::Gpu::Builder out);
GpuDescription read_gpu(control::Gpu::Reader in);

}  // namespace dscuda
