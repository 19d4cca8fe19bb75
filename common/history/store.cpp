#include "common/history/store.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sqlite3.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "common/base/error.h"
#include "common/base/unique_fd.h"
#include "common/servers/text_file.h"

namespace dscuda::history {
namespace {

constexpr int kApplicationId = 0x44534355;  // "DSCU"
constexpr int kVersion = 1;
constexpr int kLockWaitMilliseconds = 1000;
constexpr std::size_t kMaxSeries = 4096;
constexpr const char* kDamaged = "it is damaged. Move it aside, and dscudad starts a new one";

// NULL is unknown. trace.h explains the columns.
constexpr const char* kTables = R"(
CREATE TABLE gpus(id INTEGER PRIMARY KEY, port INTEGER NOT NULL, uuid TEXT NOT NULL, host TEXT NOT NULL,
  number INTEGER NOT NULL, name TEXT NOT NULL, emulated INTEGER NOT NULL, UNIQUE(port, uuid));
CREATE TABLE spans(gpu INTEGER, time INTEGER, seconds INTEGER NOT NULL, state INTEGER NOT NULL,
  donor_load INTEGER, PRIMARY KEY(gpu, time)) WITHOUT ROWID;
CREATE TABLE samples(gpu INTEGER, time INTEGER, gpu_load INTEGER, cpu_load INTEGER, used_memory INTEGER,
  guests INTEGER NOT NULL, frame_rate REAL, input INTEGER, PRIMARY KEY(gpu, time)) WITHOUT ROWID;
)";

}  // namespace

// Negative numbers are bound as NULL, which reads as -1.
class Store::Statement {
 public:
  Statement(const Store& store, const char* sql) : store_(store) {
    if (sqlite3_prepare_v2(store.database_.get(), sql, -1, &statement_, nullptr) != SQLITE_OK)
      store.fail_as_sqlite_says();
  }
  Statement(const Statement&) = delete;
  Statement& operator=(const Statement&) = delete;
  ~Statement() { sqlite3_finalize(statement_); }

  template <class... Values>
  Statement& with(const Values&... values) {
    sqlite3_reset(statement_);
    sqlite3_clear_bindings(statement_);
    int place = 0;
    (bind(++place, values), ...);
    return *this;
  }

  bool step() {
    const int result = sqlite3_step(statement_);
    if (result != SQLITE_ROW && result != SQLITE_DONE) store_.fail_as_sqlite_says();
    return result == SQLITE_ROW;
  }

  std::int64_t integer(int column, std::int64_t most = INT64_MAX) const {
    const int type = sqlite3_column_type(statement_, column);
    if (type == SQLITE_NULL) return -1;
    const std::int64_t value = sqlite3_column_int64(statement_, column);
    if (type != SQLITE_INTEGER || value < 0 || value > most) store_.fail(kDamaged);
    return value;
  }

  float real(int column) const {
    if (sqlite3_column_type(statement_, column) == SQLITE_NULL) return -1;
    return static_cast<float>(sqlite3_column_double(statement_, column));
  }

  std::string text(int column) const {
    const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement_, column));
    return text ? text : "";
  }

 private:
  template <class Value>
  void bind(int place, const Value& value) {
    if constexpr (std::is_same_v<Value, std::string>) {
      sqlite3_bind_text(statement_, place, value.c_str(), -1, SQLITE_TRANSIENT);
    } else if constexpr (std::is_floating_point_v<Value>) {
      if (value >= 0) sqlite3_bind_double(statement_, place, value);
    } else if (const auto number = static_cast<std::int64_t>(value); number >= 0) {
      sqlite3_bind_int64(statement_, place, number);
    }
  }

  const Store& store_;
  sqlite3_stmt* statement_ = nullptr;
};

