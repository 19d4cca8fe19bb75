#include "server/module_cache.h"

#include <algorithm>
#include <fstream>

#include "common/base/cuda_error.h"
#include "common/base/replace_file.h"
#include "common/protocol/limits.h"

namespace dscuda::server {

namespace fs = std::filesystem;

constexpr const char* kDerived = ".d1";  // The content, then its digest.
constexpr std::size_t kShares = 64;      // Of the room, one of which is made at a time in a crowded folder.

namespace {

// The file system's own clock is too coarse to tell the order of uses.
void note_use(const fs::path& path) {
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
}

}  // namespace

std::optional<std::vector<std::byte>> ModuleCache::find(const protocol::ImageDigest& digest) const {
  auto image = read(path_of(digest));
  if (image && protocol::digest_of(*image) != digest) return std::nullopt;
  return image;
}

void ModuleCache::store(Bytes image) const {
  if (!folder_.empty()) write(path_of(protocol::digest_of(image)), image);
}

protocol::ImageDigest ModuleCache::derived_key(std::string recipe, Bytes image) {
  // Not the digest that the client claims: one job must not choose another's code.
  const protocol::ImageDigest source = protocol::digest_of(image);
  recipe.append(reinterpret_cast<const char*>(source.data()), source.size());
  return protocol::digest_of(std::as_bytes(std::span(recipe)));
}

std::optional<std::vector<std::byte>> ModuleCache::find_derived(const protocol::ImageDigest& key) const {
  auto content = read(path_of(key, kDerived));
  protocol::ImageDigest digest;
  if (!content || content->size() < digest.size()) return std::nullopt;
  std::copy(content->end() - digest.size(), content->end(), digest.begin());
  content->resize(content->size() - digest.size());
  if (protocol::digest_of(*content) != digest) return std::nullopt;
  return content;
}

void ModuleCache::store_derived(const protocol::ImageDigest& key, Bytes content) const {
  const protocol::ImageDigest digest = protocol::digest_of(content);
  std::vector<std::byte> file(content.size() + digest.size());
  std::copy(digest.begin(), digest.end(), std::copy(content.begin(), content.end(), file.begin()));
  write(path_of(key, kDerived), file);
}

std::optional<std::vector<std::byte>> ModuleCache::read(const fs::path& path) const {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  if (folder_.empty() || error || size > protocol::kMaxImageBytes) return std::nullopt;
  std::vector<std::byte> content(size);
  std::ifstream(path, std::ios::binary)
      .read(reinterpret_cast<char*>(content.data()), static_cast<std::streamsize>(size));
  note_use(path);
  return content;
}

void ModuleCache::write(const fs::path& path, Bytes content) const {
  if (folder_.empty() || content.size() > max_bytes_) return;
  make_room(content.size());
  const std::string_view text(reinterpret_cast<const char*>(content.data()), content.size());
  if (replace_file(path, text, 0600, Durability::eventual)) note_use(path);
}

ModuleCache::KeptImage ModuleCache::keep(const protocol::ImageDigest& digest,
                                         std::vector<std::byte> image) const {
  const auto file = std::make_shared<std::ifstream>();
  if (!folder_.empty() && image.size() >= 256 * kKiB)
    file->open(path_of(digest), std::ios::binary | std::ios::ate);
  if (file->tellg() != static_cast<std::streamoff>(image.size()))
    return [image = std::move(image)] { return image; };
  return [file, digest, size = image.size()] {
    std::vector<std::byte> again(size);
    file->seekg(0).read(reinterpret_cast<char*>(again.data()), static_cast<std::streamsize>(size));
    if (protocol::digest_of(again) == digest) return again;
    throw CudaError(CUDA_ERROR_INVALID_IMAGE, "a module's file in the server's cache is damaged");
  };
}

fs::path ModuleCache::path_of(const protocol::ImageDigest& digest, const char* suffix) const {
  char hex[2 * sizeof digest + 1];
  sodium_bin2hex(hex, sizeof hex, reinterpret_cast<const unsigned char*>(digest.data()), digest.size());
  return folder_ / (std::string(hex) + suffix);
}

void ModuleCache::make_room(std::uint64_t bytes) const {
  for (std::uint64_t left = *reserve_; left > bytes;)
    if (reserve_->compare_exchange_weak(left, left - bytes)) return;

  struct File {
    fs::file_time_type used;
    std::uintmax_t size;
    fs::path path;
  };
  std::vector<File> files;
  std::uint64_t total = 0;
  std::error_code error;
  for (fs::directory_iterator entry(folder_, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    std::error_code gone;
    File file{entry->last_write_time(gone), entry->file_size(gone), entry->path()};
    if (gone) continue;
    total += file.size;
    files.push_back(std::move(file));
  }
  // Listing many files at every write would cost a program the square of its modules.
  const std::uint64_t reserve =
      files.size() < kShares ? 0 : std::min(max_bytes_ / kShares, max_bytes_ - bytes);
  *reserve_ = reserve;
  std::sort(files.begin(), files.end(), [](const File& a, const File& b) { return a.used < b.used; });
  for (auto file = files.begin(); file != files.end() && total > max_bytes_ - bytes - reserve; ++file) {
    fs::remove(file->path, error);
    total -= file->size;
  }
}

}  // namespace dscuda::server
