// Letters, and what it scores to pair them or to skip them.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace dscuda {

using Residues = std::vector<std::uint8_t>;  // Codes below kCodes.

constexpr int kCodes = 25;
constexpr std::uint8_t kNoCode = 0xff;

struct Scoring {
  bool dna = false;
  std::array<std::uint8_t, 256> code_of{};  // By letter, in either case.
  std::array<std::array<std::int8_t, kCodes>, kCodes> pair{};
  // A gap of n residues costs gap_open + n * gap_extend.
  int gap_open = 0;
  int gap_extend = 1;
};

// BLOSUM62 with gaps of 11 + n. U and O count as X.
Scoring protein_scoring();

// Gaps of 5 + 2n. U counts as T, and an ambiguous base matches nothing, not even itself.
Scoring dna_scoring(int match, int mismatch_cost);

Residues reverse_complement(const Residues& dna);

}  // namespace dscuda
