#include "kernels/smith_waterman/fasta.h"

#include <cerrno>
#include <cstring>

namespace dscuda {
namespace {

constexpr std::size_t kLongestName = 1000;

bool is_blank(int byte) { return byte == ' ' || byte == '\t' || byte == '\v' || byte == '\f'; }
bool ends_line(int byte) { return byte == '\n' || byte == EOF; }

std::string shown(int byte) {
  char text[16];
  std::snprintf(text, sizeof text, byte > ' ' && byte < 0x7f ? "'%c'" : "the byte 0x%02x", byte);
  return text;
}

std::string why_no_header(int byte) {
  if (byte == EOF) return "there is no sequence in the file. Each starts with a line like >name";
  if (byte == 0x1f) return "the file looks compressed. Unpack it, or give <(zcat FILE)";
  if (byte == 0xff || byte == 0xfe || byte == 0) return "the file looks like UTF-16. Save it as UTF-8";
  if (byte == '@') return "the file looks like FASTQ. Convert it to FASTA";
  return "expected a header like >name, not " + shown(byte);
}

std::string why_no_residue(int byte, bool dna) {
  if (byte == '>') return "a header starts in the middle of the line. Put a line break before the '>'";
  if (byte == '-' || byte == '.') return shown(byte) + " is a gap of an alignment. Remove the gaps";
  const bool letter = (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z';
  if (dna && letter) return shown(byte) + " is not a base. For proteins, leave out --dna";
  return shown(byte) + (dna ? " is not a base" : " is not an amino acid") + ". Remove it";
}

}  // namespace

FastaReader::FastaReader(const std::string& path, const Scoring& scoring, std::size_t longest)
    : path_(path == "-" ? "standard input" : path),
      scoring_(scoring),
      longest_(longest),
      file_(path == "-" ? stdin : std::fopen(path.c_str(), "rb"), std::fclose) {
  if (!file_) throw FastaError("cannot open " + path_ + " (" + std::strerror(errno) + ")");
  advance();
  skip_to_content();
  if (byte_ != '>') fail(line_, why_no_header(byte_));
}

std::optional<Sequence> FastaReader::next() {
  if (byte_ == EOF) return std::nullopt;
  const std::uint64_t header = line_;
  Sequence sequence{read_name(), {}};
  for (skip_to_content(); byte_ != '>' && byte_ != EOF; skip_to_content()) read_residues(sequence);
  if (sequence.residues.empty()) fail(header, sequence.name + " has no residues. Remove its header");
  return sequence;
}

void FastaReader::advance() {
  line_ += byte_ == '\n';
  byte_ = getc_unlocked(file_.get());
  if (after_return_ && byte_ == '\n') byte_ = getc_unlocked(file_.get());
  after_return_ = byte_ == '\r';
  if (after_return_) byte_ = '\n';
  if (byte_ == EOF && std::ferror(file_.get()))
    throw FastaError("cannot read " + path_ + " (" + std::strerror(errno) + ")");
}

void FastaReader::skip_line() {
  while (!ends_line(byte_)) advance();
}

// Files that were joined have byte-order marks further in.
void FastaReader::skip_to_content() {
  for (;;) {
    if (byte_ == ';' || byte_ == '#') {
      skip_line();
    } else if (byte_ == '\n' || is_blank(byte_)) {
      advance();
    } else if (byte_ == 0xef) {
      for (const int expected : {0xef, 0xbb, 0xbf}) {
        if (byte_ != expected) fail(line_, why_no_residue(0xef, scoring_.dna));
        advance();
      }
    } else {
      return;
    }
  }
}

std::string FastaReader::read_name() {
  advance();
  while (is_blank(byte_)) advance();
  std::string name;
  for (; !ends_line(byte_) && !is_blank(byte_); advance()) {
    if (name.size() == kLongestName)
      fail(line_, "the name is longer than " + std::to_string(kLongestName) + " bytes. Shorten it");
    const bool wide_control = name.ends_with('\xc2') && byte_ >= 0x80 && byte_ < 0xa0;
    if (wide_control) name.pop_back();
    name += wide_control || byte_ < ' ' || byte_ == 0x7f ? '?' : static_cast<char>(byte_);
  }
  if (name.empty()) fail(line_, "the header has no name. Put one after the '>'");
  skip_line();
  return name;
}

void FastaReader::read_residues(Sequence& sequence) {
  for (; !ends_line(byte_) && byte_ != ';'; advance()) {
    if (const std::uint8_t code = scoring_.code_of[byte_]; code != kNoCode) {
      if (sequence.residues.size() == longest_)
        fail(line_, sequence.name + " is longer than " + std::to_string(longest_) + " residues. Split it");
      sequence.residues.push_back(code);
    } else if (!is_blank(byte_)) {
      fail(line_, why_no_residue(byte_, scoring_.dna));
    }
  }
}

void FastaReader::fail(std::uint64_t line, const std::string& cause) const {
  throw FastaError(path_ + ':' + std::to_string(line) + ": " + cause);
}

}  // namespace dscuda
