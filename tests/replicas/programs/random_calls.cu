// Makes a seeded, random sequence of CUDA calls, and checks every byte that comes back against a model
// on the host. The model applies each call at once. The device agrees with it because a call waits,
// through an event, for the last call that used the same memory; all other work is free to overlap.
// usage: random_calls [SEED] [CALLS]
#include <algorithm>
#include <cstring>
#include <functional>
#include <list>
#include <random>

#include "kernels/workload.h"
#include "tests/replicas/programs/verdict.h"

constexpr unsigned kTableWords = 64, kBlock = 64;
__device__ unsigned table[kTableWords];
__constant__ unsigned factor;

__global__ void stir(unsigned* words, unsigned count, unsigned salt) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) words[i] = stirred(words[i], salt + i);
}

__global__ void blend(unsigned* to, const unsigned* from, unsigned count) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) to[i] += from[i] * factor + table[i % kTableWords];
}

namespace {

using Bytes = std::vector<unsigned char>;

enum class Kind { device, pooled, managed, pinned, variable, array };

struct Memory {
  Memory(Kind kind, size_t words) : kind(kind), model(words) {
    CHECK(cudaEventCreateWithFlags(&last_use, cudaEventDisableTiming));
  }

  size_t size() const { return model.size() * sizeof(unsigned); }
  unsigned char* expected(size_t offset = 0) {
    return reinterpret_cast<unsigned char*>(model.data()) + offset;
  }
  unsigned char* at(size_t offset) const { return reinterpret_cast<unsigned char*>(words) + offset; }

  Kind kind;
  Words model;
  unsigned* words = nullptr;
  cudaEvent_t last_use = nullptr;
};

// A call that can be made now or captured in a graph, and its effect on the model.
struct Work {
  std::vector<Memory*> uses;
  std::function<void(cudaStream_t)> issue;
  std::function<void()> model;
};

struct Span {
  size_t offset, size;
};

// Pinned memory that a copy uses until the next synchronization, when it must hold `expected`.
struct Parcel {
  unsigned char* pinned;
  Bytes expected;

  void verify() const { compare("pinned memory after a copy", pinned, expected.data(), expected.size()); }
};

class Caller {
 public:
  explicit Caller(unsigned seed) : random_(seed) {
    for (size_t i = 1; i < std::size(streams_); ++i)
      CHECK(cudaStreamCreateWithFlags(&streams_[i], cudaStreamNonBlocking));
    CHECK(cudaMallocHost(&staging_, kStagingBytes));
    CHECK(cudaGetSymbolAddress(reinterpret_cast<void**>(&table_.words), table));
    replace_array();
    while (buffers_.size() < kFewestBuffers) allocate();
  }

  void call() {
    static constexpr std::pair<void (Caller::*)(), unsigned> kWeights[] = {
        {&Caller::allocate, 2},       {&Caller::release, 2},         {&Caller::upload, 4},
        {&Caller::upload_pinned, 3},  {&Caller::download, 8},        {&Caller::download_pinned, 5},
        {&Caller::download_rows, 2},  {&Caller::work, 30},           {&Caller::write_symbols, 2},
        {&Caller::read_symbol, 2},    {&Caller::touch_from_host, 4}, {&Caller::capture_graph, 1},
        {&Caller::launch_graph, 3},   {&Caller::replace_array, 1},   {&Caller::use_array, 3},
        {&Caller::replace_stream, 1}, {&Caller::synchronize, 2}};
    unsigned total = 0;
    for (const auto& entry : kWeights) total += entry.second;
    size_t ticket = below(total);
    const auto* chosen = kWeights;
    for (; ticket >= chosen->second; ++chosen) ticket -= chosen->second;
    (this->*chosen->first)();
  }

  void verify_everything() {
    synchronize();
    for (const Memory& memory : buffers_) compare_device("memory at the end", memory.words, memory.model);
    read_symbol();
    read_array();
  }

 private:
  static constexpr size_t kFewestBuffers = 3, kMostBuffers = 10, kStagingBytes = 1 << 19, kRowBytes = 128;

  size_t below(size_t limit) { return random_() % limit; }
  cudaStream_t any_stream() { return streams_[below(std::size(streams_))]; }

  Span span_of(const Memory& memory) {
    if (below(2) == 0) return {0, memory.size()};
    const size_t offset = below(memory.size());
    return {offset, 1 + below(memory.size() - offset)};
  }

  Bytes noise(size_t size) {
    Bytes bytes(size);
    for (unsigned char& byte : bytes) byte = random_();
    return bytes;
  }

