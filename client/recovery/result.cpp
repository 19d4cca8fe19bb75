#include "client/recovery/result.h"

#include <algorithm>
#include <future>
#include <vector>

#include "common/digest/digest.h"
#include "common/protocol/spin.h"

namespace dscuda::client {
namespace {

// The loop gains most from 64-bit vector multiplies, where the CPU has them.
#ifndef __SANITIZE_THREAD__  // The choice is made while loading, before that is ready.
__attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#endif
std::uint64_t
digest_part(const std::byte* data, std::size_t size, std::uint64_t first_index) {
  return digest::of_bytes(data, size, first_index);
}

}  // namespace

// One core digests more slowly than the stripes deliver.
std::uint64_t digest_of(Bytes bytes) {
  const std::size_t share =
      round_up(std::max(bytes.size() / std::min(protocol::usable_cores(), 8U), 4 * kMiB), 8);
  std::vector<std::future<std::uint64_t>> others;
  for (std::size_t at = share; at < bytes.size(); at += share) {
    others.push_back(std::async(std::launch::async, digest_part, bytes.data() + at,
                                std::min(share, bytes.size() - at), at / 8));
  }
  std::uint64_t sum = digest_part(bytes.data(), std::min(share, bytes.size()), 0);
  for (auto& each : others) sum += each.get();
  return sum;
}

}  // namespace dscuda::client
