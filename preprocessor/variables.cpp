#include "preprocessor/variables.h"

#include <elf.h>

#include <algorithm>
#include <cstring>

#include "preprocessor/fat_binary.h"
#include "preprocessor/ptx/parser.h"

namespace dscuda {
namespace {

constexpr unsigned kCudaObjectSymbol = 13;  // Takes the place of STT_OBJECT in relocatable code.

bool is_compiler_constant(std::string_view name) {
  constexpr std::string_view kPrefixes[] = {"__unnamed_", "__cudart_", "__const_$", "__const$", "__ocg_const",
                                            "_ZTV",       "_ZTT",      "_ZTC",      "_ZTI",     "_ZTS"};
  return name.find("$str") != std::string_view::npos ||
         std::any_of(std::begin(kPrefixes), std::end(kPrefixes),
                     [&](std::string_view prefix) { return name.starts_with(prefix); });
}

bool is_heap_function(std::string_view name) {
  return name == "malloc" || name == "free" || name.find("aligned_device_malloc") != std::string_view::npos;
}

void add(ModuleVariables& variables, std::string_view name, bool writable, bool local) {
  if (is_compiler_constant(name)) return;
  const auto [entry, fresh] = variables.by_name.try_emplace(std::string(name));
  entry->second.writable |= writable;
  entry->second.ambiguous |= local && !fresh;
}

void add_declared(const ptx::Variable& variable, ModuleVariables& variables) {
  const bool global = variable.space == ptx::StateSpace::global;
  const bool opaque = variable.type.ends_with("ref");  // texref, surfref, samplerref
  if ((global || variable.space == ptx::StateSpace::constant) && !opaque &&
      variable.linkage != ptx::Linkage::external) {
    add(variables, variable.name, global, variable.linkage == ptx::Linkage::internal);
  }
}

void add_declared(const ptx::Block& block, ModuleVariables& variables) {
  for (const ptx::Statement& statement : block.statements) {
    if (const auto* variable = std::get_if<ptx::Variable>(&statement.node))
      add_declared(*variable, variables);
    if (const auto* inner = std::get_if<ptx::Block>(&statement.node)) add_declared(*inner, variables);
  }
}

class Cubin {
 public:
  explicit Cubin(std::string_view file) : file_(file), header_(read<Elf64_Ehdr>(file, 0)) {
    if (header_.e_ident[EI_CLASS] != ELFCLASS64 || header_.e_shoff == 0) reject();
    names_ = contents(section(header_.e_shstrndx == SHN_XINDEX ? section(0).sh_link : header_.e_shstrndx));
  }

  void add_variables(ModuleVariables& variables) const {
    const std::uint64_t count = header_.e_shnum != 0 ? header_.e_shnum : section(0).sh_size;
    for (std::uint64_t i = 0; i < count; ++i) {
      if (section(i).sh_type == SHT_SYMTAB) return add_symbols(section(i), variables);
    }
    reject();
  }

 private:
  [[noreturn]] static void reject() {
    throw Error(ErrorKind::failed, "a cubin's symbol table is unreadable");
  }

  static std::string_view part(std::string_view bytes, std::uint64_t offset, std::uint64_t size) {
    if (offset > bytes.size() || size > bytes.size() - offset) reject();
    return bytes.substr(offset, size);
  }

  template <class T>
  static T read(std::string_view table, std::uint64_t index) {
    T value;
    std::memcpy(&value, part(table, index * sizeof value, sizeof value).data(), sizeof value);
    return value;
  }

  static std::string_view text_at(std::string_view strings, std::uint64_t offset) {
    const std::size_t end = strings.find('\0', offset);
    if (end == std::string_view::npos) reject();
    return strings.substr(offset, end - offset);
  }

  Elf64_Shdr section(std::uint64_t index) const {
    return read<Elf64_Shdr>(part(file_, header_.e_shoff, file_.size() - header_.e_shoff), index);
  }

