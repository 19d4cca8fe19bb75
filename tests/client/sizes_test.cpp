// Measuring what a program hands over by pointer: boxes and module images.
#include <elf.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <cstring>
#include <optional>
#include <random>
#include <vector>

#include "common/protocol/box.h"
#include "common/protocol/image.h"

namespace dscuda {
namespace {

TEST(Extent, SpanEndsWithTheLastRow) {
  EXPECT_EQ((Extent{10}.span(0, 0)), 10);
  EXPECT_EQ((Extent{10, 3}.span(16, 0)), 42);
  EXPECT_EQ((Extent{10, 3, 2}.span(16, 5)), 122);
  EXPECT_EQ((Extent{10, 3, 2}.bytes()), 60);
  EXPECT_EQ((Extent{10, 0, 2}.span(0, 0)), 0);
}

TEST(Extent, OverlappingRowsOrSlicesAreRefused) {
  EXPECT_THROW((Extent{10, 2}.span(9, 0)), CudaError);
  EXPECT_THROW((Extent{10, 3, 2}.span(10, 2)), CudaError);
}

TEST(Extent, SpanIsExactOrRefused) {
  std::mt19937_64 random(4);
  const auto any = [&] {
    const unsigned shift = 23 + random() % 41;
    return 1 + (random() >> shift);
  };
  int refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    const Extent extent{any(), any(), any()};
    const std::uint64_t pitch = extent.width_bytes + any(), rows = extent.height + any();
    const __uint128_t exact =
        (__uint128_t{extent.depth - 1} * rows + extent.height - 1) * pitch + extent.width_bytes;
    if (exact <= UINT64_MAX) {
      ASSERT_EQ(extent.span(pitch, rows), static_cast<std::uint64_t>(exact));
    } else {
      ASSERT_THROW(extent.span(pitch, rows), CudaError);
      ++refused;
    }
  }
  EXPECT_TRUE(refused > 0 && refused < 2000) << refused;
}

using Image = std::vector<std::byte>;

template <class T>
void append(Image& image, const T& value) {
  for (const std::byte each : bytes_of(value)) image.push_back(each);
}

// Nothing if it is refused. The image ends where readable memory does, so reading past it is a crash.
std::optional<std::size_t> measure(const Image& image) {
  constexpr std::size_t kPage = 4096;
  static std::byte* const end = [] {
    auto* pages =
        static_cast<std::byte*>(mmap(nullptr, 2 * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(pages, kPage, PROT_READ | PROT_WRITE);
    return pages + kPage;
  }();
  try {
    return protocol::image_size(std::copy_backward(image.begin(), image.end(), end), image.size());
  } catch (const CudaError& error) {
    EXPECT_EQ(error.status(), CUDA_ERROR_INVALID_IMAGE);
    return std::nullopt;
  }
}

Image ptx() {
  Image image;
  append(image, ".version 9.0");
  return image;
}

Image fat_binary() {
  Image image;
  append(image, std::uint64_t{0x00100001ba55ed50});  // Magic, version, and 16 bytes of header.
  append(image, std::uint64_t{40});
  image.resize(56);
  return image;
}

// Its contents come after its section headers.
Image elf() {
  Elf64_Ehdr header{.e_shoff = sizeof header, .e_shnum = 3};
  std::memcpy(header.e_ident, ELFMAG, SELFMAG);
  Image image;
  append(image, header);
  append(image, Elf64_Shdr{.sh_type = SHT_PROGBITS, .sh_offset = 256, .sh_size = 44});
  append(image, Elf64_Shdr{.sh_type = SHT_NOBITS, .sh_offset = 300, .sh_size = kGiB});
  append(image,
         Elf64_Shdr{.sh_type = SHT_LOPROC + 7, .sh_flags = SHF_WRITE, .sh_offset = 300, .sh_size = kGiB});
  image.resize(300);
  return image;
}

TEST(ImageSize, IgnoresWhatFollowsAndRefusesEveryTruncation) {
  for (Image image : {ptx(), fat_binary(), elf()}) {
    const std::size_t size = image.size();
    image.resize(size + 50, std::byte{'x'});
    EXPECT_EQ(measure(image), size);
    for (std::size_t cut = size; cut-- > 0;) {
      image.resize(cut);
      ASSERT_EQ(measure(image), std::nullopt) << cut << " of " << size;
    }
  }
}

TEST(ImageSize, DamagedImageIsNeverReadPastItsEnd) {
  std::mt19937_64 random(5);
  for (int trial = 0; trial < 4000; ++trial) {
    Image image = trial % 4 == 0 ? fat_binary() : elf();
    for (int i = 0; i < 3; ++i) image[random() % image.size()] ^= static_cast<std::byte>(random());
    ASSERT_LE(measure(image).value_or(0), image.size()) << "trial " << trial;
  }
}

}  // namespace
}  // namespace dscuda
