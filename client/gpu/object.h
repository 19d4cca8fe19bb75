// Whatever a program holds a handle to. A handle is a number that is never used twice, so a stale
// or made-up one is an error and not a crash.
#pragma once

#include <bit>
#include <memory>
#include <unordered_map>

#include "common/base/cuda_error.h"
#include "common/protocol/addresses.h"

namespace dscuda::client {

class Registry;

class Object : public std::enable_shared_from_this<Object> {
 public:
  explicit Object(Registry& registry);
  Object(const Object&) = delete;
  virtual ~Object();

  ObjectId id() const { return id_; }
  Registry& registry() const { return registry_; }

  // Not a valid address, so it cannot be mistaken for a kernel's host function.
  template <class Handle>
  static Handle handle_of(ObjectId id) {
    return std::bit_cast<Handle>(kHandleTag | raw(id) << 4);
  }

  template <class Handle>
  Handle handle() const {
    return handle_of<Handle>(id_);
  }

  static constexpr std::uint64_t kHandleTag = std::uint64_t{0x5d} << 56;

 private:
  Registry& registry_;
  ObjectId id_;
};

class Registry {
 public:
  ObjectId new_id() { return ObjectId{++last_id_}; }

  template <class T, class Handle>
  std::shared_ptr<T> find(Handle handle) const {
    const auto found = live_.find(ObjectId{(std::bit_cast<std::uint64_t>(handle) ^ Object::kHandleTag) >> 4});
    return found == live_.end() ? nullptr
                                : std::dynamic_pointer_cast<T>(found->second->weak_from_this().lock());
  }

  template <class T, class Handle>
  std::shared_ptr<T> get(Handle handle, CUresult otherwise = CUDA_ERROR_INVALID_HANDLE) const {
    auto object = find<T>(handle);
    require(object != nullptr, otherwise);
    return object;
  }

  // The program now owns the object, until it drops it or `context` ends. Queued work may keep it longer.
  template <class Handle>
  Handle give(std::shared_ptr<Object> object, ObjectId context = ObjectId::none) {
    const Object& given = *object;
    owned_.emplace(given.id(), Ownership{std::move(object), context});
    return given.handle<Handle>();
  }

  // False if the program did not own it.
  bool drop(const Object& object);
  void drop_all_of(ObjectId context);

 private:
  friend class Object;

  struct Ownership {
    std::shared_ptr<Object> object;
    ObjectId context;
  };

  std::uint64_t last_id_ = 0;
  std::unordered_map<ObjectId, Object*> live_;
  std::unordered_map<ObjectId, Ownership> owned_;
};

}  // namespace dscuda::client
