// A daemon's records on their way into its history file, and out again. Its calls wait for the disk.
//
// What cannot be written is kept and tried again. The file is opened anew each time, so moving a damaged one
// aside is the whole cure.
#pragma once

#include "common/history/store.h"

namespace dscuda::daemon {

class Archive {
 public:
  Archive(std::string path, std::vector<history::Series> series, history::Retention retention);

  void add(unsigned gpu, const history::Records& records);

  // Never throws: it logs each new kind of trouble once.
  void save(history::Time now);

  // Throws an Error when the file cannot be read.
  history::Page read(unsigned gpu, history::Time from, history::Time to, history::Time now) const;

 private:
  std::string path_;
  std::vector<history::Series> series_;
  history::Retention retention_;
  std::vector<history::Records> backlog_;
  std::string trouble_;
  bool is_checked_ = false;
  bool has_dropped_ = false;
};

}  // namespace dscuda::daemon
