#include <algorithm>
#include <random>
#include <sstream>

#include "kernels/smith_waterman/scoring.h"
#include "tests/programs/site.h"
#include "tests/support/expectations.h"

namespace dscuda::test {
namespace {

using Sequences = std::vector<std::string>;

// Gotoh's recurrence, a cell at a time.
int reference_score(const std::string& query, const std::string& subject, const Scoring& scoring) {
  constexpr int kNever = -1000000;
  std::vector<int> above(subject.size() + 1), row = above, down(above.size(), kNever);
  int best = 0;
  for (const unsigned char letter : query) {
    int along = kNever;
    for (std::size_t j = 1; j <= subject.size(); ++j) {
      along = std::max(along, row[j - 1] - scoring.gap_open) - scoring.gap_extend;
      down[j] = std::max(down[j], above[j] - scoring.gap_open) - scoring.gap_extend;
      const unsigned char other = subject[j - 1];
      row[j] = std::max(
          {0, along, down[j], above[j - 1] + scoring.pair[scoring.code_of[letter]][scoring.code_of[other]]});
      best = std::max(best, row[j]);
    }
    above.swap(row);
  }
  return best;
}

std::string other_strand(std::string dna) {
  std::reverse(dna.begin(), dna.end());
  for (char& base : dna) base = "TGCAN"[std::string_view("ACGTN").find(base)];
  return dna;
}

std::string reference_hits(const Sequences& queries, const Sequences& subjects, const Scoring& scoring) {
  std::string lines;
  for (std::size_t q = 0; q < queries.size(); ++q) {
    std::multimap<int, std::string, std::greater<>> hits;
    for (std::size_t s = 0; s < subjects.size(); ++s) {
      const int forward = reference_score(queries[q], subjects[s], scoring);
      const int reverse = scoring.dna ? reference_score(other_strand(queries[q]), subjects[s], scoring) : 0;
      const int score = std::max(forward, reverse);
      std::ostringstream line;
      line << 's' << q + 1 << "\ts" << s + 1 << '\t' << score << '\t' << s + 1 << '\t'
           << (scoring.dna ? "+-"[reverse > forward] : '.') << '\n';
      if (score > 0) hits.emplace(score, line.str());
    }
    for (const auto& hit : hits) lines += hit.second;
  }
  return lines;
}

class Search : public testing::Test {
 protected:
  std::string letters(std::string_view from, int count) {
    std::string text(count, ' ');
    for (char& letter : text) letter = from[random_() % from.size()];
    return text;
  }

  std::string save(const char* name, const Sequences& sequences) const {
    std::string text;
    for (std::size_t i = 0; i < sequences.size(); ++i)
      text += ">s" + std::to_string(i + 1) + '\n' + sequences[i] + '\n';
    write_file(folder_ / name, text);
    return folder_ / name;
  }

  Outcome start(const std::vector<std::string>& arguments) const {
    return site_.start({bin_path("dscuda-smith-waterman")}, arguments).wait();
  }

  std::string search(const Sequences& queries, const Sequences& subjects,
                     std::vector<std::string> options = {}) const {
    options.insert(options.end(), {save("queries.fa", queries), save("database.fa", subjects)});
    const Outcome outcome = start(options);
    EXPECT_EQ(outcome.status, 0) << describe(outcome);
    EXPECT_TRUE(contains(outcome.err, " GCUPS"));
    return outcome.out;
  }

  std::mt19937 random_{1};
  TempDir folder_;
  Site site_;
};

TEST_F(Search, ScoresAsWorkedOutOnPaper) {
  // Eight W at 11 and two C at 9, less 11 + 3 for the gap.
  EXPECT_EQ(search({"WWWWCCWWWW"}, {"PWWWWCAAACWWWWP", "PPP"}), "s1\ts1\t92\t1\t.\n");
}

TEST_F(Search, ProteinsAgreeWithTheCpu) {
  constexpr std::string_view kAll = "ARNDCQEGHILKMFPSTWYVBJZX*UO";
  const std::string protein = letters(kAll, 600);
  const Sequences queries = {"W", protein.substr(0, 9), protein.substr(0, 256), protein.substr(0, 257),
                             protein};
  // The gaps cross from lane to lane and from stripe to stripe.
  Sequences subjects = {protein, protein.substr(0, 245) + protein.substr(270),
                        protein.substr(200, 56) + letters(kAll, 40) + protein.substr(256)};
  for (const int length : {1, 2, 31, 32, 33, 100}) subjects.push_back(letters(kAll, length));
  Scoring scoring = protein_scoring();
  EXPECT_EQ(search(queries, subjects), reference_hits(queries, subjects, scoring));
  scoring.gap_open = 0;
  scoring.gap_extend = 2;
  EXPECT_EQ(search(queries, subjects, {"--gap-open=0", "--gap-extend=2", "--batch=700"}),
            reference_hits(queries, subjects, scoring));
}

TEST_F(Search, FindsDnaOnEitherStrandWhereWindowsMeet) {
  const std::string gene = letters("ACGT", 300);
  const std::string stretched = gene.substr(0, 150) + letters("ACGTN", 120) + gene.substr(150);
  Sequences subjects;
  // Windows are 4,096 long and overlap by 600.
  for (const int before : {3400, 3700, 4000})
    subjects.push_back(letters("ACGT", before) + (before == 3700 ? other_strand(stretched) : stretched) +
                       letters("ACGT", 300));
  const std::string hits = search({gene}, subjects, {"--dna"});
  EXPECT_EQ(hits, reference_hits({gene}, subjects, dna_scoring(2, 3)));
  EXPECT_EQ(occurrences(hits, "\t-\n"), 1);
}

TEST_F(Search, BreaksTiesByPlaceInEveryBatchSizeAndPart) {
  const Sequences subjects = {"W", "WW", "W", "WW", "WWW", "WW"};
  for (const char* batch : {"--batch=1", "--batch=100"})
    EXPECT_EQ(search({"WWW"}, subjects, {"--top=3", batch}),
              "s1\ts5\t33\t5\t.\ns1\ts2\t22\t2\t.\ns1\ts4\t22\t4\t.\n");
  EXPECT_EQ(search({"WWW"}, subjects, {"--part=2/3"}), "s1\ts5\t33\t5\t.\ns1\ts2\t22\t2\t.\n");
  EXPECT_EQ(search({"WWW"}, subjects, {"--part=7/7"}), "");
}

TEST_F(Search, PrintsNoHitsFromABrokenDatabase) {
  const Outcome outcome = start({"--batch=1", save("q.fa", {"ACGT"}), save("d.fa", {"A", "C", "G", "T4"})});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_EQ(outcome.out, "");
  EXPECT_TRUE(contains(outcome.err, "d.fa:8: '4' is not an amino acid"));
  EXPECT_TRUE(contains(outcome.err, "add --dna"));
}

TEST_F(Search, TheSyntheticDatabaseIsSeededLabelledAndSearchable) {
  const std::string few = start({"--synthetic=3"}).out, many = start({"--synthetic=10"}).out;
  EXPECT_TRUE(many.starts_with(few));
  EXPECT_NE(start({"--synthetic=3", "--seed=2"}).out.substr(40), few.substr(40));
  EXPECT_EQ(occurrences(many, ">synthetic_"), 10);
  write_file(folder_ / "few", few);
  write_file(folder_ / "many", many);
  EXPECT_TRUE(contains(start({"--top=2", folder_ / "few", folder_ / "many"}).out, "\tsynthetic_10\t"));
}

}  // namespace
}  // namespace dscuda::test