  std::string_view contents(const Elf64_Shdr& of) const { return part(file_, of.sh_offset, of.sh_size); }

  void add_symbols(const Elf64_Shdr& table, ModuleVariables& variables) const {
    const std::string_view symbols = contents(table);
    const std::string_view strings = contents(section(table.sh_link));
    for (std::size_t i = 0; i < symbols.size() / sizeof(Elf64_Sym); ++i) {
      const auto symbol = read<Elf64_Sym>(symbols, i);
      const std::string_view name = text_at(strings, symbol.st_name);
      const unsigned type = ELF64_ST_TYPE(symbol.st_info);
      if (symbol.st_shndx == SHN_UNDEF) {
        variables.uses_heap |= is_heap_function(name);
      } else if ((type == STT_OBJECT || type == kCudaObjectSymbol) && symbol.st_size > 0) {
        if (symbol.st_shndx == SHN_XINDEX) reject();
        const std::string_view home = symbol.st_shndx >= SHN_LORESERVE
                                          ? ".nv.global"
                                          : text_at(names_, section(symbol.st_shndx).sh_name);
        const bool writable = home.starts_with(".nv.global") || home.starts_with(".nv.managed");
        // Bank 0 holds a kernel's parameters.
        if (writable || (home.starts_with(".nv.constant") && !home.starts_with(".nv.constant0"))) {
          add(variables, name, writable, ELF64_ST_BIND(symbol.st_info) == STB_LOCAL);
        }
      }
    }
  }

  std::string_view file_;
  Elf64_Ehdr header_;
  std::string_view names_;
};

// Machine code of the target's own family, else the newest PTX that it can compile, else the oldest.
int preference(const fat_binary::Entry& entry, LoadTarget target) {
  constexpr int kRank = 1 << 16;
  const int architecture = static_cast<int>(entry.architecture % kRank);
  const bool old_enough = entry.architecture <= target.architecture;
  if (entry.kind == fat_binary::ImageKind::ptx)
    return old_enough ? kRank + architecture : kRank - architecture;
  const bool runs = entry.kind == fat_binary::ImageKind::machine_code && target.runs_machine_code &&
                    old_enough && entry.architecture / 10 == target.architecture / 10;
  return runs ? 2 * kRank + architecture : 0;
}

ModuleVariables list_plain(std::string_view image) {
  ModuleVariables variables;
  if (image.starts_with(ELFMAG)) {
    Cubin(image).add_variables(variables);
  } else {
    add_ptx_variables(image.substr(0, image.find('\0')), variables);
  }
  return variables;
}

}  // namespace

void add_ptx_variables(std::string_view text, ModuleVariables& variables) {
  const ptx::Module module = ptx::parse(text);
  for (const auto& item : module.items) {
    if (const auto* variable = std::get_if<ptx::Variable>(&item)) add_declared(*variable, variables);
    if (const auto* function = std::get_if<ptx::Function>(&item)) {
      if (function->body) add_declared(*function->body, variables);
      variables.uses_heap |= function->linkage == ptx::Linkage::external && is_heap_function(function->name);
    }
  }
}

ModuleVariables list_variables(Bytes image, LoadTarget target) {
  if (!fat_binary::has_magic(image))
    return list_plain({reinterpret_cast<const char*>(image.data()), image.size()});

  const std::vector<fat_binary::Entry> entries = fat_binary::read_entries(image);
  int best = 0;
  for (const fat_binary::Entry& entry : entries) best = std::max(best, preference(entry, target));
  if (best == 0) throw Error(ErrorKind::failed, "the fat binary holds no readable image for this GPU");

  // Images such as sm_90 and sm_90a tie, and the driver may have taken either.
  ModuleVariables all;
  for (const fat_binary::Entry& entry : entries) {
    if (preference(entry, target) != best) continue;
    ModuleVariables some = list_plain(fat_binary::extract(entry));
    all.by_name.merge(some.by_name);
    all.uses_heap |= some.uses_heap;
  }
  return all;
}

}  // namespace dscuda
