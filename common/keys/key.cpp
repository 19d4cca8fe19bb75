#include "common/keys/key.h"

#include <sodium.h>

#include "common/base/error.h"

namespace dscuda {
namespace {

unsigned char* raw(Key& key) { return reinterpret_cast<unsigned char*>(key.data()); }
const unsigned char* raw(Bytes bytes) { return reinterpret_cast<const unsigned char*>(bytes.data()); }

}  // namespace

void initialize_sodium() {
  static const int status = sodium_init();
  if (status < 0) throw Error(ErrorKind::failed, "libsodium cannot start. Is /dev/urandom readable?");
}

Key random_key() {
  initialize_sodium();
  Key key;
  randombytes_buf(key.data(), key.size());
  return key;
}

Key public_key_of(const Key& curve_secret) {
  initialize_sodium();
  Key key;
  crypto_scalarmult_base(raw(key), raw(curve_secret));
  return key;
}

Key derive_key(const Key& key, std::string_view purpose, std::initializer_list<Bytes> parts) {
  initialize_sodium();
  Key result;
  crypto_generichash_state state;
  crypto_generichash_init(&state, raw(key), key.size(), result.size());
  const auto absorb = [&](Bytes bytes) { crypto_generichash_update(&state, raw(bytes), bytes.size()); };
  absorb(bytes_of(std::uint64_t{purpose.size()}));
  absorb(std::as_bytes(std::span(purpose)));
  for (const Bytes part : parts) absorb(part);
  crypto_generichash_final(&state, raw(result), result.size());
  return result;
}

bool same_key(const Key& a, const Key& b) { return sodium_memcmp(a.data(), b.data(), a.size()) == 0; }

std::string to_hex(Bytes bytes) {
  std::string text(2 * bytes.size(), '\0');
  sodium_bin2hex(text.data(), text.size() + 1, raw(bytes), bytes.size());
  return text;
}

std::optional<Key> key_from_hex(std::string_view text) {
  Key key;
  if (text.size() != 2 * key.size() ||
      sodium_hex2bin(raw(key), key.size(), text.data(), text.size(), nullptr, nullptr, nullptr) != 0) {
    return std::nullopt;
  }
  return key;
}

}  // namespace dscuda
