#include "kernels/smith_waterman/scoring.h"

#include <cctype>
#include <string_view>

namespace dscuda {
namespace {

constexpr std::string_view kAminoAcids = "ARNDCQEGHILKMFPSTWYVBJZX*", kBases = "ACGT";
constexpr std::uint8_t kAmbiguousBase = 4;

// Henikoff and Henikoff's matrix (1992), from the file BLOSUM62 of the NCBI Toolkit, which is in the
// public domain.
// clang-format off
constexpr std::array<std::array<std::int8_t, kCodes>, kCodes> kBlosum62 = {{
    { 4,-1,-2,-2, 0,-1,-1, 0,-2,-1,-1,-1,-1,-2,-1, 1, 0,-3,-2, 0,-2,-1,-1,-1,-4},  // A
    {-1, 5, 0,-2,-3, 1, 0,-2, 0,-3,-2, 2,-1,-3,-2,-1,-1,-3,-2,-3,-1,-2, 0,-1,-4},  // R
    {-2, 0, 6, 1,-3, 0, 0, 0, 1,-3,-3, 0,-2,-3,-2, 1, 0,-4,-2,-3, 4,-3, 0,-1,-4},  // N
    {-2,-2, 1, 6,-3, 0, 2,-1,-1,-3,-4,-1,-3,-3,-1, 0,-1,-4,-3,-3, 4,-3, 1,-1,-4},  // D
    { 0,-3,-3,-3, 9,-3,-4,-3,-3,-1,-1,-3,-1,-2,-3,-1,-1,-2,-2,-1,-3,-1,-3,-1,-4},  // C
    {-1, 1, 0, 0,-3, 5, 2,-2, 0,-3,-2, 1, 0,-3,-1, 0,-1,-2,-1,-2, 0,-2, 4,-1,-4},  // Q
    {-1, 0, 0, 2,-4, 2, 5,-2, 0,-3,-3, 1,-2,-3,-1, 0,-1,-3,-2,-2, 1,-3, 4,-1,-4},  // E
    { 0,-2, 0,-1,-3,-2,-2, 6,-2,-4,-4,-2,-3,-3,-2, 0,-2,-2,-3,-3,-1,-4,-2,-1,-4},  // G
    {-2, 0, 1,-1,-3, 0, 0,-2, 8,-3,-3,-1,-2,-1,-2,-1,-2,-2, 2,-3, 0,-3, 0,-1,-4},  // H
    {-1,-3,-3,-3,-1,-3,-3,-4,-3, 4, 2,-3, 1, 0,-3,-2,-1,-3,-1, 3,-3, 3,-3,-1,-4},  // I
    {-1,-2,-3,-4,-1,-2,-3,-4,-3, 2, 4,-2, 2, 0,-3,-2,-1,-2,-1, 1,-4, 3,-3,-1,-4},  // L
    {-1, 2, 0,-1,-3, 1, 1,-2,-1,-3,-2, 5,-1,-3,-1, 0,-1,-3,-2,-2, 0,-3, 1,-1,-4},  // K
    {-1,-1,-2,-3,-1, 0,-2,-3,-2, 1, 2,-1, 5, 0,-2,-1,-1,-1,-1, 1,-3, 2,-1,-1,-4},  // M
    {-2,-3,-3,-3,-2,-3,-3,-3,-1, 0, 0,-3, 0, 6,-4,-2,-2, 1, 3,-1,-3, 0,-3,-1,-4},  // F
    {-1,-2,-2,-1,-3,-1,-1,-2,-2,-3,-3,-1,-2,-4, 7,-1,-1,-4,-3,-2,-2,-3,-1,-1,-4},  // P
    { 1,-1, 1, 0,-1, 0, 0, 0,-1,-2,-2, 0,-1,-2,-1, 4, 1,-3,-2,-2, 0,-2, 0,-1,-4},  // S
    { 0,-1, 0,-1,-1,-1,-1,-2,-2,-1,-1,-1,-1,-2,-1, 1, 5,-2,-2, 0,-1,-1,-1,-1,-4},  // T
    {-3,-3,-4,-4,-2,-2,-3,-2,-2,-3,-2,-3,-1, 1,-4,-3,-2,11, 2,-3,-4,-2,-2,-1,-4},  // W
    {-2,-2,-2,-3,-2,-1,-2,-3, 2,-1,-1,-2,-1, 3,-3,-2,-2, 2, 7,-1,-3,-1,-2,-1,-4},  // Y
    { 0,-3,-3,-3,-1,-2,-2,-3,-3, 3, 1,-2, 1,-1,-2,-2, 0,-3,-1, 4,-3, 2,-2,-1,-4},  // V
    {-2,-1, 4, 4,-3, 0, 1,-1, 0,-3,-4, 0,-3,-3,-2, 0,-1,-4,-3,-3, 4,-3, 0,-1,-4},  // B
    {-1,-2,-3,-3,-1,-2,-3,-4,-3, 3, 3,-3, 2, 0,-3,-2,-1,-2,-1, 2,-3, 3,-3,-1,-4},  // J
    {-1, 0, 0, 1,-3, 4, 4,-2, 0,-3,-3, 1,-1,-3,-1, 0,-1,-2,-2,-2, 0,-3, 4,-1,-4},  // Z
    {-1,-1,-1,-1,-1,-1,-1,-1,-1,-1,-1,-1,-1,-1,-1,-1,-1,-1,-1,-1,-1,-1,-1,-1,-4},  // X
    {-4,-4,-4,-4,-4,-4,-4,-4,-4,-4,-4,-4,-4,-4,-4,-4,-4,-4,-4,-4,-4,-4,-4,-4, 1},  // *
}};
// clang-format on

void assign(Scoring& scoring, std::string_view letters, std::size_t code) {
  for (const unsigned char letter : letters)
    scoring.code_of[letter] = scoring.code_of[std::tolower(letter)] = code;
}

Scoring with_letters(std::string_view letters) {
  Scoring scoring;
  scoring.code_of.fill(kNoCode);
  for (std::size_t code = 0; code < letters.size(); ++code) assign(scoring, letters.substr(code, 1), code);
  return scoring;
}

}  // namespace

Scoring protein_scoring() {
  Scoring scoring = with_letters(kAminoAcids);
  assign(scoring, "UO", kAminoAcids.find('X'));
  scoring.pair = kBlosum62;
  scoring.gap_open = 11;
  scoring.gap_extend = 1;
  return scoring;
}

Scoring dna_scoring(int match, int mismatch_cost) {
  Scoring scoring = with_letters(kBases);
  assign(scoring, "U", kBases.find('T'));
  assign(scoring, "NRYKMSWBDHVX", kAmbiguousBase);
  for (auto& row : scoring.pair) row.fill(-mismatch_cost);
  for (std::size_t base = 0; base < kBases.size(); ++base) scoring.pair[base][base] = match;
  scoring.dna = true;
  scoring.gap_open = 5;
  scoring.gap_extend = 2;
  return scoring;
}

Residues reverse_complement(const Residues& dna) {
  Residues other(dna.rbegin(), dna.rend());
  for (std::uint8_t& base : other)
    if (base != kAmbiguousBase) base = 3 - base;
  return other;
}

}  // namespace dscuda
