#include "common/protocol/image.h"

#include <elf.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "common/base/cuda_error.h"

namespace dscuda::protocol {
namespace {

struct FatBinaryHeader {
  std::uint32_t magic;
  std::uint16_t version;
  std::uint16_t header_bytes;
  std::uint64_t body_bytes;
};
constexpr char kFatBinaryMagic[] = "\x50\xed\x55\xba";

class Measure {
 public:
  Measure(const std::byte* start, std::size_t limit) : start_(start), limit_(limit) {}

  bool starts_with(const char* magic) const {
    return limit_ >= 4 && std::strncmp(reinterpret_cast<const char*>(start_), magic, 4) == 0;
  }

  void cover(std::uint64_t offset, std::uint64_t bytes) {
    if (offset > limit_ || bytes > limit_ - offset) {
      throw CudaError(CUDA_ERROR_INVALID_IMAGE,
                      fmt::format("a module image is damaged, or longer than the limit of {} bytes", limit_));
    }
    size_ = std::max(size_, offset + bytes);
  }

  template <class T>
  T read(std::uint64_t offset) {
    cover(offset, sizeof(T));
    T value;
    std::memcpy(&value, start_ + offset, sizeof value);
    return value;
  }

  std::size_t size() const { return size_; }

 private:
  const std::byte* start_;
  std::size_t limit_;
  std::size_t size_ = 0;
};

void cover_elf(Measure& image) {
  const auto header = image.read<Elf64_Ehdr>(0);
  image.cover(header.e_phoff, std::uint64_t{header.e_phnum} * header.e_phentsize);
  if (header.e_shoff == 0) return;
  const std::uint64_t sections =
      header.e_shnum ? header.e_shnum : image.read<Elf64_Shdr>(header.e_shoff).sh_size;
  for (std::uint64_t i = 0; i < sections; ++i) {
    const auto section = image.read<Elf64_Shdr>(header.e_shoff + i * sizeof(Elf64_Shdr));
    // Sections that take no room in the file are writable: variables, shared and local memory.
    const bool maybe_empty = section.sh_type >= SHT_LOPROC && (section.sh_flags & SHF_WRITE) != 0;
    if (section.sh_type != SHT_NOBITS && !maybe_empty) image.cover(section.sh_offset, section.sh_size);
  }
}

}  // namespace

std::size_t image_size(const std::byte* start, std::size_t limit) {
  Measure image(start, limit);
  if (image.starts_with(kFatBinaryMagic)) {
    const auto header = image.read<FatBinaryHeader>(0);
    image.cover(header.header_bytes, header.body_bytes);
  } else if (image.starts_with(ELFMAG)) {
    cover_elf(image);
  } else {
    image.cover(strnlen(reinterpret_cast<const char*>(start), limit), 1);
  }
  return image.size();
}

}  // namespace dscuda::protocol
