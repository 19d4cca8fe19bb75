#include "server/backend/emulated/program/module.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "common/base/cuda_error.h"
#include "preprocessor/ptx/parser.h"
#include "server/backend/emulated/program/literal.h"

namespace dscuda::server::emulated {
namespace {

using Kind = ptx::Operand::Kind;

constexpr u64 kMaxVariableBytes = u64{1} << 40;
constexpr u64 kMaxAlignment = 4096;

[[noreturn]] void reject(const ptx::Variable& variable, std::string_view cause) {
  throw CudaError(CUDA_ERROR_INVALID_PTX,
                  fmt::format("PTX line {}: variable {} {}", variable.position.line, variable.name, cause));
}

Type type_of(const ptx::Variable& variable) {
  const auto type = type_named(variable.type);
  if (!type) reject(variable, fmt::format("has the type .{}, which the emulator lacks", variable.type));
  return *type;
}

// The size of an element whose first `dimension` indices are fixed.
u64 size_from(const ptx::Variable& variable, std::size_t dimension) {
  u64 size =
      size_of(type_of(variable)) * (dimension > variable.dimensions.size() ? 1 : variable.vector_width);
  for (std::size_t i = dimension; i < variable.dimensions.size(); ++i) {
    u64 extent = variable.dimensions[i];
    if (extent == 0 && variable.initializer) extent = variable.initializer->items.size();
    if (__builtin_mul_overflow(size, extent, &size) || size > kMaxVariableBytes) {
      reject(variable, "is too large");
    }
  }
  return size;
}

bool needs_storage(const Symbol& symbol) {
  return symbol.variable && symbol.defined && type_named(symbol.variable->type) &&
         (symbol.variable->space == ptx::StateSpace::global ||
          symbol.variable->space == ptx::StateSpace::constant);
}

bool is_managed(const ptx::Variable& variable) {
  return std::count(variable.attributes.begin(), variable.attributes.end(), "managed") > 0;
}

bool is_strong(const Symbol& symbol) {
  const ptx::Linkage linkage = symbol.variable ? symbol.variable->linkage : symbol.function->linkage;
  return symbol.defined && linkage != ptx::Linkage::weak && linkage != ptx::Linkage::common;
}

}  // namespace

u64 size_of(const ptx::Variable& variable) { return size_from(variable, 0); }

u64 alignment_of(const ptx::Variable& variable) {
  if (variable.alignment > kMaxAlignment)
    reject(variable, fmt::format("is aligned to over {} bytes", kMaxAlignment));
  return std::max<u64>(variable.alignment, size_of(type_of(variable)) * variable.vector_width);
}

Module::Module(const std::vector<std::string>& texts) : unit_names_(texts.size()) {
  for (const std::string& text : texts) {
    if (units_.emplace_back(ptx::parse(text)).address_size != 64) {
      throw CudaError(CUDA_ERROR_INVALID_PTX,
                      "the PTX lacks '.address_size 64'; 32-bit code is not supported");
    }
  }
  for (std::size_t unit = 0; unit < units_.size(); ++unit) {
    for (const auto& item : units_[unit].items) {
      if (const auto* variable = std::get_if<ptx::Variable>(&item)) {
        declare({variable, nullptr, unit, variable->linkage != ptx::Linkage::external}, variable->name,
                variable->linkage);
      } else if (const auto* function = std::get_if<ptx::Function>(&item)) {
        declare({nullptr, function, unit, function->body.has_value(), kFunctionWindow + 16 * symbols_.size()},
                function->name, function->linkage);
      }
    }
  }
  for (const Symbol& symbol : symbols_) {
    if (symbol.function && symbol.function->body) note_addresses(symbol.unit, *symbol.function->body);
    if (symbol.variable && symbol.variable->initializer)
      note_addresses(symbol.unit, *symbol.variable->initializer);
  }
}

void Module::declare(const Symbol& symbol, const std::string& name, ptx::Linkage linkage) {
  // Each unit has its own view of dynamic shared memory, with its own alignment.
  const bool dynamic_shared = symbol.variable && symbol.variable->space == ptx::StateSpace::shared &&
                              symbol.variable->dimensions == std::vector<u64>{0};
  const bool internal = linkage == ptx::Linkage::internal || dynamic_shared;
  Symbol*& known = (internal ? unit_names_[symbol.unit] : linked_names_)[name];
  if (!known) {
    known = &symbols_.emplace_back(symbol);
  } else if (is_strong(*known) && is_strong(symbol)) {
    throw CudaError(CUDA_ERROR_INVALID_PTX, fmt::format("{} is defined more than once", name));
  } else if (is_strong(symbol) || (symbol.defined && !known->defined)) {
    const u64 address = known->function && symbol.function ? known->address : symbol.address;
    *known = symbol;
    known->address = address;
  }
}

const Symbol* Module::resolve(std::size_t unit, const std::string& name) const {
  const auto own = unit_names_[unit].find(name);
  const Symbol* symbol = own == unit_names_[unit].end() ? nullptr : own->second;
  if (symbol && (symbol->defined || symbol->variable)) return symbol;
  const auto linked = linked_names_.find(name);
  return linked == linked_names_.end() ? symbol : linked->second;
}

const Symbol* Module::find(const std::string& name) const {
  if (const auto linked = linked_names_.find(name);
      linked != linked_names_.end() && linked->second->defined) {
    return linked->second;
  }
  for (std::size_t unit = 0; unit < units_.size(); ++unit) {
    if (const Symbol* symbol = resolve(unit, name); symbol && symbol->defined) return symbol;
  }
  return nullptr;
}

void Module::note_addresses(std::size_t unit, const ptx::Operand& operand) {
  for (const ptx::Operand& item : operand.items) note_addresses(unit, item);
  if (operand.name.empty() || operand.name[0] == '%') return;
  const Symbol* symbol = resolve(unit, operand.name);
  if (symbol && symbol->function && !symbol->function->is_kernel) address_taken_.push_back(symbol);
}

void Module::note_addresses(std::size_t unit, const ptx::Block& block) {
  for (const ptx::Statement& statement : block.statements) {
    if (const auto* inner = std::get_if<ptx::Block>(&statement.node)) note_addresses(unit, *inner);
    const auto* instruction = std::get_if<ptx::Instruction>(&statement.node);
    if (!instruction || instruction->opcode == "call") continue;
    for (const ptx::Operand& operand : instruction->operands) note_addresses(unit, operand);
  }
}

u64 Module::evaluate(const Symbol& owner, const ptx::Operand& value) const {
  if (const auto bits = literal_bits(value, type_of(*owner.variable))) return *bits;
  if (value.kind == Kind::masked && value.value != 0) {
    return (evaluate(owner, value.items[0]) & value.value) >> std::countr_zero(value.value);
  }
  const Symbol* target = resolve(owner.unit, value.name);
  if (!target || target->address == 0)
    reject(*owner.variable, "has an initializer that names nothing defined");
  return target->address + value.value;
}

// Returns the offset of whatever follows `value` in its list.
u64 Module::initialize(const Symbol& symbol, const ptx::Operand& value, std::size_t dimension,
                       u64 offset) const {
  const ptx::Variable& variable = *symbol.variable;
  if (value.kind == Kind::vector) {
    u64 next = offset;
    for (const ptx::Operand& item : value.items) next = initialize(symbol, item, dimension + 1, next);
    return offset + size_from(variable, dimension);
  }
  const u64 bits = evaluate(symbol, value), size = size_of(type_of(variable));
  if (offset + size > size_of(variable)) reject(variable, "has too many initializers");
  std::memcpy(host_pointer(symbol.address + offset), &bits, std::min(size, sizeof bits));
  return offset + size;
}

void Module::place_variables(AddressSpace& memory) {
  // A managed variable has pages to itself, so that it can be mirrored without its neighbours.
  const u64 page = sysconf(_SC_PAGESIZE);
  u64 total = 0;
  for (Symbol& symbol : symbols_) {
    if (!needs_storage(symbol)) continue;
    const u64 step = is_managed(*symbol.variable) ? page : 16, size = size_of(*symbol.variable);
    symbol.address = round_up(total, std::max(step, alignment_of(*symbol.variable)));
    total = symbol.address + round_up(std::max<u64>(size, 1), step);
    require(total <= kMaxVariableBytes, CUDA_ERROR_OUT_OF_MEMORY);
    if (symbol.variable->space == ptx::StateSpace::constant) constant_bytes_ += size;
  }
  if (total == 0) return;
  storage_ = memory.allocate(round_up(total, page), AddressSpace::Use::internal);
  for (Symbol& symbol : symbols_) {
    if (needs_storage(symbol)) symbol.address += storage_;
  }
  for (const Symbol& symbol : symbols_) {
    if (needs_storage(symbol) && symbol.variable->initializer)
      initialize(symbol, *symbol.variable->initializer, 0, 0);
  }
}

void Module::free_variables(AddressSpace& memory) {
  if (storage_ != 0) memory.free(std::exchange(storage_, 0), AddressSpace::Use::internal);
}

}  // namespace dscuda::server::emulated
