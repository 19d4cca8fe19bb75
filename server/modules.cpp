#include "server/modules.h"

#include <cstring>

#include "common/protocol/image.h"
#include "server/resources.h"

namespace dscuda::server {
namespace {

// The options that make the driver's compiler explain a failure.
class CompilerLog {
 public:
  CompilerLog() = default;
  CompilerLog(const CompilerLog&) = delete;

  static constexpr unsigned kCount = 2;
  CUjit_option* names() { return names_; }
  void** values() { return values_; }

  void check(CUresult status) const {
    if (status != CUDA_SUCCESS) throw CudaError(status, text_);
  }

 private:
  char text_[8192] = {};
  CUjit_option names_[kCount] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void* values_[kCount] = {text_, reinterpret_cast<void*>(sizeof text_ - 1)};
};

// The driver also takes a wrapper that points to an image. From the wire, that would be a pointer.
void require_plain_image(Bytes image) {
  protocol::image_size(image.data(), image.size());
  constexpr std::uint32_t kWrapperMagic = 0x466243b1;
  require(image.size() < 4 || std::memcmp(image.data(), &kWrapperMagic, 4) != 0, CUDA_ERROR_INVALID_IMAGE);
}

protocol::ImageDigest digest_in(wire::LoadModule::Reader command) {
  protocol::ImageDigest digest;
  require(command.getDigest().size() == digest.size());
  std::memcpy(digest.data(), command.getDigest().begin(), digest.size());
  return digest;
}

}  // namespace

std::vector<std::byte> Modules::fetch(wire::LoadModule::Reader command, CommandData& data) const {
  const protocol::ImageDigest digest = digest_in(command);
  auto found = data.size() == 0 ? cache_.find(digest) : data.read_all(protocol::kMaxImageBytes);
  require(found.has_value(), CUDA_ERROR_FILE_NOT_FOUND);
  require_plain_image(*found);
  return std::move(*found);
}

bool Modules::load(ObjectId id, Bytes image, bool was_sent, const void* substitute) {
  CompilerLog log;
  CUmodule module = nullptr;
  const CUresult status = cu_.cuModuleLoadDataEx(&module, substitute ? substitute : image.data(),
                                                 CompilerLog::kCount, log.names(), log.values());
  if (substitute && status != CUDA_SUCCESS) return load(id, image, was_sent);
  log.check(status);
  objects_.add(id, Kind::module, own(module, cu_.cuModuleUnload));
  if (was_sent) cache_.store(image);
  return substitute != nullptr;
}

ModuleCache::KeptImage Modules::keep(wire::LoadModule::Reader command, std::vector<std::byte> image) const {
  return cache_.keep(digest_in(command), std::move(image));
}

Answer Modules::link(wire::Link::Reader command, CommandData& data) const {
  const std::vector<std::byte> inputs = data.read_all(protocol::kMaxImageBytes);
  CompilerLog log;
  CUlinkState state = nullptr;
  check(cu_.cuLinkCreate(CompilerLog::kCount, log.names(), log.values(), &state));
  const Owned<CUlinkState> owner = own(state, cu_.cuLinkDestroy);

  Bytes rest = inputs;
  for (const auto input : command.getInputs()) {
    require(input.getBytes() <= rest.size() && input.getType() >= 0 &&
            input.getType() < CU_JIT_NUM_INPUT_TYPES);
    const auto type = static_cast<CUjitInputType>(input.getType());
    std::vector<std::byte> aligned(rest.begin(),
                                   rest.begin() + static_cast<std::ptrdiff_t>(input.getBytes()));
    rest = rest.subspan(input.getBytes());
    aligned.push_back({});  // PTX may come without its terminator.
    if (type == CU_JIT_INPUT_CUBIN || type == CU_JIT_INPUT_FATBINARY) require_plain_image(aligned);
    log.check(cu_.cuLinkAddData(state, type, aligned.data(), input.getBytes(), "input", 0, nullptr, nullptr));
  }
  void* image = nullptr;
  std::size_t size = 0;
  log.check(cu_.cuLinkComplete(state, &image, &size));
  return {static_cast<std::byte*>(image), static_cast<std::byte*>(image) + size};
}

Answer Modules::find_function(wire::FindSymbol::Reader command) {
  const auto module = objects_.share(ObjectId{command.getModule()}, Kind::module);
  CUfunction function = nullptr;
  check(cu_.cuModuleGetFunction(&function, static_cast<CUmodule>(module.get()), command.getName().cStr()));

  std::vector<std::pair<std::size_t, std::size_t>> layout;
  for (std::size_t offset = 0, size = 0;; layout.emplace_back(offset, size)) {
    const CUresult status = cu_.cuFuncGetParamInfo(function, layout.size(), &offset, &size);
    if (status == CUDA_ERROR_INVALID_VALUE) break;  // Past the last.
    check(status);
  }
  protocol::Outgoing<wire::FunctionInfo> info;
  auto parameters = info->initParameters(layout.size());
  for (unsigned i = 0; i < layout.size(); ++i) {
    parameters[i].setOffset(layout[i].first);
    parameters[i].setBytes(layout[i].second);
  }
  auto attributes = info->initAttributes(CU_FUNC_ATTRIBUTE_MAX);
  for (int i = 0, value = 0; i < CU_FUNC_ATTRIBUTE_MAX; ++i) {
    if (cu_.cuFuncGetAttribute(&value, static_cast<CUfunction_attribute>(i), function) == CUDA_SUCCESS) {
      attributes.set(i, value);
    }
  }
  objects_.add(ObjectId{command.getId()}, Kind::function, std::shared_ptr<void>(module, function));
  return answer_of_message(info.builder());
}

Answer Modules::find_variable(wire::FindSymbol::Reader command) {
  const auto module = objects_.share(ObjectId{command.getModule()}, Kind::module);
  const auto variable = std::make_shared<Variable>();
  check(cu_.cuModuleGetGlobal(&variable->address, &variable->bytes, static_cast<CUmodule>(module.get()),
                              command.getName().cStr()));
  objects_.add(ObjectId{command.getId()}, Kind::variable, variable, module);
  protocol::Outgoing<wire::Range> range;
  range->setAddress(variable->address);
  range->setBytes(variable->bytes);
  return answer_of_message(range.builder());
}

}  // namespace dscuda::server
