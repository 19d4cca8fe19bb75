#include "common/control/packet.h"

#include <sys/socket.h>

#include <cerrno>
#include <cstring>

#include "common/schema/control.capnp.h"

namespace dscuda {

bool send_packet(int socket, Bytes bytes, int attachment) {
  iovec part{const_cast<std::byte*>(bytes.data()), bytes.size()};
  msghdr message{.msg_iov = &part, .msg_iovlen = 1};
  alignas(cmsghdr) char ancillary[CMSG_SPACE(sizeof attachment)] = {};
  if (attachment >= 0) {
    message.msg_control = ancillary;
    message.msg_controllen = sizeof ancillary;
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    header->cmsg_len = CMSG_LEN(sizeof attachment);
    std::memcpy(CMSG_DATA(header), &attachment, sizeof attachment);
  }
  return ::sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

std::optional<Packet> receive_packet(int socket) {
  Packet packet{std::vector<std::byte>(control::MAX_LINK_MESSAGE_BYTES)};
  iovec part{packet.bytes.data(), packet.bytes.size()};
  alignas(cmsghdr) char ancillary[CMSG_SPACE(sizeof(int))] = {};
  msghdr message{
      .msg_iov = &part, .msg_iovlen = 1, .msg_control = ancillary, .msg_controllen = sizeof ancillary};
  // An end that closes with packets unread shows as one reset, ahead of the packets that it sent.
  ssize_t count = 0;
  do {
    count = ::recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
  } while (count < 0 && (errno == EINTR || errno == ECONNRESET));
  if (count < 0) return std::nullopt;
  if (const cmsghdr* header = CMSG_FIRSTHDR(&message); header && header->cmsg_type == SCM_RIGHTS) {
    for (std::size_t offset = 0; CMSG_LEN(offset + sizeof(int)) <= header->cmsg_len; offset += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(header) + offset, sizeof fd);
      packet.attachment.reset(fd);
    }
  }
  if (count == 0 || (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) != 0) return std::nullopt;
  packet.bytes.resize(count);
  return packet;
}

}  // namespace dscuda
