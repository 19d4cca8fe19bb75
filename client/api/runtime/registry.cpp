#include "client/api/runtime/registry.h"

#include <pthread.h>

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <unordered_map>
#include <vector>

#include "client/api/runtime/entry.h"
#include "client/api/runtime/twins.h"

namespace dscuda::client::runtime {

struct Symbol {
  Image* image;
  SymbolKind kind;
  const void* host_address;
  const char* name;
  CUkernel kernel = nullptr;
  // A template's kernel has one host address and a copy in each image that instantiates it. The first
  // copy is used; the others wait behind it in case its image is removed.
  Symbol* next_copy = nullptr;
};

struct Image {
  const void* wrapper = nullptr;
  std::atomic<CUlibrary> library = nullptr;
  std::deque<Symbol> symbols;
  std::vector<Symbol> unbound_managed_variables;
};

namespace {

struct Registry {
  std::shared_mutex mutex;
  std::unordered_map<const Image*, std::shared_ptr<Image>> images;
  std::unordered_map<const void*, Symbol*> symbols;
  std::unordered_map<CUkernel, const void*> host_addresses;
  std::vector<CUlibrary> orphaned_libraries;
};

// Never destroyed: programs call CUDA from their own static destructors.
Registry& registry() {
  static Registry* const instance = [] {
    auto* created = new Registry;
    // The child's thread does not own the parent's lock and cannot release it, so it gets a new one.
    pthread_atfork([] { registry().mutex.lock(); }, [] { registry().mutex.unlock(); },
                   [] { std::construct_at(&registry().mutex); });
    return created;
  }();
  return *instance;
}

// The next three run under the registry's lock.
Symbol* find_symbol(const void* host_address) {
  const auto found = registry().symbols.find(host_address);
  return found == registry().symbols.end() ? nullptr : found->second;
}

void link_symbol(const Symbol& symbol) {
  Symbol* added = &symbol.image->symbols.emplace_back(symbol);
  Symbol** link = &registry().symbols[symbol.host_address];
  while (*link) link = &(*link)->next_copy;
  *link = added;
}

void unlink_symbol(const Symbol& symbol) {
  const auto first = registry().symbols.find(symbol.host_address);
  Symbol** link = &first->second;
  while (*link != &symbol) link = &(*link)->next_copy;
  *link = symbol.next_copy;
  if (!first->second) registry().symbols.erase(first);
  if (symbol.kernel) registry().host_addresses.erase(symbol.kernel);
}

// Keeps the symbol alive without the lock, even if another thread exits meanwhile.
std::shared_ptr<Symbol> share_symbol(const void* host_address) {
  const std::shared_lock lock(registry().mutex);
  Symbol* symbol = find_symbol(host_address);
  if (!symbol) return nullptr;
  return {registry().images.at(symbol->image), symbol};
}

void unload_orphaned_libraries() {
  std::vector<CUlibrary> orphans;
  {
    const std::unique_lock lock(registry().mutex);
    orphans.swap(registry().orphaned_libraries);
  }
  for (CUlibrary library : orphans) cuLibraryUnload(library);
}

CUlibrary library_of(Image& image) {
  CUlibrary first = image.library;
  if (first) return first;
  check(cuInit(0));
  unload_orphaned_libraries();
  CUlibraryOption option = CU_LIBRARY_BINARY_IS_PRESERVED;
  void* enabled = pointer_to(1);
  CUlibrary loaded = nullptr;
  check(cuLibraryLoadData(&loaded, image.wrapper, nullptr, nullptr, 0, &option, &enabled, 1));
  if (image.library.compare_exchange_strong(first, loaded)) return loaded;
  cuLibraryUnload(loaded);
  return first;
}

// The runtime has its own code for each kind of name that an image lacks.
void check_found(CUresult status, cudaError_t if_missing) {
  require(status != CUDA_ERROR_NOT_FOUND, if_missing);
  check(status);
}

CUkernel load_kernel(const void* host_address) {
  const auto symbol = share_symbol(host_address);
  require(symbol && symbol->kind == SymbolKind::kernel, cudaErrorInvalidDeviceFunction);
  CUkernel kernel = nullptr;
  check_found(cuLibraryGetKernel(&kernel, library_of(*symbol->image), symbol->name),
              cudaErrorInvalidDeviceFunction);
  const std::unique_lock lock(registry().mutex);
  registry().host_addresses[kernel] = host_address;
  return symbol->kernel = kernel;
}

CUkernel checked_handle(const void* function) {
  const char* name = nullptr;
  require(function != nullptr, cudaErrorInvalidDeviceFunction);
  const CUresult status = cuFuncGetName(&name, static_cast<CUfunction>(const_cast<void*>(function)));
  require(status != CUDA_ERROR_INVALID_HANDLE && status != CUDA_ERROR_INVALID_VALUE,
          cudaErrorInvalidDeviceFunction);
  check(status);
  return static_cast<CUkernel>(const_cast<void*>(function));
}

Variable locate(const Symbol& symbol) {
  const auto look_up = symbol.kind == SymbolKind::managed_variable ? cuLibraryGetManaged : cuLibraryGetGlobal;
  Variable variable;
  check_found(look_up(&variable.address, &variable.size, library_of(*symbol.image), symbol.name),
              cudaErrorInvalidSymbol);
  return variable;
}

}  // namespace

Image* add_image(const void* wrapper) {
  auto image = std::make_shared<Image>();
  image->wrapper = wrapper;
  const std::unique_lock lock(registry().mutex);
  registry().images.emplace(image.get(), image);
  return image.get();
}

void add_symbol(Image& image, SymbolKind kind, const void* host_address, const char* name) {
  const Symbol symbol{&image, kind, host_address, name};
  const std::unique_lock lock(registry().mutex);
  link_symbol(symbol);
  if (kind == SymbolKind::managed_variable) image.unbound_managed_variables.push_back(symbol);
}

void bind_managed_variables(Image& image) {
  std::shared_ptr<Image> alive;
  std::vector<Symbol> variables;
  {
    const std::shared_lock lock(registry().mutex);
    const auto found = registry().images.find(&image);
    require(found != registry().images.end(), cudaErrorCudartUnloading);
    alive = found->second;
    variables = image.unbound_managed_variables;
  }
  for (Symbol& variable : variables) {
    void* storage = pointer_to(locate(variable).address);
    const std::unique_lock lock(registry().mutex);
    require(registry().images.contains(&image), cudaErrorCudartUnloading);
    *static_cast<void**>(const_cast<void*>(variable.host_address)) = storage;
    // Host code that names the variable as a symbol passes the address of its storage.
    variable.host_address = storage;
    link_symbol(variable);
  }
  const std::unique_lock lock(registry().mutex);
  image.unbound_managed_variables.clear();
}

void remove_image(Image& image) {
  const std::unique_lock lock(registry().mutex);
  const auto found = registry().images.find(&image);
  if (found == registry().images.end()) return;
  for (const Symbol& symbol : image.symbols) unlink_symbol(symbol);
  if (CUlibrary library = image.library) registry().orphaned_libraries.push_back(library);
  registry().images.erase(found);
}

CUkernel kernel_of(const void* function) {
  std::shared_lock lock(registry().mutex);
  const Symbol* symbol = find_symbol(function);
  if (symbol && symbol->kernel) return symbol->kernel;
  lock.unlock();
  return symbol ? load_kernel(function) : checked_handle(function);
}

const void* host_address_of(CUkernel kernel) {
  const std::shared_lock lock(registry().mutex);
  const auto found = registry().host_addresses.find(kernel);
  return found == registry().host_addresses.end() ? nullptr : found->second;
}

Variable variable_of(const void* symbol) {
  const auto found = share_symbol(symbol);
  require(found && found->kind != SymbolKind::kernel, cudaErrorInvalidSymbol);
  return locate(*found);
}

}  // namespace dscuda::client::runtime
