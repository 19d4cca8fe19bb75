// Reads FASTA as people save it, a sequence at a time. Line ends of any kind, byte-order marks, blank
// lines, comments (; or #), spaces and letter case make no difference. Anything else that is not a residue
// is refused and never skipped, since skipping would change the scores.
#pragma once

#include <cstdio>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

#include "kernels/smith_waterman/scoring.h"

namespace dscuda {

// Names the file, the line and the cause.
struct FastaError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Sequence {
  std::string name;  // The header's first word, with ? for a control character.
  Residues residues;
};

class FastaReader {
 public:
  // "-" is standard input.
  FastaReader(const std::string& path, const Scoring& scoring, std::size_t longest);

  std::optional<Sequence> next();

 private:
  void advance();
  void skip_line();
  void skip_to_content();
  std::string read_name();
  void read_residues(Sequence& sequence);
  [[noreturn]] void fail(std::uint64_t line, const std::string& cause) const;

  std::string path_;
  Scoring scoring_;
  std::size_t longest_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  int byte_ = 0;  // The next to be dealt with. Every kind of line end shows as \n.
  bool after_return_ = false;
  std::uint64_t line_ = 1;
};

}  // namespace dscuda
