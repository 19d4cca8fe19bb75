// Authenticated encryption of the frames that go one way on one lane.
//
// The nonce is the frame's number, so a frame that is dropped, repeated or moved fails its tag. Both
// ends replace the key by its hash after the same amount of traffic, which keeps a week-long run far
// below AES-GCM's data limit without any message about it.
#pragma once

#include <sodium/crypto_aead_aes256gcm.h>

#include "common/keys/key.h"

namespace dscuda {

// The numbers are those of control.capnp.
enum class Cipher : std::uint16_t { none, chacha20_poly1305, aes256_gcm };

bool has_aes_gcm();

class FrameCipher {
 public:
  static constexpr std::size_t kTagBytes = 16;

  FrameCipher(Cipher cipher, const Key& key, std::uint64_t bytes_per_key = 4 * kGiB);
  FrameCipher(const FrameCipher&) = delete;
  FrameCipher& operator=(const FrameCipher&) = delete;
  ~FrameCipher();

  // The tag covers the frame's length as well. The output may be the input itself.
  void seal(Bytes plain, std::byte* sealed, std::byte* tag);
  [[nodiscard]] bool open(Bytes sealed, std::byte* plain, const std::byte* tag);

 private:
  void use_key(const Key& key);
  void count_frame(std::size_t size);

  crypto_aead_aes256gcm_state aes_;
  Cipher cipher_;
  Key key_;
  std::array<std::uint64_t, 2> nonce_{};  // The ciphers read 12 bytes of it.
  std::uint64_t bytes_per_key_;
  std::uint64_t bytes_under_key_ = 0;
};

}  // namespace dscuda
