#include "kernels/smith_waterman/fasta.h"

#include "tests/support/expectations.h"
#include "tests/support/paths.h"

namespace dscuda::test {
namespace {

// The sequences as "name=BASES ", or the complaint.
std::string read_dna(std::string_view text) {
  const TempDir folder;
  write_file(folder / "in.fa", text);
  try {
    FastaReader reader(folder / "in.fa", dna_scoring(2, 3), 8);
    std::string all;
    while (const std::optional<Sequence> sequence = reader.next()) {
      all += sequence->name + '=';
      for (const std::uint8_t code : sequence->residues) all += "ACGTN"[code];
      all += ' ';
    }
    return all;
  } catch (const FastaError& error) {
    return error.what();
  }
}

TEST(Fasta, ReadsFilesAsPeopleSaveThem) {
  for (const char* text : {">a\nACGT\n>b\nTTN\n", ">a\r\nAC\r\nGT\r\n>b\r\nTTN\r\n", ">a\rACGT\r>b\rTTN",
                           "\xef\xbb\xbf>a first; one\nacgu\n\xef\xbb\xbf>b\ttwo > one\nTtr",
                           "\n# made today\n; by me\n  > a \n\n A C\tG ; so far\n;x\nT \n \n>b\nTTN\n\n\n"})
    EXPECT_EQ(read_dna(text), "a=ACGT b=TTN ") << text;
}

TEST(Fasta, KeepsControlCharactersOutOfNames) { EXPECT_EQ(read_dna(">\x1b[2J\xc2\x9bβ\nA"), "?[2J?β=A "); }

TEST(Fasta, NamesTheFileLineAndCause) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "1: there is no sequence"},
      {"\nACGT\n", "2: expected a header"},
      {"\x1f\x8b", "1: the file looks compressed"},
      {"\xff\xfe>", "1: the file looks like UTF-16"},
      {"@read\nACGT\n", "1: the file looks like FASTQ"},
      {">a\nA\n> \nA", "3: the header has no name"},
      {">a\n\n>b\nA", "1: a has no residues"},
      {">a\r\nAC\r\nG1\r\n", "3: '1' is not a base"},
      {">a\rAC\r\rG-", "4: '-' is a gap"},
      {">a\nMEL", "2: 'E' is not a base. For proteins"},
      {">a\nA\xc2\xa0", "2: the byte 0xc2"},
      {">a\nAC>b\nGT", "2: a header starts in the middle"},
      {">a\nACGTACGT\nA", "3: a is longer than 8"},
      {'>' + std::string(1001, 'n'), "1: the name is longer"}};
  for (const auto& [text, complaint] : cases) EXPECT_TRUE(contains(read_dna(text), "in.fa:" + complaint));
}

}  // namespace
}  // namespace dscuda::test
