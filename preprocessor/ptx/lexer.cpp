#include "preprocessor/ptx/lexer.h"

#include <fmt/core.h>

#include <algorithm>

namespace dscuda::ptx {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_word(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || is_digit(c) || c == '_' || c == '$';
}

}  // namespace

SyntaxError::SyntaxError(Position position, const std::string& cause)
    : Error(ErrorKind::failed,
            fmt::format("PTX line {}, column {}: {}", position.line, position.column, cause)),
      position_(position) {}

Position Lexer::position() const {
  return {line_, static_cast<std::uint32_t>(cursor_ - line_start_ + 1), static_cast<std::uint32_t>(cursor_)};
}

void Lexer::skip_blanks() {
  std::optional<Position> open_comment;
  while (cursor_ < text_.size()) {
    const char c = text_[cursor_];
    if (c == '\n') {
      ++line_;
      line_start_ = ++cursor_;
    } else if (open_comment && c == '*' && at(cursor_ + 1) == '/') {
      open_comment.reset();
      cursor_ += 2;
    } else if (open_comment || c == ' ' || c == '\t' || c == '\r' || c == '\f' || c == '\v') {
      ++cursor_;
    } else if (c == '/' && at(cursor_ + 1) == '/') {
      cursor_ = std::min(text_.find('\n', cursor_), text_.size());
    } else if (c == '/' && at(cursor_ + 1) == '*') {
      open_comment = position();
      cursor_ += 2;
    } else {
      return;
    }
  }
  if (open_comment) throw SyntaxError(*open_comment, "this comment never ends");
}

void Lexer::skip_word() {
  while (is_word(at(cursor_))) ++cursor_;
}

void Lexer::skip_number() {
  const bool decimal = at(cursor_) != '0' || !is_word(at(cursor_ + 1)) || at(cursor_ + 1) == 'e';
  skip_word();
  if (!decimal) return;
  if (at(cursor_) == '.') {
    ++cursor_;
    skip_word();
  }
  const char last = text_[cursor_ - 1];
  if ((last == 'e' || last == 'E') && (at(cursor_) == '+' || at(cursor_) == '-')) {
    ++cursor_;
    skip_word();
  }
}

void Lexer::skip_string() {
  const Position start = position();
  for (++cursor_; at(cursor_) != '"'; ++cursor_) {
    if (at(cursor_) == '\\') ++cursor_;
    if (at(cursor_) == '\n' || cursor_ >= text_.size()) throw SyntaxError(start, "this string never ends");
  }
  ++cursor_;
}

Token Lexer::next() {
  skip_blanks();
  Token token{Token::Kind::end, {}, position()};
  if (cursor_ >= text_.size()) return token;
  const std::size_t start = cursor_;
  const char c = text_[cursor_], following = at(cursor_ + 1);
  if (is_digit(c)) {
    token.kind = Token::Kind::number;
    skip_number();
  } else if (is_word(c) || (c == '%' && is_word(following))) {
    token.kind = Token::Kind::identifier;
    ++cursor_;
    skip_word();
  } else if (c == '.' && is_word(following)) {
    token.kind = Token::Kind::keyword;
    ++cursor_;
    skip_word();
    while (at(cursor_) == ':' && at(cursor_ + 1) == ':') {
      cursor_ += 2;
      skip_word();
    }
  } else if (c == '"') {
    token.kind = Token::Kind::string;
    skip_string();
  } else if (std::string_view("{}[]()<>,;:@!|&^~+-*/%=").find(c) != std::string_view::npos) {
    token.kind = Token::Kind::punctuation;
    cursor_ += (c == '<' || c == '>') && following == c ? 2 : 1;
  } else {
    throw SyntaxError(token.position, fmt::format("stray byte 0x{:02x}", static_cast<unsigned char>(c)));
  }
  token.text = text_.substr(start, cursor_ - start);
  return token;
}

}  // namespace dscuda::ptx
