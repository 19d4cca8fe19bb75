// The functions of dscuda.h.
#include "client/api/driver/entry.h"
#include "client/api/runtime/entry.h"
#include "client/core/offers.h"
#include "client/replica/control.h"

#pragma GCC visibility push(default)
#include "client/api/include/dscuda.h"
#pragma GCC visibility pop

using dscuda::client::replica_control;
using Correction = dscuda::client::ReplicaControl::Correction;

namespace {

template <class Source>
void copy_each(void** destinations, int count, bool arguments_given, const Source& source_of) {
  if (count < 0 || (count > 0 && !(destinations && arguments_given))) {
    dscuda::client::runtime::record(cudaErrorInvalidValue);
    return;
  }
  for (int i = 0; i < count; ++i) {
    const auto [source, bytes] = source_of(i);
    if (bytes < 0) dscuda::client::runtime::record(cudaErrorInvalidValue);
    if (bytes < 0 || cudaMemcpy(destinations[i], source, bytes, cudaMemcpyDefault) != cudaSuccess) return;
  }
  cudaStreamSynchronize(cudaStreamLegacy);  // Copies within the current device do not wait by themselves.
}

}  // namespace

int dscudaNredundancy() {
  int device = 0;
  return cudaGetDevice(&device) == cudaSuccess ? static_cast<int>(replica_control().replicas.at(device)) : 0;
}

void dscudaSetAutoVerb(int verb) { replica_control().correction = verb ? Correction::on : Correction::off; }

int dscudaGetAutoVerb() {
  const int replicas = dscudaNredundancy();  // Reads the environment, if that has not happened yet.
  const Correction correction = replica_control().correction;
  return correction == Correction::unset ? replicas > 1 : correction == Correction::on;
}

void dscudaSetErrorHandler(void (*handler)(void*), void* argument) {
  replica_control().set_handler(handler ? std::function<void()>([=] { handler(argument); }) : nullptr);
}

void dscudaWriteReport() {
  dscuda::client::entry([](dscuda::client::Api&) { dscuda::client::write_report(); }, true);
}

void dscudaMemcopies(void** dst, void** src, int* counts, int n) {
  copy_each(dst, n, src && counts, [&](int i) { return std::pair(src[i], counts[i]); });
}

void dscudaBroadcast(void** dst, void* src, int count, int n) {
  copy_each(dst, n, true, [&](int) { return std::pair(src, count); });
}
