#include <algorithm>

#include "kernels/smith_waterman/aligner.h"

namespace dscuda {
namespace {

constexpr int kLanes = 32, kRowsPerLane = 8, kStripe = kLanes * kRowsPerLane, kWarps = 4;
constexpr unsigned kAllLanes = 0xffffffff;

// A stripe's profile holds the score of each code against each of its rows.
constexpr int kProfileBytes = kCodes * kStripe;

struct Stripe {
  const std::uint64_t* profile;  // A word for each code and lane.
  bool first, last;
  int gap_first, gap_extend;  // The costs of a gap's first residue and of each further one.
};

__global__ void __launch_bounds__(kLanes* kWarps)
    align_stripe(Stripe stripe, const Window* windows, int count, const std::uint8_t* residues, int2* edges,
                 int* scores) {
  __shared__ std::uint64_t profile[kCodes * kLanes];
  const int lane = threadIdx.x, index = blockIdx.x * kWarps + threadIdx.y;
  for (int i = threadIdx.y * kLanes + lane; i < kCodes * kLanes; i += kLanes * kWarps)
    profile[i] = stripe.profile[i];
  __syncthreads();
  if (index >= count) return;

  const Window window = windows[index];
  const std::uint8_t* subject = residues + window.start;
  int2* edge = edges + (stripe.first && stripe.last ? 0 : window.edge);
  // The best alignments that end in a cell: in any way (h), in a gap along the row (e), or down the column
  // (f). Since h is never negative, zero serves the other two as minus infinity.
  int h[kRowsPerLane] = {}, e[kRowsPerLane] = {}, f = 0, corner = 0, best = 0;
  for (int column = -lane; column < window.length + kLanes - 1 - lane; ++column) {
    int above = __shfl_up_sync(kAllLanes, h[kRowsPerLane - 1], 1);
    f = __shfl_up_sync(kAllLanes, f, 1);
    if (column < 0 || column >= window.length) continue;
    if (lane == 0) {
      const int2 entry = stripe.first ? int2{0, 0} : edge[column];
      above = entry.x;
      f = entry.y;
    }
    const std::uint64_t pairs = profile[subject[column] * kLanes + lane];
    int diagonal = corner;
    corner = above;
#pragma unroll
    for (int row = 0; row < kRowsPerLane; ++row) {
      e[row] = max(e[row] - stripe.gap_extend, h[row] - stripe.gap_first);
      f = max(f - stripe.gap_extend, above - stripe.gap_first);
      above = max(max(diagonal + static_cast<std::int8_t>(pairs >> 8 * row), 0), max(e[row], f));
      diagonal = h[row];
      h[row] = above;
      best = max(best, above);
    }
    if (lane == kLanes - 1 && !stripe.last) edge[column] = {above, f};
  }
  for (int distance = kLanes / 2; distance > 0; distance /= 2)
    best = max(best, __shfl_down_sync(kAllLanes, best, distance));
  if (lane == 0) scores[index] = stripe.first ? best : max(best, scores[index]);
}

// An alignment pairs each residue of the query once at most, and what that earns must pay for every other
// residue of the subject that it spans.
std::size_t longest_span(const Scoring& scoring, std::size_t query) {
  std::int8_t most = 0;
  for (const auto& row : scoring.pair) most = std::max(most, *std::max_element(row.begin(), row.end()));
  return query + query * most / scoring.gap_extend;
}

// Longest first, so that the warps of a block end together and the grid has no long tail.
std::vector<Window> cut_windows(const Subjects& subjects, std::size_t overlap) {
  const std::size_t longest = std::max<std::size_t>(4096, 4 * overlap);
  std::vector<Window> windows;
  for (std::size_t subject = 0; subject + 1 < subjects.starts.size(); ++subject) {
    const std::size_t end = subjects.starts[subject + 1];
    for (std::size_t start = subjects.starts[subject];; start += longest - overlap) {
      windows.push_back(
          {start, 0, static_cast<int>(std::min(longest, end - start)), static_cast<int>(subject)});
      if (start + longest >= end) break;
    }
  }
  std::stable_sort(windows.begin(), windows.end(),
                   [](const Window& a, const Window& b) { return a.length > b.length; });
  for (std::size_t i = 1; i < windows.size(); ++i)
    windows[i].edge = windows[i - 1].edge + windows[i - 1].length;
  return windows;
}

}  // namespace

Aligner::Aligner(const Scoring& scoring, const Subjects& subjects, std::size_t longest_query)
    : scoring_(scoring),
      subjects_(subjects.starts.size() - 1),
      windows_(cut_windows(subjects, longest_span(scoring, longest_query))),
      device_windows_(windows_),
      residues_(subjects.residues),
      profiles_(blocks_for(longest_query, kStripe) * kProfileBytes),
      edges_(longest_query > kStripe ? windows_.back().edge + windows_.back().length : 1),
      best_(windows_.size()) {}

std::vector<int> Aligner::scores(const Residues& query) const {
  const unsigned stripes = blocks_for(query.size(), kStripe);
  // Rows past the query's end only lose, so they never hold the best score.
  std::vector<std::int8_t> profiles(stripes * kProfileBytes, INT8_MIN);
  for (std::size_t row = 0; row < query.size(); ++row)
    for (int code = 0; code < kCodes; ++code)
      profiles[row / kStripe * kProfileBytes + code * kStripe + row % kStripe] =
          scoring_.pair[query[row]][code];
  CUDA_CHECK(cudaMemcpy(profiles_.data(), profiles.data(), profiles.size(), cudaMemcpyHostToDevice));

  for (unsigned i = 0; i < stripes; ++i) {
    const Stripe stripe{reinterpret_cast<const std::uint64_t*>(profiles_.data() + i * kProfileBytes), i == 0,
                        i + 1 == stripes, scoring_.gap_open + scoring_.gap_extend, scoring_.gap_extend};
    align_stripe<<<blocks_for(windows_.size(), kWarps), dim3(kLanes, kWarps)>>>(
        stripe, device_windows_.data(), windows_.size(), residues_.data(), edges_.data(), best_.data());
  }
  CUDA_CHECK(cudaGetLastError());

  const std::vector<int> best = best_.read();
  std::vector<int> scores(subjects_);
  for (std::size_t i = 0; i < windows_.size(); ++i)
    scores[windows_[i].subject] = std::max(scores[windows_[i].subject], best[i]);
  return scores;
}

}  // namespace dscuda
