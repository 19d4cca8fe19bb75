// The replicas of one virtual GPU, and what can be done to all of them at once. The first is the
// leader: it sends the bytes of answers, and only its printed output is shown.
#pragma once

#include "client/core/offers.h"
#include "client/recovery/history.h"
#include "client/recovery/object_log.h"

namespace dscuda::client {

struct Replica {
  std::string name;
  Offer offer;
  std::shared_ptr<Device> device;
  bool retired = false;
  unsigned strikes = 0;  // How many times in a row it alone was wrong.
  bool ever_wrong = false;
};

using ReplicaPtr = std::shared_ptr<Replica>;

// The failure that no replay can cure. It ends the virtual GPU.
[[noreturn]] void give_up(const std::string& why);

class Group {
 public:
  static constexpr std::uint8_t kCheckpointSlot = 0;
  static constexpr std::uint8_t kSpareSlot = 1;

  Group(std::vector<Replica> replicas, Report& report, std::atomic<unsigned>& count);

  const std::vector<ReplicaPtr>& all() const { return replicas_; }
  std::size_t size() const { return replicas_.size(); }
  const ReplicaPtr& leader() const { return replicas_.front(); }
  std::string names() const;
  bool models_differ() const;

  ObjectLog& objects() { return objects_; }

  void post(Command& command, Bytes data = {});
  std::vector<std::shared_ptr<Completion>> ask(Command& command, Bytes data = {});
  void release(ObjectId id);
  void set_muted(bool muted);

  std::vector<Result> states(const std::vector<ObjectId>& except);
  CUresult save(Replica& replica, std::uint8_t slot);
  void save_checkpoint();
  CUresult restore(Replica& replica, std::uint8_t slot);

  // Gives `to` the state of `from`, on a fresh server if its own has crashed. Failing that, retires it.
  void copy_state(const ReplicaPtr& from, const ReplicaPtr& to, const std::vector<ObjectId>& except);

  // Whether it computes a known answer right, many times over.
  bool passes_self_test(Replica& replica);

  // `replica` must not be an element of `all()` itself, which this changes.
  void retire(const ReplicaPtr& replica, const std::string& why);

  // Retires those whose servers are gone. If all are, throws why.
  void retire_lost();

  void warn_if_reduced() const;
  void close();

 private:
  void start_server(Replica& replica);
  void try_copy_state(Replica& from, Replica& to, const std::vector<ObjectId>& except);

  std::vector<ReplicaPtr> replicas_;
  const std::size_t configured_;
  Report& report_;
  std::atomic<unsigned>& count_;
  ObjectLog objects_;
  std::uint32_t servers_started_ = 0;
  bool muted_ = false;
};

}  // namespace dscuda::client
