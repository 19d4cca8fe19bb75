// A loaded module: its translation units' syntax, their names resolved, and their variables.
#pragma once

#include <deque>
#include <string>
#include <unordered_map>
#include <vector>

#include "preprocessor/ptx/syntax.h"
#include "server/backend/emulated/device/address_space.h"
#include "server/backend/emulated/program/code.h"

namespace dscuda::server::emulated {

// A variable or a function at module scope.
struct Symbol {
  const ptx::Variable* variable = nullptr;
  const ptx::Function* function = nullptr;
  std::size_t unit = 0;
  bool defined = false;
  u64 address = 0;  // Of a function, or of a global or constant variable.
};

// These throw CudaError for an unknown type or an impossible size.
u64 size_of(const ptx::Variable& variable);
u64 alignment_of(const ptx::Variable& variable);

class Module {
 public:
  // Throws CudaError or Error, with an explanation.
  explicit Module(const std::vector<std::string>& texts);
  Module(const Module&) = delete;

  // Linking needs no memory, so variables get theirs in a step of its own.
  void place_variables(AddressSpace& memory);
  void free_variables(AddressSpace& memory);

  // A name as `unit` sees it, and as the host does. Null if unknown.
  const Symbol* resolve(std::size_t unit, const std::string& name) const;
  const Symbol* find(const std::string& name) const;

  unsigned architecture(std::size_t unit) const { return units_[unit].architecture; }
  u64 constant_bytes() const { return constant_bytes_; }

  // The functions that an indirect call might reach.
  const std::vector<const Symbol*>& address_taken() const { return address_taken_; }

 private:
  using Names = std::unordered_map<std::string, Symbol*>;

  void declare(const Symbol& symbol, const std::string& name, ptx::Linkage linkage);
  void note_addresses(std::size_t unit, const ptx::Operand& operand);
  void note_addresses(std::size_t unit, const ptx::Block& block);
  u64 evaluate(const Symbol& owner, const ptx::Operand& value) const;
  u64 initialize(const Symbol& symbol, const ptx::Operand& value, std::size_t dimension, u64 offset) const;

  std::vector<ptx::Module> units_;
  std::deque<Symbol> symbols_;
  std::vector<Names> unit_names_;
  Names linked_names_;
  std::vector<const Symbol*> address_taken_;
  u64 storage_ = 0;
  u64 constant_bytes_ = 0;
};

}  // namespace dscuda::server::emulated
