// A kernel and the functions it can reach. Shared variables lie at different offsets in each
// kernel, so each decodes its own copy of a function, the first time a thread calls it.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "server/backend/emulated/program/module.h"

namespace dscuda::server::emulated {

struct Routine {
  const Symbol* symbol = nullptr;
  std::once_flag decoded;
  Code code;
};

struct Extent {
  u32 x = 1, y = 1, z = 1;

  u64 count() const { return u64{x} * y * z; }
  bool operator==(const Extent&) const = default;
};

class Kernel {
 public:
  Kernel(std::shared_ptr<const Module> module, const Symbol& entry);

  const Module& module() const { return *module_; }
  const std::string& name() const { return entry_.function->name; }
  unsigned architecture() const { return module_->architecture(entry_.unit); }

  const std::vector<Slot>& parameters() const { return parameters_; }
  u32 parameter_bytes() const {
    return parameters_.empty() ? 0 : parameters_.back().offset + parameters_.back().size;
  }
  u32 local_bytes() const { return local_bytes_; }

  // Shared memory holds the reserved bytes, then static variables, then the dynamic part.
  u32 static_shared_bytes() const;
  u32 shared_offset(const ptx::Variable& variable) const;

  u32 max_threads() const { return max_threads_; }
  const std::optional<Extent>& required_block() const { return required_block_; }
  bool needs_clusters() const { return needs_clusters_; }

  const Code& entry_code() { return code(*routine(entry_.address)); }
  const Code& code(Routine& routine);
  // Null if no function that this kernel can reach has the address.
  Routine* routine(u64 address);

  // What cuFuncSetAttribute sets.
  std::atomic<int> max_dynamic_shared_bytes = 0;
  std::atomic<int> preferred_carveout = -1;

 private:
  void reach(const Symbol& symbol);
  void survey(std::size_t unit, const ptx::Block& block);
  void survey(std::size_t unit, const ptx::Operand& operand);
  void place_shared(const ptx::Variable& variable);
  void read_directives();

  std::shared_ptr<const Module> module_;
  const Symbol& entry_;
  std::vector<Slot> parameters_;
  std::unordered_map<u64, Routine> routines_;
  std::vector<const Symbol*> unsurveyed_;
  bool calls_indirectly_ = false;
  std::map<const ptx::Variable*, u32> shared_offsets_;
  u32 shared_end_;
  u32 dynamic_alignment_ = 1;
  u32 local_bytes_ = 0;
  u32 max_threads_;
  std::optional<Extent> required_block_;
  bool needs_clusters_ = false;
};

}  // namespace dscuda::server::emulated
