// PTX as a plain tree. It records what was written and where, and gives no instruction a meaning,
// so PTX newer than this code still parses. Keywords are stored without their leading dot.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace dscuda::ptx {

struct Position {
  std::uint32_t line = 1;
  std::uint32_t column = 1;
  std::uint32_t offset = 0;  // In bytes from the start of the text.
};

// An instruction's operand or a variable's initializer. Integer expressions are already folded.
struct Operand {
  enum class Kind : std::uint8_t {
    name,     // %r1, %tid.x, table+8: `name`, and the offset in `value`.
    integer,  // `value`.
    float32,  // 0f3F800000: the bits in `value`.
    float64,  // 1.5 or 0d...: the bits in `value`.
    address,  // [items]
    vector,   // {items}
    list,     // (items), as in a call.
    pair,     // items[0]|items[1]
    generic,  // generic(name)+value
    masked,   // value(items[0]): the byte of an address that the mask selects.
  };
  Kind kind = Kind::integer;
  bool negated = false;  // !%p1
  std::uint64_t value = 0;
  std::string name;
  std::vector<Operand> items;
};

struct Instruction {
  Position position;
  std::optional<Operand> guard;
  std::string opcode;                  // "ld"
  std::vector<std::string> modifiers;  // "global", "v2", "f32"
  std::vector<Operand> operands;
};

enum class Linkage : std::uint8_t { internal, visible, external, weak, common };
enum class StateSpace : std::uint8_t { reg, param, local, shared, global, constant, texture };

struct Variable {
  Position position;
  Linkage linkage = Linkage::internal;
  StateSpace space = StateSpace::reg;
  std::string type;
  std::string name;
  std::uint64_t alignment = 0;  // Zero when not stated.
  unsigned vector_width = 1;
  std::optional<std::uint64_t> name_count;  // %r<5> declares %r0 to %r4.
  std::vector<std::uint64_t> dimensions;    // Zero stands for [].
  std::vector<std::string> attributes;      // "managed"; a parameter's "ptr" and what follows it.
  std::optional<Operand> initializer;
};

struct Label {
  Position position;
  std::string name;
};

// Any other directive, such as .loc, .pragma or .maxntid. The arguments are its tokens as written,
// less commas. A .section has two: its name and its whole body.
struct Directive {
  Position position;
  std::string name;
  std::vector<std::string> arguments;
};

struct Statement;

// Braces, which scope the names declared inside.
struct Block {
  Position position;
  std::vector<Statement> statements;
};

struct Statement {
  std::variant<Instruction, Label, Variable, Directive, Block> node;
};

struct Function {
  Position position;
  Linkage linkage = Linkage::internal;
  bool is_kernel = false;
  std::string name;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  std::vector<Directive> directives;
  std::optional<Block> body;  // Absent from a declaration.
};

struct Module {
  unsigned version_major = 0;
  unsigned version_minor = 0;
  std::vector<std::string> targets;  // "sm_90a", "debug"
  unsigned architecture = 0;         // 90
  unsigned address_size = 32;
  std::vector<std::variant<Variable, Function, Directive>> items;
};

}  // namespace dscuda::ptx
