// The record of which pages the host has written.
#include "client/gpu/written_pages.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <algorithm>
#include <random>
#include <set>

namespace dscuda::client {
namespace {

constexpr std::size_t kPage = 4096;
constexpr std::size_t kPages = 2048;

using Pages = std::set<std::size_t>;

// Every look starts a new period.
class Written : public testing::Test {
 protected:
  ~Written() override { munmap(memory_, kPages * kPage); }

  Pages look(std::uint32_t& since) {
    Pages pages;
    since = written_.visit_since(since, kPages * kPage, [&](std::size_t at) { pages.insert(at / kPage); });
    return pages;
  }

  // False if this system keeps no record.
  bool come_to_rest() {
    look(since_);
    look(since_);
    return look(since_).size() < kPages;
  }

  std::byte* memory_ = static_cast<std::byte*>(
      mmap(nullptr, kPages* kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  WrittenPages written_{
      std::make_shared<WriteWatcher>(std::chrono::milliseconds(0)), {memory_, kPages* kPage}, 1};
  std::uint32_t since_ = 0;
};

class WrittenAtRest : public Written {
 protected:
  void SetUp() override {
    std::fill_n(memory_, kPages * kPage, std::byte{1});
    if (!come_to_rest()) GTEST_SKIP() << "this system keeps no record of writes";
  }
};

TEST_F(Written, NoReaderMissesAWrite) {
  std::mt19937_64 random(6);
  std::uint32_t since[3] = {};
  Pages unseen[3];
  for (int step = 0; step < 200; ++step) {
    for (std::size_t count = random() % 10 == 0 ? 900 : random() % 4; count > 0; --count) {
      const std::size_t at = random() % (kPages * kPage);
      memory_[at] = std::byte{2};
      for (Pages& each : unseen) each.insert(at / kPage);
    }
    const std::size_t reader = std::min(random() % 3, random() % 3);
    const Pages seen = look(since[reader]), wanted = std::exchange(unseen[reader], {});
    ASSERT_TRUE(std::includes(seen.begin(), seen.end(), wanted.begin(), wanted.end())) << "step " << step;
  }
}

TEST_F(WrittenAtRest, OnlyWrittenPagesAreVisitedAndNotForLong) {
  EXPECT_EQ(look(since_), Pages{});
  memory_[5 * kPage + 1] = memory_[700 * kPage];
  EXPECT_EQ(look(since_), Pages{5});
  EXPECT_EQ(look(since_), Pages{5});
  EXPECT_EQ(look(since_), Pages{});
  std::uint32_t newcomer = 0;
  EXPECT_EQ(look(newcomer).size(), kPages);
}

TEST_F(WrittenAtRest, SystemCallsCount) {
  const UniqueFd zeros(open("/dev/zero", O_RDONLY));
  ASSERT_EQ(read(zeros.get(), memory_ + 9 * kPage - 1, 2), 2);
  EXPECT_EQ(look(since_), (Pages{8, 9}));
}

TEST_F(WrittenAtRest, ForkChangesNothing) {
  const pid_t child = fork();
  if (child == 0) {
    memory_[3 * kPage] = std::byte{2};
    _exit(0);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  memory_[4 * kPage] = std::byte{2};
  EXPECT_EQ(look(since_), Pages{4});
}

TEST_F(WrittenAtRest, PageStaysWrittenWhileAFileIsOpenForDirectTransfers) {
  int ends[2];
  ASSERT_EQ(pipe2(ends, O_DIRECT), 0);
  UniqueFd reading(ends[0]), writing(ends[1]);
  memory_[0] = std::byte{2};
  for (int i = 0; i < 4; ++i) EXPECT_EQ(look(since_), Pages{0});
  reading.reset();
  writing.reset();
  come_to_rest();
  EXPECT_EQ(look(since_), Pages{});
}

TEST_F(WrittenAtRest, PageStaysWrittenWhileItIsPinned) {
  io_uring_params parameters{};
  const UniqueFd ring(static_cast<int>(syscall(SYS_io_uring_setup, 1, &parameters)));
  const iovec buffer{memory_ + 6 * kPage, kPage};
  if (syscall(SYS_io_uring_register, ring.get(), IORING_REGISTER_BUFFERS, &buffer, 1) != 0)
    GTEST_SKIP() << "there is no io_uring to pin a page with";
  for (int i = 0; i < 4; ++i) EXPECT_TRUE(look(since_).contains(6));
  syscall(SYS_io_uring_register, ring.get(), IORING_UNREGISTER_BUFFERS, nullptr, 0);
}

}  // namespace
}  // namespace dscuda::client