Store::Store(std::string path, Mode mode) : path_(std::move(path)), database_(nullptr, sqlite3_close) {
  if (mode == Mode::write) {
    const UniqueFd made(::open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!made && errno != EEXIST) fail(fmt::format("{}. Check its directory", std::strerror(errno)));
  }
  struct stat file {};
  if (stat(path_.c_str(), &file) != 0) fail(fmt::format("{}. Check the name", std::strerror(errno)));
  if (!S_ISREG(file.st_mode)) fail("it is not a regular file. Check the name");
  if (mode == Mode::read && static_cast<std::uint64_t>(file.st_size) > 2 * kMaxFileBytes)
    fail("it is larger than any that dscudad writes. Check the name");

  sqlite3* database = nullptr;
  const std::string name = path_.starts_with('/') ? path_ : "./" + path_;  // Never a URI or ":memory:".
  const int result = sqlite3_open_v2(
      name.c_str(), &database, mode == Mode::write ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY, nullptr);
  database_.reset(database);
  if (result != SQLITE_OK) fail_as_sqlite_says();
  sqlite3_busy_timeout(database, kLockWaitMilliseconds);
  // The file may be anyone's, so nothing in it gets to run.
  for (const int feature :
       {SQLITE_DBCONFIG_ENABLE_VIEW, SQLITE_DBCONFIG_ENABLE_TRIGGER, SQLITE_DBCONFIG_TRUSTED_SCHEMA})
    sqlite3_db_config(database, feature, 0, nullptr);
  sqlite3_limit(database, SQLITE_LIMIT_LENGTH, 1 << 16);

  if (has_tables() || mode == Mode::read) return;
  execute("PRAGMA auto_vacuum = FULL; BEGIN IMMEDIATE");
  if (!has_tables()) {  // Another daemon may have been quicker.
    execute(kTables);
    execute(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}", kApplicationId, kVersion)
                .c_str());
  }
  execute("COMMIT");
}

void Store::fail(std::string_view cause) const {
  throw Error(ErrorKind::failed,
              fmt::format("cannot use the history in {}: {}", printable(path_, 1024), cause));
}

void Store::fail_as_sqlite_says() const {
  const int code = sqlite3_errcode(database_.get());
  if (code == SQLITE_BUSY) fail("another program has it locked. Close that, or try again");
  if (code == SQLITE_NOTADB) fail("it is damaged, or no history file. Move it aside, or check the name");
  if (code == SQLITE_CORRUPT || code == SQLITE_ERROR || code == SQLITE_TOOBIG) fail(kDamaged);
  fail(fmt::format("{}. Check its permissions and the disk", sqlite3_errstr(code)));
}

void Store::execute(const char* sql) const {
  if (sqlite3_exec(database_.get(), sql, nullptr, nullptr, nullptr) != SQLITE_OK) fail_as_sqlite_says();
}

std::int64_t Store::number(const char* sql) const {
  Statement statement(*this, sql);
  return statement.step() ? statement.integer(0) : -1;
}

bool Store::has_tables() const {
  if (number("SELECT count(*) FROM sqlite_master") == 0) return false;
  if (number("PRAGMA application_id") != kApplicationId)
    fail("it is another program's database. Move it aside, or check the name");
  if (const std::int64_t version = number("PRAGMA user_version"); version != kVersion) {
    fail(fmt::format("it has version {}, and this release knows {}. Upgrade DS-CUDA, or move it aside",
                     version, kVersion));
  }
  return true;
}

void Store::check() const {
  Statement statement(*this, "PRAGMA quick_check(1)");
  if (!statement.step() || statement.text(0) != "ok") fail(kDamaged);
}

std::int64_t Store::id_of(const Series& series) const {
  Statement statement(*this, "SELECT id FROM gpus WHERE port = ? AND uuid = ?");
  return statement.with(series.port, series.uuid).step() ? statement.integer(0) : -1;
}

