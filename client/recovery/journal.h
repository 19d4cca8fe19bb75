// Every command since a checkpoint that is kept off the server, with its own copy of all data, and what
// the program was told. Unlike the replicas' History it has creations and releases in their places, since
// it is replayed on a fresh server and a checkpoint takes too long to wait for.
#pragma once

#include <deque>

#include "client/recovery/byte_log.h"
#include "client/recovery/object_commands.h"
#include "client/recovery/result.h"
#include "client/recovery/settings.h"

namespace dscuda::client {

class Journal {
 public:
  using Position = std::uint64_t;

  // Of a command that reads. The thread that receives its reply fills it in.
  struct Answer {
    std::shared_ptr<Completion> caller;  // Until then.
    Result result;
    Position given_at = 0;  // Commands from here on may rely on it.
    std::atomic<bool> given = false;
  };

  struct Entry {
    ByteLog::Ref command;
    ByteLog::Ref data;
    std::shared_ptr<Answer> answer;
  };

  using Visit = std::function<void(Position, Command&, Bytes data, const std::shared_ptr<Answer>&)>;

  explicit Journal(const RecoverySettings& settings) : settings_(settings) {}

  Position end() const { return end_; }  // For any thread.
  std::uint64_t length() const;

  // As a multiple of the size at which a checkpoint is due, whatever the clock says.
  double fullness() const;

  // Throws a CudaError if the disk will not take it.
  void add(Command& command, Bytes data, std::shared_ptr<Answer> answer);

  // Drops all, and takes no more until the next `mark`.
  void close();
  bool is_open() const { return open_; }

  // Gives the end, as a place up to which it can later be dropped.
  Position mark();
  void drop_before(Position mark);

  void for_each(const Visit& visit) const;

 private:
  struct Segment {
    Segment(Position first, std::size_t memory, const std::string& folder)
        : begin(first), log(memory, folder) {}

    const Position begin;
    ByteLog log;
    std::deque<Entry> entries;
  };

  std::uint64_t bytes() const;

  const RecoverySettings& settings_;
  std::deque<Segment> segments_;
  bool open_ = true;
  bool sealed_ = true;  // The next command starts a segment.
  std::uint64_t sealed_bytes_ = 0;
  protocol::Frame scratch_;
  std::atomic<Position> end_ = 0;
};

}  // namespace dscuda::client
