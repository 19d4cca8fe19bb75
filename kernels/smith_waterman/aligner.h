// Exact local alignment scores (Smith and Waterman's, with Gotoh's affine gaps) of queries against a batch
// of subjects that stays on the GPU.
//
// A warp sweeps along one subject as a wavefront, each lane with eight rows of the query in registers. A
// launch so covers a stripe of 256 rows, and leaves its last row in memory for the next. A long subject is
// cut into windows that overlap by more than any alignment can span, so it spreads over many warps and no
// block runs long. A query much shorter than a stripe leaves lanes idle.
#pragma once

#include "kernels/smith_waterman/scoring.h"
#include "kernels/workload.h"

namespace dscuda {

// These keep scores and positions within an int.
constexpr std::size_t kLongestQuery = 1 << 20, kLongestSubject = 1 << 30;

struct Subjects {
  Residues residues;                   // End to end.
  std::vector<std::size_t> starts{0};  // And the end of the last.
};

struct Window {
  std::size_t start;  // In the residues.
  std::size_t edge;   // Where its part of the row between stripes starts.
  int length;
  int subject;
};

class Aligner {
 public:
  Aligner(const Scoring& scoring, const Subjects& subjects, std::size_t longest_query);

  std::vector<int> scores(const Residues& query) const;  // One for each subject.

 private:
  Scoring scoring_;
  std::size_t subjects_;
  std::vector<Window> windows_;
  DeviceArray<Window> device_windows_;
  DeviceArray<std::uint8_t> residues_;
  DeviceArray<std::int8_t> profiles_;
  DeviceArray<int2> edges_;
  DeviceArray<int> best_;
};

}  // namespace dscuda