  template <class Predicate>
  Memory& pick(Predicate suits) {
    std::vector<Memory*> choices;
    for (Memory& memory : buffers_)
      if (suits(memory)) choices.push_back(&memory);
    return choices.empty() || below(12) == 0 ? table_ : *choices[below(choices.size())];
  }

  // A copy between two host buffers has rules of its own, which are not the subject here.
  Memory& pick_on_device() {
    return pick([](const Memory& memory) { return memory.kind != Kind::pinned; });
  }

  void in_order(cudaStream_t stream, const std::vector<Memory*>& uses, const std::function<void()>& issue) {
    for (const Memory* memory : uses) CHECK(cudaStreamWaitEvent(stream, memory->last_use));
    issue();
    CHECK(cudaGetLastError());
    for (const Memory* memory : uses) CHECK(cudaEventRecord(memory->last_use, stream));
  }

  void perform(const Work& work) {
    cudaStream_t stream = any_stream();
    in_order(stream, work.uses, [&] { work.issue(stream); });
    work.model();
  }

  void synchronize() {
    CHECK(cudaDeviceSynchronize());
    for (const Parcel& parcel : parcels_) parcel.verify();
    parcels_.clear();
    staged_ = 0;
  }

  Parcel& stage(Bytes expected) {
    if (staged_ + expected.size() > kStagingBytes) synchronize();
    unsigned char* pinned = staging_ + staged_;
    staged_ += expected.size();
    return parcels_.emplace_back(Parcel{pinned, std::move(expected)});
  }

  void allocate() {
    if (buffers_.size() == kMostBuffers) return;
    const auto kind = static_cast<Kind>(below(4));
    Memory& memory = buffers_.emplace_back(kind, 1 + below(below(16) == 0 ? 80000 : 2000));
    cudaStream_t stream = any_stream();
    if (kind == Kind::device) CHECK(cudaMalloc(&memory.words, memory.size()));
    if (kind == Kind::pooled) CHECK(cudaMallocAsync(&memory.words, memory.size(), stream));
    if (kind == Kind::managed) CHECK(cudaMallocManaged(&memory.words, memory.size()));
    if (kind == Kind::pinned) {
      CHECK(cudaHostAlloc(&memory.words, memory.size(), cudaHostAllocMapped));
      std::memset(memory.words, 0, memory.size());
    } else {
      in_order(stream, {&memory}, [&] { CHECK(cudaMemsetAsync(memory.words, 0, memory.size(), stream)); });
    }
  }

  void release() {
    if (buffers_.size() == kFewestBuffers) return;
    const auto memory = std::next(buffers_.begin(), below(buffers_.size()));
    if (std::count(graph_.uses.begin(), graph_.uses.end(), &*memory) > 0) graph_ = {};
    if (memory->kind == Kind::pooled) {
      cudaStream_t stream = any_stream();
      in_order(stream, {&*memory}, [&] { CHECK(cudaFreeAsync(memory->words, stream)); });
    } else {
      CHECK(cudaEventSynchronize(memory->last_use));
      CHECK(memory->kind == Kind::pinned ? cudaFreeHost(memory->words) : cudaFree(memory->words));
    }
    CHECK(cudaEventDestroy(memory->last_use));
    buffers_.erase(memory);
  }

  void upload() {
    Memory& to = pick_on_device();
    const Span span = span_of(to);
    Bytes bytes = noise(span.size);
    std::memcpy(to.expected(span.offset), bytes.data(), span.size);
    cudaStream_t stream = any_stream();
    in_order(stream, {&to}, [&] {
      CHECK(stream ? cudaMemcpyAsync(to.at(span.offset), bytes.data(), span.size, cudaMemcpyDefault, stream)
                   : cudaMemcpy(to.at(span.offset), bytes.data(), span.size, cudaMemcpyDefault));
    });
    std::fill(bytes.begin(), bytes.end(), 0xee);
  }

  void upload_pinned() {
    Memory& to = pick_on_device();
    const Span span = span_of(to);
    const Parcel& parcel = stage(noise(span.size));
    std::memcpy(parcel.pinned, parcel.expected.data(), span.size);
    std::memcpy(to.expected(span.offset), parcel.pinned, span.size);
    cudaStream_t stream = any_stream();
    in_order(stream, {&to}, [&] {
      CHECK(cudaMemcpyAsync(to.at(span.offset), parcel.pinned, span.size, cudaMemcpyDefault, stream));
    });
  }

  void download() {
    Memory& from = pick_on_device();
    const Span span = span_of(from);
    Bytes got(span.size);
    in_order(nullptr, {&from},
             [&] { CHECK(cudaMemcpy(got.data(), from.at(span.offset), span.size, cudaMemcpyDefault)); });
    compare("a download", got.data(), from.expected(span.offset), span.size);
  }

