// Usage: fuzzer                                       lists the targets
//        fuzzer --target=NAME --seeds=FOLDER          writes a target's seeds
//        fuzzer --target=NAME [-FLAG...] [PATH...]    is libFuzzer, which ignores flags with two dashes
#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <random>

#include "tests/fuzz/target.h"
#include "tests/support/paths.h"

namespace {

bool (*feed)(dscuda::Bytes) = nullptr;

// Changed bytes seldom get past a parser to the passes behind it. Lines and words that trade places do.
void rearrange(std::string& text, std::minstd_rand& random) {
  const bool by_line = random() % 2;
  const char* const separators = by_line ? "\n" : random() % 2 ? " \t\n,;[](){}" : " \t\n,;[](){}<>.+=";
  const auto pick = [&] {
    const std::size_t start = text.find_last_of(separators, random() % text.size()) + 1;
    return std::pair(start, std::min(text.find_first_of(separators, start), text.size()) - start);
  };
  constexpr const char* kEdges[] = {"", "0", "-1", "2147483648", "4294967296", "18446744073709551615"};
  const auto [from, from_size] = pick();
  const auto [to, to_size] = pick();
  std::string piece = text.substr(from, from_size);
  if (random() % 3 == 0) piece = by_line ? "" : kEdges[random() % std::size(kEdges)];
  if (by_line && random() % 2) {
    text.insert(to, piece + "\n");
  } else {
    text.replace(to, to_size, piece);
  }
}

// Sizes, addresses and ids are whole words, and go wrong at their edges or in each other's place.
void change_word(std::span<std::uint8_t> words, std::minstd_rand& random) {
  const auto pick = [&] { return &words[random() % (words.size() / 8) * 8]; };
  std::uint64_t value = 0;
  std::uint8_t* const to = pick();
  std::memcpy(&value, random() % 3 ? to : pick(), sizeof value);
  const std::uint64_t power = std::uint64_t{1} << random() % 64;
  const std::uint64_t choices[] = {value, value + power, value - power, power, power - 1, -power, 0};
  std::memcpy(to, &choices[random() % std::size(choices)], sizeof value);
}

}  // namespace

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

extern "C" [[gnu::visibility("default")]] std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data,
                                                                              std::size_t size,
                                                                              std::size_t room,
                                                                              unsigned seed) {
  std::minstd_rand random(seed);
  std::string text(data, data + size);
  const bool is_text = text.find('\0') == std::string::npos && std::count(text.begin(), text.end(), '\n') > 2;
  if (!is_text && size > 0 && size % 8 == 0 && random() % 4 > 0) {
    change_word({data, size}, random);
    return size;
  }
  if (!is_text || random() % 5 == 0) return LLVMFuzzerMutate(data, size, room);
  rearrange(text, random);
  return text.copy(reinterpret_cast<char*>(data), room);
}

extern "C" [[gnu::visibility("default")]] int LLVMFuzzerInitialize(int* argc, char*** argv) {
  const auto flag = [&](std::string_view prefix) {
    for (const std::string_view word : std::span(*argv, *argc))
      if (word.starts_with(prefix)) return word.substr(prefix.size());
    return std::string_view();
  };
  const std::string_view name = flag("--target="), folder = flag("--seeds=");
  for (const auto& target : dscuda::fuzz::all_targets()) {
    if (name.empty()) fmt::print("{}\n", target.name);
    if (target.name != name) continue;
    feed = target.feed;
    if (folder.empty()) return 0;
    unsigned count = 0;
    for (const std::string& seed : target.seeds())
      dscuda::test::write_file(fmt::format("{}/seed-{}", folder, ++count), seed);
    std::exit(0);
  }
  if (!name.empty()) fmt::print(stderr, "fuzzer: there is no target '{}'. Run it bare to list them.\n", name);
  std::exit(name.empty() ? 0 : 2);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  feed(std::as_bytes(std::span(data, size)));
  return 0;
}
