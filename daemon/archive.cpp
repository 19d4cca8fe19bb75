#include "daemon/archive.h"

#include <algorithm>
#include <utility>

#include "common/base/error.h"
#include "daemon/log.h"

namespace dscuda::daemon {
namespace {

using history::Store;

constexpr std::size_t kMaxBacklog = 100000;  // Of each kind, for each GPU: a month of samples.

template <class Record>
bool trim(std::vector<Record>& records) {
  if (records.size() <= kMaxBacklog) return false;
  records.erase(records.begin(), records.end() - kMaxBacklog);
  return true;
}

}  // namespace

Archive::Archive(std::string path, std::vector<history::Series> series, history::Retention retention)
    : path_(std::move(path)), series_(std::move(series)), retention_(retention), backlog_(series_.size()) {}

void Archive::add(unsigned gpu, const history::Records& records) {
  auto& [spans, samples] = backlog_[gpu];
  if (!spans.empty() && !records.spans.empty() && spans.back().start == records.spans.front().start)
    spans.pop_back();
  spans.insert(spans.end(), records.spans.begin(), records.spans.end());
  samples.insert(samples.end(), records.samples.begin(), records.samples.end());
  const bool dropped_spans = trim(spans);
  if ((trim(samples) || dropped_spans) && !std::exchange(has_dropped_, true))
    log_warning("the history has gone unwritten for so long that its oldest records are being dropped");
}

void Archive::save(history::Time now) try {
  const auto is_empty = [](const history::Records& r) { return r.spans.empty() && r.samples.empty(); };
  if (is_checked_ && std::all_of(backlog_.begin(), backlog_.end(), is_empty)) return;
  Store store(path_, Store::Mode::write);
  if (!is_checked_) store.check();
  store.append(series_, backlog_, now, retention_);
  backlog_ = std::vector<history::Records>(series_.size());
  is_checked_ = true;
  has_dropped_ = false;
  if (!std::exchange(trouble_, "").empty()) log_info("the history is being written again");
} catch (const Error& error) {
  is_checked_ = false;
  if (std::exchange(trouble_, error.what()) != error.what())
    log_warning(trouble_ + ". Jobs go on, and new records wait in memory");
}

history::Page Archive::read(unsigned gpu, history::Time from, history::Time to, history::Time now) const {
  const Store store(path_, Store::Mode::read);
  history::Page page{.first = now, .now = now};
  if (!trouble_.empty()) page.warning = "the newest records are missing: " + trouble_;
  if (store.series().empty()) return page;
  if (const auto extent = store.extent(series_[gpu])) page.first = std::min(extent->start, now);
  page.records = store.read(series_[gpu], from, to);
  return page;
}

}  // namespace dscuda::daemon