  // The bytes must be right at the first moment the program may look, however it learns of that.
  void download_pinned() {
    Memory& from = pick_on_device();
    const Span span = span_of(from);
    Parcel& parcel = stage(Bytes(from.expected(span.offset), from.expected(span.offset + span.size)));
    cudaStream_t stream = any_stream();
    in_order(stream, {&from}, [&] {
      CHECK(cudaMemcpyAsync(parcel.pinned, from.at(span.offset), span.size, cudaMemcpyDefault, stream));
    });
    switch (below(5)) {
      case 0:
        CHECK(cudaStreamSynchronize(stream));
        return parcel.verify();
      case 1:
        CHECK(cudaEventSynchronize(from.last_use));
        return parcel.verify();
      case 2:
        return CHECK(cudaLaunchHostFunc(
            stream, [](void* arrived) { static_cast<Parcel*>(arrived)->verify(); }, &parcel));
      default:
        return;
    }
  }

  void download_rows() {
    Memory& from = pick_on_device();
    const size_t width = 1 + below(kRowBytes), rows = from.size() / kRowBytes;
    if (rows == 0) return;
    Bytes got(width * rows);
    in_order(nullptr, {&from}, [&] {
      CHECK(cudaMemcpy2D(got.data(), width, from.words, kRowBytes, width, rows, cudaMemcpyDefault));
    });
    for (size_t row = 0; row < rows; ++row)
      compare("a row", &got[row * width], from.expected(row * kRowBytes), width);
  }

  Work stirring(Memory* to) {
    const unsigned count = to->model.size(), salt = random_();
    return {{to},
            [=](cudaStream_t stream) {
              stir<<<dscuda::blocks_for(count, kBlock), kBlock, 0, stream>>>(to->words, count, salt);
            },
            [=] {
              for (unsigned i = 0; i < count; ++i) to->model[i] = stirred(to->model[i], salt + i);
            }};
  }

  Work blending(Memory* to, Memory* from) {
    const unsigned count = std::min(to->model.size(), from->model.size());
    return {{to, from, &table_},
            [=](cudaStream_t stream) {
              blend<<<dscuda::blocks_for(count, kBlock), kBlock, 0, stream>>>(to->words, from->words, count);
            },
            [=] {
              for (unsigned i = 0; i < count; ++i)
                to->model[i] += from->model[i] * factor_ + table_.model[i % kTableWords];
            }};
  }

  Work filling(Memory* to) {
    const Span span = span_of(*to);
    const int value = below(256);
    return {
        {to},
        [=](cudaStream_t stream) { CHECK(cudaMemsetAsync(to->at(span.offset), value, span.size, stream)); },
        [=] { std::memset(to->expected(span.offset), value, span.size); }};
  }

  Work copying(Memory* to, Memory* from) {
    const Span target = span_of(*to), source = span_of(*from);
    const size_t size = std::min(target.size, source.size);
    return {{to, from},
            [=](cudaStream_t stream) {
              CHECK(cudaMemcpyAsync(to->at(target.offset), from->at(source.offset), size, cudaMemcpyDefault,
                                    stream));
            },
            [=] { std::memcpy(to->expected(target.offset), from->expected(source.offset), size); }};
  }

  Work any_work() {
    Memory *any = &pick([](const Memory&) { return true; }), *on_device = &pick_on_device();
    const size_t choice = below(10);
    if (choice == 0) return filling(on_device);
    if (choice == 1 && any != on_device) return copying(any, on_device);
    if (choice == 2 && any != on_device) return copying(on_device, any);
    if (choice <= 5 && any != &table_) return blending(any, on_device);
    return stirring(any);
  }

  void work() { perform(any_work()); }

  // The table's event also guards the factor.
  void write_symbols() {
    const Span span = span_of(table_);
    const Bytes bytes = noise(span.size);
    std::memcpy(table_.expected(span.offset), bytes.data(), span.size);
    factor_ = random_();
    in_order(nullptr, {&table_}, [&] {
      CHECK(cudaMemcpyToSymbol(table, bytes.data(), span.size, span.offset));
      CHECK(cudaMemcpyToSymbol(factor, &factor_, sizeof factor_));
    });
  }

  void read_symbol() {
    Bytes got(table_.size());
    in_order(nullptr, {&table_}, [&] { CHECK(cudaMemcpyFromSymbol(got.data(), table, got.size())); });
    compare("a variable", got.data(), table_.expected(), got.size());
  }