void Store::append(const std::vector<Series>& series, const std::vector<Records>& records, Time now,
                   const Retention& retention) {
  execute("PRAGMA secure_delete = ON; BEGIN IMMEDIATE");
  try {
    for (std::size_t i = 0; i < series.size(); ++i) insert(series[i], records[i]);
    forget_before(now - retention.age);
    shrink_to(retention.bytes);
    execute("COMMIT");
  } catch (const Error&) {
    sqlite3_exec(database_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
}

void Store::insert(const Series& series, const Records& records) {
  Statement(*this,
            "INSERT INTO gpus VALUES(NULL, ?, ?, ?, ?, ?, ?) "
            "ON CONFLICT(port, uuid) DO UPDATE SET number = excluded.number")
      .with(series.port, series.uuid, series.host, series.index, series.name, series.emulated)
      .step();
  const std::int64_t id = id_of(series);
  Statement spans(*this, "REPLACE INTO spans VALUES(?, ?, ?, ?, ?)");
  for (const Span& span : records.spans) {
    if (span.is_valid()) spans.with(id, span.start, span.length(), span.state, span.donor_load).step();
  }
  Statement samples(*this, "REPLACE INTO samples VALUES(?, ?, ?, ?, ?, ?, ?, ?)");
  for (const Sample& s : records.samples) {
    if (s.is_valid())
      samples.with(id, s.time, s.gpu_load, s.cpu_load, s.used_memory, s.guests, s.frame_rate, s.input).step();
  }
}

// Naming the GPUs lets these use the primary key.
void Store::forget_before(Time time) {
  for (const char* sql : {"DELETE FROM spans WHERE gpu IN (SELECT id FROM gpus) AND time < ?",
                          "DELETE FROM samples WHERE gpu IN (SELECT id FROM gpus) AND time < ?"})
    Statement(*this, sql).with(time).step();
  execute(
      "DELETE FROM gpus WHERE NOT EXISTS (SELECT 1 FROM spans WHERE gpu = id) "
      "AND NOT EXISTS (SELECT 1 FROM samples WHERE gpu = id)");
}

void Store::shrink_to(std::uint64_t bytes) {
  const std::int64_t max_pages = static_cast<std::int64_t>(bytes) / number("PRAGMA page_size");
  while (number("PRAGMA page_count") - number("PRAGMA freelist_count") > max_pages) {
    const Time tenth = number(
        "WITH times AS (SELECT time FROM spans UNION ALL SELECT time FROM samples) "
        "SELECT time FROM times ORDER BY time LIMIT 1 OFFSET (SELECT count(*) / 10 FROM times)");
    if (tenth < 0 || tenth > kEndOfTime) return;
    const int before = sqlite3_total_changes(database_.get());
    forget_before(tenth + 1);
    if (sqlite3_total_changes(database_.get()) == before) return;
  }
}

std::vector<Series> Store::series() const {
  std::vector<Series> all;
  if (!has_tables()) return all;
  Statement rows(*this, "SELECT port, uuid, host, number, name, emulated FROM gpus ORDER BY port, number");
  while (rows.step()) {
    if (all.size() == kMaxSeries) fail(fmt::format("it has more than {} GPUs. Check the name", kMaxSeries));
    all.push_back({static_cast<unsigned>(rows.integer(0, 65535)), rows.text(1), rows.text(2),
                   static_cast<unsigned>(rows.integer(3, 65535)), rows.text(4), rows.integer(5) == 1});
  }
  return all;
}

std::optional<Span> Store::extent(const Series& series) const {
  Statement ends(*this,
                 "SELECT (SELECT min(time) FROM spans WHERE gpu = ?1), "
                 "(SELECT time + seconds FROM spans WHERE gpu = ?1 ORDER BY time DESC LIMIT 1)");
  if (!ends.with(id_of(series)).step() || ends.integer(0) < 0) return std::nullopt;
  return Span{ends.integer(0, kEndOfTime), ends.integer(1, kEndOfTime)};
}

Records Store::read(const Series& series, Time from, Time to) const {
  const std::int64_t id = id_of(series);
  from = std::max<Time>(from, 0);
  Records records;
  Statement spans(*this,
                  "SELECT time, seconds, state, donor_load FROM spans "
                  "WHERE gpu = ?1 AND time >= ?2 - ?4 AND time < ?3 AND time + seconds > ?2 ORDER BY time");
  for (spans.with(id, from, to, kMaxStoredSpan); spans.step();) {
    const Time start = spans.integer(0, kEndOfTime);
    records.spans.push_back({start, start + spans.integer(1, kMaxStoredSpan),
                             static_cast<State>(spans.integer(2, kStateCount)),
                             static_cast<int>(spans.integer(3, 100))});
    if (!records.spans.back().is_valid()) fail(kDamaged);
  }
  Statement samples(*this,
                    "SELECT time, gpu_load, cpu_load, used_memory, guests, frame_rate, input FROM samples "
                    "WHERE gpu = ? AND time >= ? AND time < ? ORDER BY time");
  for (samples.with(id, from, to); samples.step();) {
    records.samples.push_back({samples.integer(0), static_cast<int>(samples.integer(1, 100)),
                               static_cast<int>(samples.integer(2, 100)), samples.integer(3),
                               static_cast<unsigned>(samples.integer(4, INT32_MAX)), samples.real(5),
                               static_cast<int>(samples.integer(6, 1))});
  }
  return records;
}

}  // namespace dscuda::history
