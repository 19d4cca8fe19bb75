// Searches a FASTA database for the best local alignments of each query. The database streams through in
// batches, so only the queries, one batch and the hits are ever in memory. Hits are ranked by score and
// then by place in the database, so neither the batch size nor the GPU changes the output.
#include <algorithm>
#include <chrono>

#include "kernels/smith_waterman/aligner.h"
#include "kernels/smith_waterman/fasta.h"
#include "kernels/smith_waterman/synthetic.h"

using namespace dscuda;

namespace {

struct Settings {
  std::vector<std::string> files;
  Scoring scoring;
  int top = 10, part = 1, parts = 1, batch = 1 << 25, synthetic = 0, seed = 1;
};

Settings parse_settings(int argc, char** argv) {
  Settings s;
  bool dna = false;
  int match = 0, mismatch = 0, open = -1, extend = 0;
  const auto take_part = [&](std::string_view text) {
    const std::size_t slash = text.find('/');
    if (slash == std::string_view::npos)
      refuse("--part takes K/N, such as 3/8, not '" + std::string(text) + "'");
    s.parts = parse_number("the N of --part", text.substr(slash + 1), 1, 1000000);
    s.part = parse_number("the K of --part", text.substr(0, slash), 1, s.parts);
  };
  s.files = parse_options(
      argc, argv,
      std::string("usage: ") + argv[0] + " [OPTION...] QUERIES DATABASE\n       " + argv[0] +
          " --synthetic COUNT [--dna] [--seed N]\nBoth files are FASTA; - is standard input. A line of "
          "output "
          "has the query, the subject,\nthe score, the subject's place in the database, and the strand.\n",
      {flag_option("--dna", "DNA on both strands, not proteins with BLOSUM62", &dna),
       number_option("--top", "N", "hits for each query (default 10)", &s.top, 1, 1000000000),
       {"--part", "K/N", "search only subjects K, K + N, K + 2N and so on", take_part},
       number_option("--gap-open", "COST", "of a gap (default 11, for DNA 5)", &open, 0, 1000),
       number_option("--gap-extend", "COST", "of each residue in it (default 1, for DNA 2)", &extend, 1,
                     1000),
       number_option("--match", "SCORE", "of equal bases (default 2)", &match, 1, 100),
       number_option("--mismatch", "COST", "of unequal bases (default 3)", &mismatch, 1, 100),
       number_option("--batch", "RESIDUES", "on the GPU at a time (default 33554432)", &s.batch, 1, 1 << 30),
       number_option("--synthetic", "COUNT", "print a made-up database of so many sequences", &s.synthetic, 1,
                     1000000000),
       number_option("--seed", "N", "chooses that database (default 1)", &s.seed, 0, 1000000000)});
  if (s.synthetic && !s.files.empty()) refuse("--synthetic takes no files: it prints a database");
  if (!s.synthetic && s.files.size() != 2) refuse("give two FASTA files, the queries and the database");
  if (!s.synthetic && s.files[0] == "-" && s.files[1] == "-") refuse("only one file can be standard input");
  if (!dna && (match || mismatch)) refuse("--match and --mismatch need --dna");
  s.scoring = dna ? dna_scoring(match ? match : 2, mismatch ? mismatch : 3) : protein_scoring();
  if (open >= 0) s.scoring.gap_open = open;
  if (extend) s.scoring.gap_extend = extend;
  return s;
}

struct Hit {
  int score;
  unsigned long long place;
  char strand;
  std::string subject;
};

bool ranks_before(const Hit& a, const Hit& b) {
  return a.score != b.score ? a.score > b.score : a.place < b.place;
}

struct Query {
  Sequence sequence;
  std::vector<Hit> hits;  // A heap with the worst in front.
};

// Every base is also the letter of an amino acid, so nothing else would show this mistake.
void warn_of_dna(const std::vector<Query>& queries, const Settings& settings) {
  Residues bases;
  for (const unsigned char letter : std::string_view("ACGTUN"))
    bases.push_back(settings.scoring.code_of[letter]);
  for (const Query& query : queries)
    for (const std::uint8_t code : query.sequence.residues)
      if (std::find(bases.begin(), bases.end(), code) == bases.end()) return;
  std::fprintf(stderr,
               "%s: the queries look like DNA but are scored as proteins. If they are DNA, add --dna.\n",
               program_invocation_name);
}

class Search {
 public:
  explicit Search(const Settings& settings) : settings_(settings) {
    FastaReader reader(settings.files[0], settings.scoring, kLongestQuery);
    while (std::optional<Sequence> sequence = reader.next()) {
      longest_query_ = std::max(longest_query_, sequence->residues.size());
      queries_.push_back({std::move(*sequence), {}});
    }
    if (!settings.scoring.dna) warn_of_dna(queries_, settings);
  }

