#include "client/gpu/allocations.h"

namespace dscuda::client {

Allocation& Allocations::add(Allocation allocation) {
  const std::uint64_t address = allocation.address;
  return by_address_.emplace(address, std::move(allocation)).first->second;
}

// Entries are destroyed once they are out of the table, since their ends may reach back into it.
void Allocations::remove(std::uint64_t address) { const auto removed = by_address_.extract(address); }

void Allocations::remove_if(const std::function<bool(const Allocation&)>& unwanted) {
  std::vector<decltype(by_address_)::node_type> removed;
  for (auto entry = by_address_.begin(); entry != by_address_.end();) {
    const auto current = entry++;
    if (unwanted(current->second)) removed.push_back(by_address_.extract(current));
  }
}

Allocation* Allocations::containing(std::uint64_t address) {
  const auto after = by_address_.upper_bound(address);
  if (after == by_address_.begin()) return nullptr;
  Allocation& candidate = std::prev(after)->second;
  return address - candidate.address < candidate.bytes ? &candidate : nullptr;
}

Allocation* Allocations::starting_at(std::uint64_t address) {
  const auto found = by_address_.find(address);
  return found == by_address_.end() ? nullptr : &found->second;
}

bool Allocations::overlaps(std::uint64_t address, std::uint64_t bytes) {
  const auto next = by_address_.lower_bound(address);
  return containing(address) || (next != by_address_.end() && next->first - address < bytes);
}

}  // namespace dscuda::client
