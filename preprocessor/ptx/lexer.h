// Splits PTX into tokens, on demand, so that a module's tokens are never all in memory.
#pragma once

#include <string_view>

#include "common/base/error.h"
#include "preprocessor/ptx/syntax.h"

namespace dscuda::ptx {

class SyntaxError : public Error {
 public:
  SyntaxError(Position position, const std::string& cause);
  Position position() const { return position_; }

 private:
  Position position_;
};

struct Token {
  enum class Kind { end, identifier, keyword, number, string, punctuation };
  Kind kind = Kind::end;
  std::string_view text;  // As written: a keyword has its dot and a string its quotes.
  Position position;
};

class Lexer {
 public:
  explicit Lexer(std::string_view text) : text_(text) {}
  Token next();

 private:
  char at(std::size_t index) const { return index < text_.size() ? text_[index] : '\0'; }
  Position position() const;
  void skip_blanks();
  void skip_word();
  void skip_number();
  void skip_string();

  std::string_view text_;
  std::size_t cursor_ = 0;
  std::size_t line_start_ = 0;
  std::uint32_t line_ = 1;
};

}  // namespace dscuda::ptx