  void run() {
    constexpr std::size_t kMostSubjects = 1 << 20;  // In a batch, lest names outweigh very short sequences.
    const auto began = std::chrono::steady_clock::now();
    FastaReader reader(settings_.files[1], settings_.scoring, kLongestSubject);
    for (unsigned long long place = 1; std::optional<Sequence> subject = reader.next(); ++place) {
      if (static_cast<int>((place - 1) % settings_.parts) + 1 != settings_.part) continue;
      const std::size_t grown = batch_.residues.size() + subject->residues.size();
      if (grown > static_cast<std::size_t>(settings_.batch) || labels_.size() == kMostSubjects)
        search_batch();
      batch_.residues.insert(batch_.residues.end(), subject->residues.begin(), subject->residues.end());
      batch_.starts.push_back(batch_.residues.size());
      labels_.push_back({place, std::move(subject->name)});
    }
    search_batch();
    all_seconds_ = seconds_since(began);
  }

  void print() {
    for (Query& query : queries_) {
      std::sort_heap(query.hits.begin(), query.hits.end(), ranks_before);
      for (const Hit& hit : query.hits)
        std::printf("%s\t%s\t%d\t%llu\t%c\n", query.sequence.name.c_str(), hit.subject.c_str(), hit.score,
                    hit.place, hit.strand);
    }
    std::fflush(stdout);
    std::fprintf(stderr, "%.0f cells: %.3f GCUPS while aligning, %.3f with reading and setting up\n", cells_,
                 cells_ > 0 ? 1e-9 * cells_ / aligning_seconds_ : 0, 1e-9 * cells_ / all_seconds_);
  }

 private:
  struct Label {
    unsigned long long place;
    std::string name;
  };

  static double seconds_since(std::chrono::steady_clock::time_point then) {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - then).count();
  }

  void search_batch() {
    if (labels_.empty()) return;
    const Aligner aligner(settings_.scoring, batch_, longest_query_);
    const auto align = [&](const Residues& query) {
      const auto began = std::chrono::steady_clock::now();
      std::vector<int> scores = aligner.scores(query);
      aligning_seconds_ += seconds_since(began);
      cells_ += static_cast<double>(query.size()) * batch_.residues.size();
      return scores;
    };
    for (Query& query : queries_) {
      const std::vector<int> forward = align(query.sequence.residues);
      if (!settings_.scoring.dna) {
        for (std::size_t i = 0; i < labels_.size(); ++i) offer(query.hits, forward[i], '.', labels_[i]);
        continue;
      }
      const std::vector<int> reverse = align(reverse_complement(query.sequence.residues));
      for (std::size_t i = 0; i < labels_.size(); ++i)
        offer(query.hits, std::max(forward[i], reverse[i]), reverse[i] > forward[i] ? '-' : '+', labels_[i]);
    }
    batch_.residues.clear();
    batch_.starts.resize(1);
    labels_.clear();
  }

  // Subjects come in order, so a tie never displaces a hit.
  void offer(std::vector<Hit>& hits, int score, char strand, const Label& subject) const {
    const bool full = hits.size() == static_cast<std::size_t>(settings_.top);
    if (score <= (full ? hits.front().score : 0)) return;
    if (full) {
      std::pop_heap(hits.begin(), hits.end(), ranks_before);
      hits.pop_back();
    }
    hits.push_back({score, subject.place, strand, subject.name});
    std::push_heap(hits.begin(), hits.end(), ranks_before);
  }

  const Settings& settings_;
  std::vector<Query> queries_;
  std::size_t longest_query_ = 0;
  Subjects batch_;
  std::vector<Label> labels_;
  double cells_ = 0, aligning_seconds_ = 0, all_seconds_ = 0;
};

}  // namespace

int main(int argc, char** argv) {
  const Settings settings = parse_settings(argc, argv);
  try {
    if (settings.synthetic) {
      write_synthetic(stdout, settings.synthetic, settings.seed, settings.scoring.dna);
    } else {
      Search search(settings);
      search.run();
      search.print();
    }
  } catch (const FastaError& error) {
    std::fprintf(stderr, "%s: %s.\n", argv[0], error.what());
    return 2;
  }
  if (std::fflush(stdout) == 0 && !std::ferror(stdout)) return 0;
  std::fprintf(stderr, "%s: could not write all of the output. Is the disk full?\n", argv[0]);
  return 1;
}
