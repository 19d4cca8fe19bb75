// A history file: an SQLite database that the daemons of one machine share.
//
// Every failure is an Error that names the file, and leaves it as it was: one that is damaged, foreign or of
// a later version is never repaired or replaced. It has a rollback journal, since a write-ahead log works
// neither on a network file system nor in a directory that the reader cannot write.
#pragma once

#include <memory>
#include <optional>

#include "common/history/trace.h"

struct sqlite3;

namespace dscuda::history {

constexpr std::uint64_t kMaxFileBytes = std::uint64_t{1} << 30;

// One GPU as one daemon sees it. The port and the UUID identify it.
struct Series {
  unsigned port = 0;
  std::string uuid;
  std::string host;
  unsigned index = 0;
  std::string name;
  bool emulated = false;
};

struct Retention {
  Time age = 30 * kDay;
  std::uint64_t bytes = std::uint64_t{64} << 20;
};

class Store {
 public:
  enum class Mode { read, write };

  // To write, it makes a missing file, for its user alone.
  Store(std::string path, Mode mode);

  void check() const;  // Reads the whole file.

  // All or nothing. A span replaces the one with its start. Then the oldest records go, whoever wrote them.
  void append(const std::vector<Series>& series, const std::vector<Records>& records, Time now,
              const Retention& retention);

  std::vector<Series> series() const;
  std::optional<Span> extent(const Series& series) const;
  Records read(const Series& series, Time from, Time to) const;  // Samples from `from` and before `to`.

 private:
  class Statement;

  [[noreturn]] void fail(std::string_view cause) const;
  [[noreturn]] void fail_as_sqlite_says() const;
  void execute(const char* sql) const;
  std::int64_t number(const char* sql) const;
  bool has_tables() const;
  std::int64_t id_of(const Series& series) const;
  void insert(const Series& series, const Records& records);
  void forget_before(Time time);
  void shrink_to(std::uint64_t bytes);

  std::string path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_;
};

}  // namespace dscuda::history
