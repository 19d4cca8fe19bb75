#include "common/discovery/destinations.h"

#include <fmt/core.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <strings.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <system_error>

#include "common/base/error.h"
#include "common/base/notice.h"
#include "common/base/quiet_thread.h"
#include "common/discovery/node.h"
#include "common/keys/credentials.h"
#include "common/servers/server_list.h"
#include "common/servers/text_file.h"
#include "common/transport/connection.h"

namespace dscuda::discovery {
namespace {

constexpr const char* kVariable = "DSCUDA_DISCOVERY";
constexpr std::size_t kMaxHostsFileBytes = 256 * kKiB;
constexpr std::chrono::seconds kLookupLimit{1};
constexpr std::size_t kLookupsAtOnce = 16;

struct Host {
  std::string name;
  std::uint16_t port = kDefaultUdpPort;
  std::string source;  // Where it was written.
  std::vector<Address> addresses;
  std::string failure;

  bool is(const char* word) const { return strcasecmp(name.c_str(), word) == 0; }
  bool is_numeric() const {
    return name.find(':') != std::string::npos || name.find_first_not_of("0123456789.") == std::string::npos;
  }
};

// A host is written as a server without a GPU.
std::optional<ServerName> as_server(std::string_view word) {
  const std::size_t host_end = word.starts_with('[') ? word.find(']') : 0;
  if (word.find_first_of(":+#", host_end) != std::string_view::npos) return std::nullopt;
  try {
    const std::vector<VirtualGpuSpec> list = parse_server_list(word, "");
    if (list.empty() || list[0].replicas[0][0].is_auto()) return std::nullopt;
    return list[0].replicas[0][0];
  } catch (const Error&) {
    return std::nullopt;
  }
}

void parse_hosts(std::string_view text, const std::string& source, std::vector<Host>& hosts) {
  constexpr std::string_view kSeparators = " \t\r\n,";
  for (std::size_t start = 0; (start = text.find_first_not_of(kSeparators, start)) != text.npos;) {
    const std::string_view word = text.substr(start, text.find_first_of(kSeparators, start) - start);
    start += word.size();
    const auto server = as_server(word);
    if (!server || strcasecmp(server->host.c_str(), "off") == 0) {
      throw Error(ErrorKind::failed,
                  fmt::format("{}: '{}' is not a host. Write HOST[@UDP_PORT] or broadcast[@UDP_PORT], with "
                              "an IPv6 address in brackets",
                              source, printable(word, 64)));
    }
    if (hosts.size() == kMaxNamedHosts) {
      throw Error(ErrorKind::failed,
                  fmt::format("{}: more than {} hosts. Name their subnets' broadcast addresses instead",
                              source, kMaxNamedHosts));
    }
    hosts.push_back({server->host, word.find('@') == word.npos ? kDefaultUdpPort : server->port, source});
  }
}

std::vector<Host> known_hosts() {
  std::vector<Host> hosts;
  const std::string folder = default_credentials_dir();
  const std::string path = folder + "/hosts";
  if (folder.empty() || ::access(path.c_str(), F_OK) != 0) return hosts;
  const std::string text = read_text_file(path, kMaxHostsFileBytes);
  for (const TextLine& line : meaningful_lines(text)) {
    parse_hosts(line.text, fmt::format("{}, line {}", printable(path), line.number), hosts);
  }
  return hosts;
}

void resolve(Host& host, Clock::time_point deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  host.failure = "the name server is too slow";
  try {
    if (left.count() > 0 || host.is_numeric()) host.addresses = Address::resolve(host.name, host.port, left);
  } catch (const std::exception& error) {
    host.failure = error.what();
  }
}

void resolve_all(std::vector<Host>& hosts) {
  const Clock::time_point deadline = Clock::now() + kLookupLimit;
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i; (i = next++) < hosts.size();) resolve(hosts[i], deadline);
  };
  const std::size_t names =
      std::count_if(hosts.begin(), hosts.end(), [](const Host& host) { return !host.is_numeric(); });
  std::vector<std::thread> threads;
  threads.reserve(kLookupsAtOnce);
  try {
    while (threads.size() + 1 < std::min(names, kLookupsAtOnce)) {
      threads.push_back(quiet_thread("dscuda-resolve", work));
    }
  } catch (const std::system_error&) {
    // Those that did start share the work.
  }
  work();
  for (std::thread& thread : threads) thread.join();
}

// Computed from the mask, because an interface need not have a broadcast address configured.
std::vector<Endpoint> subnet_broadcasts(std::uint16_t port) {
  const auto number = [](const sockaddr* address) {
    return ntohl(reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr);
  };
  constexpr unsigned kNeeded = IFF_UP | IFF_BROADCAST;
  std::vector<Endpoint> subnets;
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return subnets;
  for (const ifaddrs* entry = list; entry; entry = entry->ifa_next) {
    if (!entry->ifa_addr || entry->ifa_addr->sa_family != AF_INET || !entry->ifa_netmask) continue;
    const std::uint32_t host_bits = ~number(entry->ifa_netmask);
    if ((entry->ifa_flags & kNeeded) == kNeeded && host_bits > 1) {
      subnets.push_back(Endpoint::ipv4(number(entry->ifa_addr) | host_bits, port));
    }
  }
  freeifaddrs(list);
  return subnets;
}

void warn_of_no_credentials(const Host& host) {
  notify_once(NoticeLevel::warning,
              fmt::format("{}: {} is not asked for GPUs, because without credentials discovery stays on this "
                          "machine. Put your user.key in ~/.config/dscuda, or try: dscudactl keygen",
                          host.source, host.name));
}

}  // namespace

std::map<Endpoint, Destination> configured_destinations(bool beyond_loopback) {
  const char* variable = std::getenv(kVariable);
  std::vector<Host> listed;
  if (variable && strcasecmp(std::string(trim(variable)).c_str(), "off") == 0) return {};
  if (variable) parse_hosts(variable, kVariable, listed);
  if (listed.empty()) listed.push_back({"broadcast"});
  for (Host& host : known_hosts()) listed.push_back(std::move(host));

  std::map<Endpoint, Destination> destinations;
  std::vector<Host> hosts;
  for (Host& host : listed) {
    if (host.is("broadcast") || host.is("localhost")) {
      destinations.emplace(Endpoint::loopback_broadcast(host.port), Destination::subnet);
      if (!beyond_loopback || host.is("localhost")) continue;
      for (const Endpoint& subnet : subnet_broadcasts(host.port)) destinations[subnet] = Destination::subnet;
    } else if (beyond_loopback || host.is_numeric()) {
      hosts.push_back(std::move(host));
    } else {
      warn_of_no_credentials(host);
    }
  }

  resolve_all(hosts);
  for (const Host& host : hosts) {
    if (host.addresses.empty()) {
      notify_once(NoticeLevel::warning, fmt::format("{}: cannot ask {} for GPUs ({}). Correct or remove it",
                                                    host.source, host.name, host.failure));
    }
    for (const Address& address : host.addresses) {
      if (address.is_loopback()) {
        destinations.emplace(Endpoint::loopback_broadcast(host.port), Destination::subnet);
      } else if (beyond_loopback) {
        destinations.emplace(Endpoint::of(address), Destination::named);
      } else {
        warn_of_no_credentials(host);
      }
    }
  }
  return destinations;
}

}  // namespace dscuda::discovery
