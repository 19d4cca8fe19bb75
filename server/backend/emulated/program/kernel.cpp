#include "server/backend/emulated/program/kernel.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "common/base/cuda_error.h"
#include "server/backend/emulated/device/specification.h"
#include "server/backend/emulated/instructions/device_library.h"
#include "server/backend/emulated/program/decoder.h"

namespace dscuda::server::emulated {
namespace {

Extent extent_of(const ptx::Directive& directive) {
  const auto at = [&](std::size_t i) -> u32 {
    if (i >= directive.arguments.size()) return 1;
    return std::min<u64>(std::strtoull(directive.arguments[i].c_str(), nullptr, 0), kMaxThreadsPerBlock + 1);
  };
  return {at(0), at(1), at(2)};
}

}  // namespace

Kernel::Kernel(std::shared_ptr<const Module> module, const Symbol& entry)
    : module_(std::move(module)),
      entry_(entry),
      shared_end_(kReservedSharedBytes),
      max_threads_(kMaxThreadsPerBlock) {
  for (const ptx::Variable& parameter : entry.function->parameters) {
    const u64 offset = round_up(parameter_bytes(), alignment_of(parameter)), size = size_of(parameter);
    if (offset + size > kMaxParameterBytes) {
      throw CudaError(CUDA_ERROR_INVALID_PTX,
                      fmt::format("kernel {} has over {} bytes of parameters", name(), kMaxParameterBytes));
    }
    parameters_.push_back({static_cast<u32>(offset), static_cast<u32>(size)});
  }
  read_directives();
  reach(entry);
  while (!unsurveyed_.empty()) {
    const Symbol* symbol = unsurveyed_.back();
    unsurveyed_.pop_back();
    survey(symbol->unit, *symbol->function->body);
  }
  shared_end_ = round_up(shared_end_, dynamic_alignment_);
  max_dynamic_shared_bytes =
      static_cast<int>(kDefaultSharedBytes - std::min<u64>(static_shared_bytes(), kDefaultSharedBytes));
}

void Kernel::read_directives() {
  for (const ptx::Directive& directive : entry_.function->directives) {
    const Extent extent = extent_of(directive);
    if (directive.name == "reqntid") required_block_ = extent;
    if (directive.name == "reqntid" || directive.name == "maxntid") {
      max_threads_ = std::min<u64>(max_threads_, extent.count());
    }
    if (directive.name == "reqnctapercluster" && extent.count() > 1) needs_clusters_ = true;
  }
}

void Kernel::reach(const Symbol& symbol) {
  Routine& routine = routines_[symbol.address];
  if (routine.symbol) return;
  routine.symbol = &symbol;
  if (symbol.defined) unsurveyed_.push_back(&symbol);
}

void Kernel::survey(std::size_t unit, const ptx::Operand& operand) {
  for (const ptx::Operand& item : operand.items) survey(unit, item);
  if (operand.name.empty()) return;
  const Symbol* symbol = module_->resolve(unit, operand.name);
  if (!symbol) return;
  if (symbol->variable && symbol->variable->space == ptx::StateSpace::shared) place_shared(*symbol->variable);
  if (symbol->function && !symbol->function->is_kernel) reach(*symbol);
}

void Kernel::survey(std::size_t unit, const ptx::Block& block) {
  for (const ptx::Statement& statement : block.statements) {
    if (const auto* inner = std::get_if<ptx::Block>(&statement.node)) {
      survey(unit, *inner);
    } else if (const auto* instruction = std::get_if<ptx::Instruction>(&statement.node)) {
      for (const ptx::Operand& operand : instruction->operands) survey(unit, operand);
    } else if (const auto* variable = std::get_if<ptx::Variable>(&statement.node)) {
      if (variable->space == ptx::StateSpace::shared) place_shared(*variable);
      if (variable->space == ptx::StateSpace::local) {
        local_bytes_ = std::min(local_bytes_ + size_of(*variable), kMaxLocalBytes);
      }
    } else if (const auto* directive = std::get_if<ptx::Directive>(&statement.node)) {
      // Every indirect call names one of these.
      if ((directive->name == "callprototype" || directive->name == "calltargets") && !calls_indirectly_) {
        calls_indirectly_ = true;
        for (const Symbol* target : module_->address_taken()) reach(*target);
      }
    }
  }
}

void Kernel::place_shared(const ptx::Variable& variable) {
  if (variable.linkage == ptx::Linkage::external) {
    dynamic_alignment_ = std::max<u64>({dynamic_alignment_, alignment_of(variable), 16});
  } else if (!shared_offsets_.contains(&variable)) {
    const u64 offset = round_up(shared_end_, alignment_of(variable)), end = offset + size_of(variable);
    if (end > kSharedBytesPerMultiprocessor) {
      throw CudaError(CUDA_ERROR_INVALID_PTX,
                      fmt::format("kernel {} uses over {} bytes of shared memory", name(), kMaxSharedBytes));
    }
    shared_offsets_[&variable] = offset;
    shared_end_ = end;
  }
}

u32 Kernel::static_shared_bytes() const { return shared_end_ - kReservedSharedBytes; }

u32 Kernel::shared_offset(const ptx::Variable& variable) const {
  const auto found = shared_offsets_.find(&variable);
  return found == shared_offsets_.end() ? shared_end_ : found->second;
}

Routine* Kernel::routine(u64 address) {
  const auto found = routines_.find(address);
  return found == routines_.end() ? nullptr : &found->second;
}

const Code& Kernel::code(Routine& routine) {
  std::call_once(routine.decoded, [&] {
    const Symbol& symbol = *routine.symbol;
    routine.code = symbol.defined ? Decoder(*this, symbol).decode() : library_function(symbol.function->name);
  });
  return routine.code;
}

}  // namespace dscuda::server::emulated