  void touch_from_host() {
    Memory& memory = pick([](const Memory& m) { return m.kind == Kind::pinned || m.kind == Kind::managed; });
    if (&memory == &table_) return;
    synchronize();
    compare("mapped or managed memory", memory.words, memory.expected(), memory.size());
    const Span span = span_of(memory);
    const Bytes bytes = noise(span.size);
    std::memcpy(memory.at(span.offset), bytes.data(), span.size);
    std::memcpy(memory.expected(span.offset), bytes.data(), span.size);
  }

  void capture_graph() {
    std::vector<Work> parts(1 + below(4));
    std::generate(parts.begin(), parts.end(), [this] { return any_work(); });
    cudaGraph_t graph;
    CHECK(cudaStreamBeginCapture(streams_[1], cudaStreamCaptureModeThreadLocal));
    for (const Work& part : parts) part.issue(streams_[1]);
    CHECK(cudaStreamEndCapture(streams_[1], &graph));
    if (executable_) CHECK(cudaGraphExecDestroy(executable_));
    CHECK(cudaGraphInstantiate(&executable_, graph));
    CHECK(cudaGraphDestroy(graph));

    graph_ = {{},
              [this](cudaStream_t stream) { CHECK(cudaGraphLaunch(executable_, stream)); },
              [parts] {
                for (const Work& part : parts) part.model();
              }};
    for (const Work& part : parts) graph_.uses.insert(graph_.uses.end(), part.uses.begin(), part.uses.end());
  }

  void launch_graph() {
    if (graph_.issue) perform(graph_);
  }

  void replace_array() {
    CHECK(cudaEventSynchronize(texels_.last_use));
    if (array_) CHECK(cudaFreeArray(array_));
    const size_t rows = 1 + below(20);
    const cudaChannelFormatDesc format = cudaCreateChannelDesc<unsigned>();
    CHECK(cudaMallocArray(&array_, &format, kRowBytes / sizeof(unsigned), rows));
    texels_.model.resize(rows * kRowBytes / sizeof(unsigned));
    for (unsigned& texel : texels_.model) texel = random_();
    in_order(nullptr, {&texels_}, [&] {
      CHECK(cudaMemcpy2DToArray(array_, 0, 0, texels_.expected(), kRowBytes, kRowBytes, rows,
                                cudaMemcpyDefault));
    });
  }

  void read_array() {
    Bytes got(texels_.size());
    in_order(nullptr, {&texels_}, [&] {
      CHECK(cudaMemcpy2DFromArray(got.data(), kRowBytes, array_, 0, 0, kRowBytes, got.size() / kRowBytes,
                                  cudaMemcpyDefault));
    });
    compare("an array", got.data(), texels_.expected(), got.size());
  }

  void use_array() {
    Memory& linear = pick_on_device();
    const size_t rows = std::min(linear.size(), texels_.size()) / kRowBytes, choice = below(3);
    if (rows == 0 || choice == 0) return read_array();
    cudaStream_t stream = any_stream();
    in_order(stream, {&linear, &texels_}, [&] {
      CHECK(choice == 1 ? cudaMemcpy2DToArrayAsync(array_, 0, 0, linear.words, kRowBytes, kRowBytes, rows,
                                                   cudaMemcpyDefault, stream)
                        : cudaMemcpy2DFromArrayAsync(linear.words, kRowBytes, array_, 0, 0, kRowBytes, rows,
                                                     cudaMemcpyDefault, stream));
    });
    Memory &to = choice == 1 ? texels_ : linear, &from = choice == 1 ? linear : texels_;
    std::memcpy(to.expected(), from.expected(), rows * kRowBytes);
  }

  void replace_stream() {
    cudaStream_t& stream = streams_[1 + below(std::size(streams_) - 1)];
    CHECK(cudaStreamDestroy(stream));
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  }

  std::mt19937 random_;
  cudaStream_t streams_[4] = {};  // The first is the default stream.
  std::list<Memory> buffers_;
  Memory table_{Kind::variable, kTableWords};
  unsigned factor_ = 0;
  Memory texels_{Kind::array, 0};
  cudaArray_t array_ = nullptr;
  Work graph_;
  cudaGraphExec_t executable_ = nullptr;
  unsigned char* staging_ = nullptr;
  size_t staged_ = 0;
  std::list<Parcel> parcels_;
};

}  // namespace

int main(int argc, char** argv) {
  int seed = 1, calls = 500;
  dscuda::parse_sizes(argc, argv,
                      {{"SEED", "chooses the sequence", &seed, 0, 1000000000},
                       {"CALLS", "its length", &calls, 0, 1000000000}});
  Caller caller(seed);
  for (int i = 0; i < calls; ++i) caller.call();
  caller.verify_everything();
  std::puts("PASS");
}
