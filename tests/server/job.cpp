#include "tests/server/job.h"

#include <random>

#include "common/control/admission.h"
#include "common/protocol/digest.h"
#include "common/protocol/limits.h"

namespace dscuda::test {
namespace {

using protocol::Carriage;
using protocol::carriage_for;

void set(wire::Range::Builder range, std::uint64_t address, std::uint64_t bytes) {
  range.setAddress(address);
  range.setBytes(bytes);
}

void set(wire::Extent::Builder to, Extent extent) {
  to.setWidthBytes(extent.width_bytes);
  to.setHeight(extent.height);
  to.setDepth(extent.depth);
}

void set(wire::FindSymbol::Builder find, std::uint64_t id, std::uint64_t module, const char* name) {
  find.setId(id);
  find.setModule(module);
  find.setName(name);
}

}  // namespace

Data random_data(std::size_t size, unsigned seed) {
  std::minstd_rand random(seed + 1);
  Data data(size);
  for (std::byte& byte : data) byte = static_cast<std::byte>(random() >> 8);
  return data;
}

Data sample_image(const std::string& name) {
  const std::string file = read_file(data_path("server/" + name + ".fatbin"));
  const Bytes bytes = std::as_bytes(std::span(file));
  return {bytes.begin(), bytes.end()};
}

Regions read_regions(peer::StateSource& source, peer::View view,
                     std::span<const digest::ChunkDigest> chunks) {
  Regions regions;
  for (const auto& chunk : chunks)
    regions[chunk.region].resize(chunk.index * digest::kChunkBytes + chunk.bytes);
  source.read(view, chunks, [&](unsigned worker, std::span<const digest::ChunkDigest> some, Bytes bytes) {
    EXPECT_LT(worker, source.workers());
    for (const auto& chunk : some) {
      std::copy_n(bytes.begin(), chunk.bytes, &regions.at(chunk.region)[chunk.index * digest::kChunkBytes]);
      bytes = bytes.subspan(chunk.bytes);
    }
  });
  return regions;
}

const Data& Result::value() const {
  if (status != CUDA_SUCCESS) throw CudaError(status, "status " + std::to_string(status) + " " + message);
  return data;
}

Job::Job(const TestDaemon& daemon, unsigned gpu)
    : Job(admit_job({.host = "127.0.0.1", .port = daemon.port(), .gpu = gpu},
                    JobIdentity::of_this_process())) {}

Job::Job(const std::shared_ptr<JobTicket>& ticket)
    : Job([ticket](unsigned index) { return ticket->open_lane(index); }) {
  ticket_ = ticket;
}

Job::Job(const std::function<Lane(unsigned)>& open_lane)
    : main_(open_lane(protocol::kMainLane)),
      pulse_(open_lane(protocol::kPulseLane)),
      up_(kStripes, protocol::kFirstUpLane, open_lane),
      down_(kStripes, protocol::kFirstDownLane, open_lane) {
  protocol::Outgoing<wire::Greeting> greeting;
  greeting->setStripes(kStripes);
  protocol::Frame frame;
  frame.append(greeting.builder());
  main_.send(frame.bytes());
  ask([](Command command) { set(command.initReserve(), kBase, protocol::kWindowBytes); }).value();
}

void Job::send(const Fill& fill, Bytes data, bool reply_wanted) {
  protocol::Outgoing<wire::Command> command;
  command->setDataBytes(data.size());
  command->setReplyWanted(reply_wanted);
  fill(command.root());
  protocol::Frame frame;
  frame.append(command.builder());
  if (carriage_for(data.size()) == Carriage::in_frame) frame.append(data);
  main_.send(frame.bytes());
  if (carriage_for(data.size()) == Carriage::next_frame) main_.send(data);
  if (carriage_for(data.size()) == Carriage::striped) up_.send(data);
  ++sequence_;
}

void Job::post(const Fill& fill, Bytes data) { send(fill, data, false); }

Result Job::ask(const Fill& fill, Bytes data) {
  send(fill, data, true);
  for (Result result;;) {
    protocol::Frame frame;
    main_.receive(frame.resize(main_.next_size()));
    Bytes rest = frame.bytes();
    protocol::IncomingMessage message(rest);
    const auto reply = message.root<wire::Reply>();
    printed.append(reply.getStandardOutput().begin(), reply.getStandardOutput().end());
    complaints.append(reply.getStandardError().begin(), reply.getStandardError().end());
    if (reply.getSequence() == 0) continue;
    EXPECT_EQ(reply.getSequence(), sequence_);
    if (const std::size_t size = reply.getDataBytes(); size > 0) {
      result.data.resize(size);
      if (carriage_for(size) == Carriage::in_frame) std::memcpy(result.data.data(), rest.data(), size);
      if (carriage_for(size) == Carriage::next_frame) main_.receive(result.data);
      if (carriage_for(size) == Carriage::striped) down_.receive(result.data);
    }
    result.status = static_cast<CUresult>(reply.getStatus());
    result.message = reply.getMessage();
    if (!reply.getProvisional()) return result;
  }
}

void Job::track(unsigned replica, bool light) {
  ask([&](Command command) {
    command.initTrack().setReplica(replica);
    command.getTrack().setLight(light);
  }).value();
}

void Job::release(std::uint64_t id) {
  ask([&](Command command) { command.setRelease(id); }).value();
}

Result Job::synchronize() {
  return ask([](Command command) { command.initSynchronize().setDevice(); });
}

Result Job::map(std::uint64_t id, std::uint64_t address, std::size_t bytes, std::uint64_t memory) {
  return ask([&](Command command) {
    auto mapping = command.initMapMemory();
    mapping.setId(id);
    mapping.setMemory(memory);
    set(mapping.initRange(), address, bytes);
  });
}

void Job::create_memory(std::uint64_t id, std::size_t bytes) {
  ask([&](Command command) {
    command.initCreateMemory().setId(id);
    command.getCreateMemory().setBytes(bytes);
  }).value();
}

void Job::add_mirror(std::uint64_t id, std::uint64_t address, std::size_t bytes) {
  ask([&](Command command) {
    command.initAddMirror().setId(id);
    set(command.getAddMirror().initRange(), address, bytes);
  }).value();
}

Result Job::collect(bool digest_only) {
  return ask([&](Command command) {
    command.setCollectChanges();
    command.setDigestOnly(digest_only);
  });
}

Result Job::upload(std::uint64_t address, Bytes data, std::uint64_t array, std::size_t rows) {
  return ask(
      [&](Command command) {
        auto upload = command.initUpload();
        upload.initTo().setAddress(address);
        upload.getTo().setArray(array);
        set(upload.initExtent(), {data.size() / rows, rows});
      },
      data);
}

Result Job::download(std::uint64_t address, Extent extent, bool digest_only, std::uint64_t array) {
  return ask([&](Command command) {
    command.setDigestOnly(digest_only);
    auto from = command.initDownload().initFrom();
    from.setAddress(address);
    from.setArray(array);
    from.setPitch(2 * extent.width_bytes);
    set(command.getDownload().initExtent(), extent);
  });
}

std::string Job::load(std::uint64_t id, Bytes image) {
  const Result result = ask(
      [&](Command command) {
        command.initLoadModule().setId(id);
        command.getLoadModule().setDigest(protocol::as_data(protocol::digest_of(image)));
      },
      image);
  Bytes rest = result.value();
  if (rest.empty()) return {};
  return protocol::IncomingMessage(rest).root<wire::ModuleInfo>().getHiddenState();
}

std::uint64_t Job::find_variable(std::uint64_t id, std::uint64_t module, const char* name) {
  const Result result = ask([&](Command command) { set(command.initFindVariable(), id, module, name); });
  Bytes rest = result.value();
  return protocol::IncomingMessage(rest).root<wire::Range>().getAddress();
}

void Job::find_function(std::uint64_t id, std::uint64_t module, const char* name) {
  ask([&](Command command) { set(command.initFindFunction(), id, module, name); }).value();
}

void set_one_thread(wire::Launch::Builder launch, std::uint64_t function,
                    const std::vector<std::uint64_t>& arguments) {
  launch.setFunction(function);
  launch.setGridX(1);
  launch.setGridY(1);
  launch.setGridZ(1);
  launch.setBlockX(1);
  launch.setBlockY(1);
  launch.setBlockZ(1);
  launch.setArguments(protocol::as_data(std::as_bytes(std::span(arguments))));
}

Result Job::launch(std::uint64_t function, const std::vector<std::uint64_t>& arguments) {
  return ask([&](Command command) { set_one_thread(command.initLaunch(), function, arguments); });
}

std::uint64_t Job::digest(const std::vector<std::uint64_t>& except) {
  const auto ids = kj::arrayPtr(except.data(), except.size());
  return ask([&](Command command) { command.initDigestState().setExcept(ids); }).word();
}

Result Job::chunks() {
  return ask([](Command command) { command.initDigestState().setEachChunk(true); });
}

Result Job::save(unsigned slot) {
  return ask([&](Command command) { command.setSaveState(slot); });
}

Result Job::restore(unsigned slot) {
  return ask([&](Command command) { command.setRestoreState(slot); });
}

Result Job::self_test(unsigned launches) {
  return ask([&](Command command) { command.setSelfTest(launches); });
}

}  // namespace dscuda::test
