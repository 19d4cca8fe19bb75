#include "preprocessor/fat_binary.h"

#include <gtest/gtest.h>

#include <random>

#include "common/base/error.h"
#include "preprocessor/ptx/parser.h"
#include "tests/support/paths.h"

namespace dscuda::fat_binary {
namespace {

// Machine code for sm_75 and PTX for compute_90, compressed in one of nvcc's modes.
std::string sample(const std::string& mode) {
  return test::read_file(test::data_path("preprocessor/" + mode + ".fatbin"));
}

Bytes view(const std::string& bytes) { return std::as_bytes(std::span(bytes)); }

TEST(FatBinary, ReadsEachOfNvccsCompressionModes) {
  for (const auto& mode :
       {std::pair{"none", Compression::none}, {"speed", Compression::lz4}, {"size", Compression::zstd}}) {
    SCOPED_TRACE(mode.first);
    const std::string bytes = sample(mode.first);
    EXPECT_EQ(claimed_size(view(bytes).first(kHeaderSize)), bytes.size());
    const std::vector<Entry> entries = read_entries(view(bytes));
    ASSERT_EQ(entries.size(), 2U);
    const bool ptx_first = entries[0].kind == ImageKind::ptx;
    const Entry &text = entries[!ptx_first], &code = entries[ptx_first];
    EXPECT_EQ(code.kind, ImageKind::machine_code);
    EXPECT_EQ(code.architecture, 75U);
    EXPECT_TRUE(extract(code).starts_with("\177ELF"));
    EXPECT_EQ(text.compression, mode.second);
    EXPECT_EQ(text.architecture, 90U);
    EXPECT_EQ(std::get<ptx::Function>(ptx::parse(extract(text)).items.at(0)).name, "sample");
  }
}

TEST(FatBinary, RefusesEveryTruncation) {
  const std::string bytes = sample("size");
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    ASSERT_THROW(read_entries(view(bytes).first(size)), Error) << size;
  }
}

TEST(FatBinary, RefusesAnImageThatMisstatesItsSize) {
  for (const char* mode : {"none", "speed", "size"}) {
    const std::string bytes = sample(mode);
    const Entry entry = read_entries(view(bytes)).back();
    for (const std::uint64_t size : {entry.image_size + 1, kMaxImageSize + 1, ~std::uint64_t{0}}) {
      EXPECT_THROW(extract({entry.kind, entry.architecture, entry.compression, entry.stored, size}), Error);
    }
  }
}

TEST(FatBinary, DamagedHeadersNeverPointOutside) {
  const std::string intact = sample("speed");
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string bytes = intact;
    bytes[random() % 80] = static_cast<char>(random());
    try {
      for (const Entry& entry : read_entries(view(bytes))) {
        ASSERT_GE(entry.stored.data(), view(bytes).data());
        ASSERT_LE(entry.stored.data() + entry.stored.size(), view(bytes).data() + bytes.size());
      }
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
}

}  // namespace
}  // namespace dscuda::fat_binary
