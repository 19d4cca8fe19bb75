// The syntax of DSCUDA_SERVER, DSCUDA_SERVER_CONF and DSCUDA_SERVER_SPARE.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace dscuda {

constexpr std::uint16_t kDefaultPort = 65432;
constexpr std::size_t kMaxVirtualGpus = 64;
constexpr std::size_t kMaxServersPerVirtualGpu = 64;
constexpr std::size_t kMaxServerListBytes = 65536;
constexpr unsigned kMaxGpuIndex = 255;

// HOST[@PORT][:GPU], or `auto`.
struct ServerName {
  std::string host;  // Without brackets. Empty for `auto`.
  std::uint16_t port = kDefaultPort;
  unsigned gpu = 0;

  bool is_auto() const { return host.empty(); }
  std::string text() const;  // As a user would write it, such as "lab3:0".
  bool operator==(const ServerName&) const = default;
};

// The servers behind one virtual GPU: `,` separates replicas, and `+` the members of one replica.
struct VirtualGpuSpec {
  std::vector<std::vector<ServerName>> replicas;
};

// Throws an Error that names `source`, the position and the cause.
std::vector<VirtualGpuSpec> parse_server_list(std::string_view text, std::string_view source);

// Reads the file in DSCUDA_SERVER_CONF, else DSCUDA_SERVER. Empty when neither names a server.
std::vector<VirtualGpuSpec> configured_servers();

// Every server in DSCUDA_SERVER_SPARE, in order, however they are joined. Some may be `auto`.
std::vector<ServerName> configured_spares();

}  // namespace dscuda
