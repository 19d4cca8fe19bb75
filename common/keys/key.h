// 256-bit keys, and the few things done with them outside ZeroMQ and the lanes' ciphers.
#pragma once

#include <array>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/bytes.h"

namespace dscuda {

using Key = std::array<std::byte, 32>;

// Needed before any direct use of libsodium. Cheap to repeat.
void initialize_sodium();

Key random_key();
Key public_key_of(const Key& curve_secret);

// Keyed BLAKE2b, which serves both to derive keys and to prove knowledge of one. Distinct purposes
// give unrelated results. For one purpose, the parts must always have the same sizes.
Key derive_key(const Key& key, std::string_view purpose, std::initializer_list<Bytes> parts = {});

// In constant time.
bool same_key(const Key& a, const Key& b);

std::string to_hex(Bytes bytes);
std::optional<Key> key_from_hex(std::string_view text);

}  // namespace dscuda
