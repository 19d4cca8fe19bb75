// NVIDIA's assembler on what the slicing pass makes of every test program and workload.
#include <elf.h>
#include <gtest/gtest.h>

#include <cstring>
#include <set>

#include "preprocessor/fat_binary.h"
#include "preprocessor/slicing/pass.h"
#include "preprocessor/slicing/slice.h"
#include "tests/preprocessor/call_forms.h"
#include "tests/support/paths.h"
#include "tests/support/subprocess.h"

namespace dscuda::test {
namespace {

namespace fs = std::filesystem;

void add_ptx_in(const fs::path& program, std::map<std::string, std::string>& names) {
  const std::string file = read_file(program);
  constexpr std::string_view kStart("\x50\xed\x55\xba\x01\x00\x10\x00", 8);
  for (auto at = file.find(kStart); at != std::string::npos; at = file.find(kStart, at + 1)) {
    for (const auto& entry : fat_binary::read_entries(std::as_bytes(std::span(file)).subspan(at))) {
      if (entry.kind == fat_binary::ImageKind::ptx)
        names.emplace(fat_binary::extract(entry), program.filename());
    }
  }
}

// The name of a program for each text.
std::map<std::string, std::string> all_ptx() {
  std::map<std::string, std::string> names{{kCallForms, "call forms"}};
  for (const auto& file : fs::directory_iterator(data_path("programs"))) add_ptx_in(file, names);
  for (const auto& file : fs::directory_iterator(bin_path(""))) {
    if (file.path().filename().string().starts_with("dscuda-")) add_ptx_in(file, names);
  }
  return names;
}

template <class T>
T read(const std::string& file, std::size_t offset) {
  T value;
  std::memcpy(&value, file.substr(offset, sizeof value).data(), sizeof value);
  return value;
}

// For each function, how often it has FMUL, FADD, FFMA, DMUL, DADD and DFMA. An instruction is 16 bytes,
// whose low nine bits name the operation.
using Arithmetic = std::map<std::string, std::map<unsigned, unsigned>>;

Arithmetic arithmetic_in(const std::string& cubin) {
  const std::set<unsigned> counted{0x20, 0x21, 0x23, 0x28, 0x29, 0x2b};
  const auto header = read<Elf64_Ehdr>(cubin, 0);
  const auto section = [&](unsigned i) {
    return read<Elf64_Shdr>(cubin, header.e_shoff + i * sizeof(Elf64_Shdr));
  };
  Arithmetic functions;
  for (unsigned i = 0; i < header.e_shnum; ++i) {
    const std::string name = &cubin.at(section(header.e_shstrndx).sh_offset + section(i).sh_name);
    if (!name.starts_with(".text.")) continue;
    auto& counts = functions[name.substr(6)];
    for (std::size_t at = 0; at < section(i).sh_size; at += 16) {
      const unsigned operation = read<std::uint16_t>(cubin, section(i).sh_offset + at) & 0x1ff;
      if (counted.contains(operation)) ++counts[operation];
    }
  }
  return functions;
}

class Ptxas : public testing::TestWithParam<unsigned> {
 protected:
  Outcome assemble(const std::string& text, bool relocatable) {
    write_file(folder_ / "in.ptx", text);
    std::vector<std::string> command{DSCUDA_PTXAS, "-arch=sm_" + std::to_string(GetParam()),
                                     folder_ / "in.ptx", "-o", folder_ / "out"};
    if (relocatable) command.emplace_back("--compile-only");
    return run(command, {}, 5 * kPatience);
  }

  Arithmetic arithmetic() const { return arithmetic_in(read_file(folder_ / "out")); }

 private:
  TempDir folder_;
};

TEST_P(Ptxas, AcceptsEveryRewrittenModuleAndFusesAsBefore) {
  if (!fs::exists(DSCUDA_PTXAS)) GTEST_SKIP() << "there is no " DSCUDA_PTXAS;
  unsigned twins = 0, with_arithmetic = 0;
  for (const auto& [text, program] : all_ptx()) {
    SCOPED_TRACE(program);
    const slicing::SlicedModule sliced =
        slicing::slice_module(std::as_bytes(std::span(text)), {GetParam(), true}, false);
    EXPECT_FALSE(sliced.obstacles.of_module);
    if (sliced.image.empty()) continue;
    const bool relocatable = assemble(text, false).status != 0;
    if (relocatable) {
      ASSERT_EQ(assemble(text, true).status, 0);
    }
    const Arithmetic before = arithmetic();
    const Outcome outcome = assemble(sliced.image, relocatable);
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    const Arithmetic after = arithmetic();
    for (const auto& [name, counts] : before) {
      EXPECT_EQ(after.at(name), counts) << name;
      const auto twin = after.find(slicing::twin_of(name));
      if (twin == after.end()) continue;
      EXPECT_EQ(twin->second, counts) << twin->first;
      ++twins;
      with_arithmetic += !counts.empty();
    }
  }
  EXPECT_GT(twins, 100U);
  EXPECT_GT(with_arithmetic, 5U);
}

INSTANTIATE_TEST_SUITE_P(Architectures, Ptxas, testing::Values(75, 90), testing::PrintToStringParamName());

}  // namespace
}  // namespace dscuda::test
