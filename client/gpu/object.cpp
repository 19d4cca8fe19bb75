#include "client/gpu/object.h"

#include <vector>

namespace dscuda::client {

Object::Object(Registry& registry) : registry_(registry), id_(registry.new_id()) {
  registry_.live_.emplace(id_, this);
}

Object::~Object() { registry_.live_.erase(id_); }

bool Registry::drop(const Object& object) { return !owned_.extract(object.id()).empty(); }

void Registry::drop_all_of(ObjectId context) {
  std::vector<std::shared_ptr<Object>> dropped;  // Destroyed once the table is whole again.
  std::erase_if(owned_, [&](const auto& entry) {
    if (entry.second.context == context) dropped.push_back(entry.second.object);
    return entry.second.context == context;
  });
}

}  // namespace dscuda::client
