// Each failure that `dscudactl doctor` explains.
#include "daemon/ctl/doctor.h"

#include <cuda.h>

#include "common/control/probe.h"
#include "common/loader/elf_file.h"
#include "preprocessor/fat_binary.h"
#include "tests/daemon/mock_port.h"

namespace dscuda::test {
namespace {

namespace fs = std::filesystem;

testing::AssertionResult says(const Outcome& outcome, int status, std::string_view text) {
  if (outcome.status == status) return contains(outcome.out, text);
  return testing::AssertionFailure() << "status " << outcome.status << ": " << outcome.out << outcome.err;
}

class Doctor : public DaemonFixture {
 protected:
  static std::string patient(const std::string& name) { return data_path("doctor/" + name); }

  Outcome examine(const std::string& program, const Environment& environment = {}) {
    if (!daemon) start();
    return ctl({"doctor", program}, environment);
  }

  Outcome ask_port(const MockPort& port) { return ctl({"doctor"}, {{"DSCUDA_SERVER", port.name.text()}}); }

  Outcome after_answer(Bytes answer) {
    const MockPort port;
    listen(port.socket.get(), 1);
    UniqueFd peer;
    const std::jthread answerer([&] {
      peer.reset(accept(port.socket.get(), nullptr, nullptr));
      ::send(peer.get(), answer.data(), answer.size(), MSG_NOSIGNAL);
    });
    Outcome outcome = ask_port(port);
    shutdown(port.socket.get(), SHUT_RDWR);
    return outcome;
  }
};

TEST_F(Doctor, TellsAClosedPortFromASilentOneAndFromAnotherService) {
  const MockPort port;
  EXPECT_TRUE(says(ask_port(port), 3, "Nothing listens there"));
  listen(port.socket.get(), 1);
  EXPECT_TRUE(says(ask_port(port), 3, "firewalls let TCP port " + std::to_string(port.name.port)));
  EXPECT_TRUE(says(after_answer(bytes_of("HTTP/1.1 400")), 3, "Give dscudad another --port"));
}

TEST_F(Doctor, ExplainsVersionSkew) {
  const Greeting future{.protocol_version = 999, .release = {"9.9"}};
  EXPECT_TRUE(says(after_answer(bytes_of(future)), 1, "its dscudad 9.9 speaks protocol 999"));
  EXPECT_TRUE(contains(ctl::check_release("lab3", "9.9").at(0).text, "lab3 has release 9.9"));
  EXPECT_TRUE(ctl::check_release("lab3", DSCUDA_VERSION).empty());
}

TEST_F(Doctor, ExplainsAWrongARevokedAndAnExposedKey) {
  for (const char* cluster : {"ours", "theirs"}) ASSERT_EQ(ctl({"keygen", "--dir", dir / cluster}).status, 0);
  for (const char* action : {"--add-user", "--revoke"})
    ASSERT_EQ(ctl({"keygen", "--dir", dir / "ours", action, "guest"}).status, 0);
  start({"--credentials", dir / "ours"});
  const auto with = [&](const char* key) { return ctl({"doctor"}, {{"DSCUDA_CREDENTIALS", dir / key}}); };
  EXPECT_TRUE(says(with("theirs"), 1, "the wrong key, from another cluster? Ask"));
  EXPECT_TRUE(says(with("ours/members/guest.key"), 1, "revoked or not in that node's roster"));
  fs::permissions(dir / "ours/user.key", fs::perms::others_read, fs::perm_options::add);
  EXPECT_TRUE(says(with("ours"), 1, "chmod 600"));
}

TEST_F(Doctor, WarnsOfADrainedNode) {
  start();
  ASSERT_EQ(ctl({"drain"}).status, 0);
  EXPECT_TRUE(says(ctl({"doctor"}), 0, "is drained"));
}

TEST_F(Doctor, WarnsOfThisMachinesDriver) {
  start();
  EXPECT_TRUE(
      says(ctl({"doctor"}, {{"LD_LIBRARY_PATH", patient("driver")}}), 0, "too old for dscudad (CUDA 12.4)"));
  EXPECT_TRUE(says(ctl({"doctor"}, {{"LD_LIBRARY_PATH", lib_path("")}}), 0, "hides NVIDIA's"));
  EXPECT_FALSE(contains(ctl({"run", bin_path("dscudactl"), "doctor"}).out, "hides NVIDIA's"));
}

TEST_F(Doctor, PassesAProgramFromNvccThatIsOnThePath) {
  const Outcome outcome = examine("dscuda-vector-add", {{"PATH", bin_path("")}});
  EXPECT_TRUE(says(outcome, 0, "ok    dscuda-vector-add holds a static CUDA runtime"));
  EXPECT_TRUE(says(outcome, 0, "has PTX for all its kernels"));
}

TEST_F(Doctor, ExplainsMissingPtx) {
  const Outcome outcome = examine(patient("no_ptx"));
  EXPECT_TRUE(says(outcome, 1, "needs libcudart.so.13, which DS-CUDA serves"));
  EXPECT_TRUE(says(outcome, 1, "no PTX in 1 of its 1 modules"));
  EXPECT_TRUE(says(outcome, 1, "cannot run on " + daemon->server() + ": it has no PTX"));
}

TEST_F(Doctor, ExplainsAStrippedRuntime) {
  EXPECT_TRUE(says(examine(patient("stripped")), 1, "Relink it with -cudart shared"));
}

TEST_F(Doctor, ExplainsAnotherCudaVersionInAProgramOrItsLibrary) {
  const Outcome alone = examine(patient("doctor_cuda12"));
  EXPECT_TRUE(says(alone, 1, "another CUDA version (libcudart.so.12)"));
  EXPECT_TRUE(says(alone, 1, "neither found nor served by DS-CUDA (libdoctor_old_static.so)"));
  const Outcome whole = examine(patient("doctor_cuda12"), {{"LD_LIBRARY_PATH", patient("")}});
  EXPECT_TRUE(says(whole, 1, "another CUDA version (libcudart.so.12)"));
  EXPECT_TRUE(says(whole, 1, "libdoctor_old_static.so uses a library of another CUDA version"));
}

TEST_F(Doctor, NeverRunsTheProgram) {
  const Environment marking{{"DSCUDA_TEST_MARK", dir / "mark"}, {"LD_LIBRARY_PATH", patient("")}};
  EXPECT_TRUE(says(examine(patient("all_static"), marking), 1, "linked with -static"));
  EXPECT_EQ(examine(patient("doctor_cuda12"), marking).status, 1);
  EXPECT_FALSE(fs::exists(dir / "mark"));
  EXPECT_EQ(run({patient("all_static")}, marking).status, 0);
  EXPECT_TRUE(fs::exists(dir / "mark"));
}

TEST_F(Doctor, SaysWhatItCannotCheck) {
  write_file(dir / "script", "#!/bin/sh\n");
  write_file(dir / "half", read_file(patient("no_ptx")).substr(0, 4096));
  EXPECT_TRUE(says(examine(dir / "script"), 0, "is a script, so it was not checked"));
  EXPECT_TRUE(says(examine(dir / "half"), 0, "is cut short"));
  EXPECT_TRUE(says(examine("/bin/sh"), 0, "uses no CUDA when it starts"));
  EXPECT_TRUE(says(examine(dir / "missing"), 1, "cannot read"));
  EXPECT_TRUE(says(examine(dir.path()), 1, "not an x86-64 Linux program"));
}

ctl::Target real_gpu(int major, int minor, int driver) {
  GpuDescription gpu{.driver_version = driver, .attributes = std::vector<int>(CU_DEVICE_ATTRIBUTE_MAX)};
  gpu.attributes[CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = major;
  gpu.attributes[CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR] = minor;
  return {"lab3:0", gpu};
}

std::string failures(const ctl::Findings& findings) {
  std::string text;
  for (const ctl::Finding& finding : findings) {
    if (finding.level == ctl::Finding::Level::failure) text += finding.text;
  }
  return text;
}

std::string kernels_of(const char* program) {
  return std::string(loader::ElfFile(read_file(data_path("doctor") / program)).section(".nv_fatbin"));
}

TEST(DoctorOnRealGpus, MachineCodeRunsWithinItsMajorVersion) {
  const std::string sm_80 = kernels_of("no_ptx");
  EXPECT_EQ(failures(ctl::check_kernels("app", sm_80, {real_gpu(8, 0, 13000), real_gpu(8, 9, 13000)})), "");
  EXPECT_TRUE(contains(failures(ctl::check_kernels("app", sm_80, {real_gpu(9, 0, 13000)})),
                       "app cannot run on lab3:0: it has code for sm_80 only, and that GPU is sm_90"));
  EXPECT_TRUE(contains(failures(ctl::check_kernels("app", sm_80, {real_gpu(7, 5, 13000)})), "-arch=sm_75"));
  EXPECT_TRUE(contains(ctl::check_kernels("app", sm_80.substr(0, 100), {}).at(0).text, "cannot read"));
}

TEST(DoctorOnRealGpus, ADriverMustBeAsNewAsCuda13AndAsThePtx) {
  EXPECT_TRUE(contains(failures(ctl::check_driver(real_gpu(9, 0, 12080))), "too old (CUDA 12.8)"));
  EXPECT_EQ(failures(ctl::check_driver(real_gpu(9, 0, 13000))), "");

  const std::string section = kernels_of("stripped");
  std::string newer;
  for (Bytes rest = std::as_bytes(std::span(section)); newer.empty();
       rest = rest.subspan(fat_binary::claimed_size(rest))) {
    for (const fat_binary::Entry& entry : fat_binary::read_entries(rest)) {
      if (entry.kind == fat_binary::ImageKind::ptx)
        newer = fat_binary::with_ptx(entry, "\n.version 9.1\n.target sm_75\n.entry k() {}\n");
    }
  }
  EXPECT_TRUE(contains(failures(ctl::check_kernels("app", newer, {real_gpu(9, 0, 13000)})),
                       "(CUDA 13.0) is too old for its PTX (CUDA 13.1)"));
  EXPECT_EQ(failures(ctl::check_kernels("app", newer, {real_gpu(9, 0, 13010)})), "");
}

}  // namespace
}  // namespace dscuda::test
