#include "kernels/smith_waterman/synthetic.h"

#include <random>
#include <string>
#include <string_view>
#include <vector>

namespace dscuda {

void write_synthetic(std::FILE* to, int count, int seed, bool dna) {
  constexpr int kAncestors = 3, kLine = 60;
  const std::string_view letters = dna ? "ACGT" : "ACDEFGHIKLMNPQRSTVWY";
  std::mt19937 random(seed);  // Its numbers are the same everywhere, unlike a distribution's.
  const auto letter = [&] { return letters[random() % letters.size()]; };
  std::vector<std::string> ancestors;
  for (int number = 1; number <= count && !std::ferror(to); ++number) {
    std::string residues;
    if (number % 10 == 0) {
      const int ancestor = random() % kAncestors, percent = 5 + random() % 30;
      for (const char original : ancestors[ancestor]) {
        const int dice = random() % 100;
        if (dice == 0 && !residues.empty()) continue;
        if (dice == 1) residues += letter();
        residues += dice < percent ? letter() : original;
      }
      std::fprintf(to, ">synthetic_%d mutated from synthetic_%d\n", number, ancestor + 1);
    } else {
      const std::size_t least = 32 << random() % 5, length = least + random() % least;
      residues.resize(number % 97 == 0 ? 10 * length : length);
      for (char& residue : residues) residue = letter();
      if (number <= kAncestors) ancestors.push_back(residues);
      std::fprintf(to, ">synthetic_%d random letters, seed %d\n", number, seed);
    }
    for (std::size_t at = 0; at < residues.size(); at += kLine)
      std::fprintf(to, "%.*s\n", kLine, residues.c_str() + at);
  }
}

}  // namespace dscuda
