// It convolves one image with filters of one point, and records the host arguments of other work.
#include <cudnn.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "tests/libraries/doubles/double.h"

using namespace dscuda::test;

struct cudnnContext {
  cudaStream_t stream = nullptr;
};

struct cudnnTensorStruct {
  cudnnDataType_t type = CUDNN_DATA_FLOAT;
  std::vector<int> sizes;

  double factor(const void* given) const {
    return type == CUDNN_DATA_DOUBLE ? *static_cast<const double*>(given) : *static_cast<const float*>(given);
  }
};

struct cudnnDropoutStruct {
  float dropout = 0;
  void* states = nullptr;
  unsigned long long seed = 0;
};

struct cudnnFilterStruct {};
struct cudnnConvolutionStruct {};
struct cudnnRNNStruct {};
struct cudnnCTCLossStruct {};

namespace {

constexpr cudnnStatus_t kSuccess = CUDNN_STATUS_SUCCESS;
constexpr size_t kStatesBytes = 64;
constexpr int64_t kEngines = 2;  // The first can make no plan.

// An attribute's elements are widened to 8 bytes. As cuDNN may, it keeps only pointers to other descriptors.
struct Descriptor {
  cudnnBackendDescriptorType_t type;
  bool finalized = false;
  std::map<int, std::vector<int64_t>> attributes;

  int64_t number(int attribute) const { return attributes.at(attribute).at(0); }
  const Descriptor& part(int attribute) const { return *reinterpret_cast<Descriptor*>(number(attribute)); }

  // Of a variant pack.
  float* data_of(const Descriptor& tensor) const {
    const std::vector<int64_t>& ids = attributes.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    const auto at = std::ranges::find(ids, tensor.number(CUDNN_ATTR_TENSOR_UNIQUE_ID)) - ids.begin();
    return reinterpret_cast<float*>(attributes.at(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(at));
  }
};

size_t bytes_of(cudnnBackendAttributeType_t type) {
  const bool wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_DOUBLE || type == CUDNN_TYPE_VOID_PTR ||
                    type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
  return wide ? 8 : type == CUDNN_TYPE_BOOLEAN ? 1 : 4;
}

// In this double a configuration is its own engine, and both hold the graph.
Descriptor engine_for(cudnnBackendDescriptorType_t type, int64_t graph, int64_t index) {
  return {type,
          true,
          {{CUDNN_ATTR_ENGINE_OPERATION_GRAPH, {graph}},
           {CUDNN_ATTR_ENGINE_GLOBAL_INDEX, {index}},
           {CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, {CUDNN_NUMERICAL_NOTE_WINOGRAD}}}};
}

cudnnStatus_t convolve(cudnnHandle_t handle, int points, int inputs, int outputs, float alpha, const void* x,
                       const void* w, float beta, void* y) {
  const Product product{.m = points,
                        .n = outputs,
                        .k = inputs,
                        .alpha = {alpha},
                        .beta = {beta},
                        .a = static_cast<const float*>(x),
                        .b = static_cast<const float*>(w),
                        .c = static_cast<float*>(y),
                        .d = static_cast<float*>(y)};
  return queue(product, handle->stream) ? kSuccess : CUDNN_STATUS_EXECUTION_FAILED;
}

std::string listed(const int* numbers, int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += " " + std::to_string(numbers[i]);
  return text;
}

}  // namespace

#define DESCRIPTOR(Name)                                                                             \
  DOUBLE_EXPORT cudnnStatus_t cudnnCreate##Name##Descriptor(cudnn##Name##Descriptor_t* descriptor) { \
    *descriptor = new cudnn##Name##Struct;                                                           \
    return kSuccess;                                                                                 \
  }                                                                                                  \
  DOUBLE_EXPORT cudnnStatus_t cudnnDestroy##Name##Descriptor(cudnn##Name##Descriptor_t descriptor) { \
    delete descriptor;                                                                               \
    return kSuccess;                                                                                 \
  }

DESCRIPTOR(Tensor)
DESCRIPTOR(Filter)
DESCRIPTOR(Convolution)
DESCRIPTOR(Dropout)
DESCRIPTOR(RNN)
DESCRIPTOR(CTCLoss)

DOUBLE_EXPORT cudnnStatus_t cudnnGetProperty(libraryPropertyType type, int* value) {
  *value = version_part(type, CUDNN_MAJOR);
  return kSuccess;
}

DOUBLE_EXPORT cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  record("cudnnCreate");
  *handle = new cudnnContext;
  return kSuccess;
}

DOUBLE_EXPORT cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  record("cudnnDestroy");
  delete handle;
  return kSuccess;
}

DOUBLE_EXPORT cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return kSuccess;
}

DOUBLE_EXPORT cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                                         void** descriptor) {
  *descriptor = new Descriptor{type, false, {}};
  return kSuccess;
}

DOUBLE_EXPORT cudnnStatus_t cudnnBackendDestroyDescriptor(void* descriptor) {
  delete static_cast<Descriptor*>(descriptor);
  return kSuccess;
}

DOUBLE_EXPORT cudnnStatus_t cudnnBackendSetAttribute(void* descriptor, cudnnBackendAttributeName_t attribute,
                                                     cudnnBackendAttributeType_t type, int64_t count,
                                                     const void* elements) {
  Descriptor& self = *static_cast<Descriptor*>(descriptor);
  if (self.finalized) return CUDNN_STATUS_BAD_PARAM;
  std::vector<int64_t>& values = self.attributes[attribute] = std::vector<int64_t>(count);
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(&values[i], static_cast<const char*>(elements) + i * bytes_of(type), bytes_of(type));
  return kSuccess;
}

DOUBLE_EXPORT cudnnStatus_t cudnnBackendFinalize(void* descriptor) {
  Descriptor& self = *static_cast<Descriptor*>(descriptor);
  if (self.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    if (self.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).number(CUDNN_ATTR_ENGINE_GLOBAL_INDEX) == 0)
      return CUDNN_STATUS_NOT_SUPPORTED;
    record("plan");
    self.attributes[CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE] = {128};
  }
  self.finalized = true;
  return kSuccess;
}

DOUBLE_EXPORT cudnnStatus_t cudnnBackendGetAttribute(void* const descriptor,
                                                     cudnnBackendAttributeName_t attribute,
                                                     cudnnBackendAttributeType_t type, int64_t wanted,
                                                     int64_t* count, void* elements) {
  const Descriptor& self = *static_cast<Descriptor*>(descriptor);
  if (!self.finalized) return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
  auto* const descriptors = static_cast<Descriptor**>(elements);
  int64_t all = 1;
  if (attribute == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    all = kEngines;
    if (elements) record("heuristics");
    for (int64_t i = 0; i < std::min(wanted, all); ++i)
      *descriptors[i] =
          engine_for(descriptors[i]->type, self.number(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH), i);
  } else if (attribute == CUDNN_ATTR_ENGINECFG_ENGINE) {
    *descriptors[0] = engine_for(descriptors[0]->type, self.number(CUDNN_ATTR_ENGINE_OPERATION_GRAPH),
                                 self.number(CUDNN_ATTR_ENGINE_GLOBAL_INDEX));
  } else {
    const std::vector<int64_t>& values = self.attributes.at(attribute);
    all = static_cast<int64_t>(values.size());
    for (int64_t i = 0; elements && i < std::min(wanted, all); ++i)
      std::memcpy(static_cast<char*>(elements) + i * bytes_of(type), &values[i], bytes_of(type));
  }
  if (count) *count = all;
  return kSuccess;
}

// A convolution, and perhaps a product with a scalar.
DOUBLE_EXPORT cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, void* plan, void* variant_pack) {
  const Descriptor& pack = *static_cast<Descriptor*>(variant_pack);
  const Descriptor& graph = static_cast<Descriptor*>(plan)
                                ->part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)
                                .part(CUDNN_ATTR_ENGINE_OPERATION_GRAPH);
  if (!pack.finalized || !pack.number(CUDNN_ATTR_VARIANT_PACK_WORKSPACE)) return CUDNN_STATUS_BAD_PARAM;
  if (graph.number(CUDNN_ATTR_OPERATIONGRAPH_HANDLE) != reinterpret_cast<int64_t>(handle))
    record("other handle");
  const std::vector<int64_t>& operations = graph.attributes.at(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  const Descriptor& convolution = graph.part(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  const Descriptor& x = convolution.part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X);
  const Descriptor& w = convolution.part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W);
  const Descriptor* y = &convolution.part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y);
  float scale = 1;
  if (operations.size() == 2) {
    const Descriptor& product = *reinterpret_cast<Descriptor*>(operations[1]);
    const Descriptor& scalar = product.part(CUDNN_ATTR_OPERATION_POINTWISE_BDESC);
    if (scalar.number(CUDNN_ATTR_TENSOR_IS_BY_VALUE) != 1) return CUDNN_STATUS_NOT_SUPPORTED;
    scale = *pack.data_of(scalar);
    y = &product.part(CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
  }
  const auto size = [](const Descriptor& tensor, int dimension) {
    return static_cast<int>(tensor.attributes.at(CUDNN_ATTR_TENSOR_DIMENSIONS).at(dimension));
  };
  return convolve(handle, size(x, 2) * size(x, 3), size(w, 1), size(w, 0), scale, pack.data_of(x),
                  pack.data_of(w), 0, pack.data_of(*y));
}

DOUBLE_EXPORT cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensor, cudnnDataType_t type,
                                                       int rank, const int* sizes, const int*) {
  *tensor = {type, {sizes, sizes + rank}};
  return kSuccess;
}

DOUBLE_EXPORT cudnnStatus_t cudnnGetTensorNdDescriptor(cudnnTensorDescriptor_t tensor, int wanted,
                                                       cudnnDataType_t* type, int* rank, int* sizes, int*) {
  *type = tensor->type;
  *rank = static_cast<int>(tensor->sizes.size());
  std::copy_n(tensor->sizes.begin(), std::min(wanted, *rank), sizes);
  return kSuccess;
}

DOUBLE_EXPORT cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t, cudnnDataType_t,
                                                       cudnnTensorFormat_t, int, int, int, int) {
  return kSuccess;
}

DOUBLE_EXPORT cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t, int, int, int, int,
                                                            int, int, cudnnConvolutionMode_t,
                                                            cudnnDataType_t) {
  return kSuccess;
}

DOUBLE_EXPORT cudnnStatus_t cudnnFindConvolutionForwardAlgorithm(
    cudnnHandle_t, cudnnTensorDescriptor_t, cudnnFilterDescriptor_t, cudnnConvolutionDescriptor_t,
    cudnnTensorDescriptor_t, int wanted, int* count, cudnnConvolutionFwdAlgoPerf_t* results) {
  record("search");
  *count = std::min(wanted, 2);
  for (int i = 0; i < *count; ++i) {
    results[i] = {};
    results[i].algo = i == 0 ? CUDNN_CONVOLUTION_FWD_ALGO_FFT : CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM;
    results[i].memory = i == 0 ? 1 << 20 : 0;
  }
  return kSuccess;
}

DOUBLE_EXPORT cudnnStatus_t cudnnConvolutionForward(
    cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t x_tensor, const void* x,
    cudnnFilterDescriptor_t, const void* w, cudnnConvolutionDescriptor_t, cudnnConvolutionFwdAlgo_t algo,
    void*, size_t workspace_bytes, const void* beta, cudnnTensorDescriptor_t y_tensor, void* y) {
  if (algo == CUDNN_CONVOLUTION_FWD_ALGO_FFT && workspace_bytes < 1 << 20) return CUDNN_STATUS_BAD_PARAM;
  const std::vector<int>& sizes = x_tensor->sizes;
  return convolve(handle, sizes[2] * sizes[3], sizes[1], y_tensor->sizes[1],
                  *static_cast<const float*>(alpha), x, w, *static_cast<const float*>(beta), y);
}

DOUBLE_EXPORT cudnnStatus_t cudnnScaleTensor(cudnnHandle_t, cudnnTensorDescriptor_t tensor, void*,
                                             const void* alpha) {
  record("scale by %.10g", tensor->factor(alpha));
  return kSuccess;
}

DOUBLE_EXPORT cudnnStatus_t cudnnDeriveBNTensorDescriptor(cudnnTensorDescriptor_t derived,
                                                          cudnnTensorDescriptor_t x, cudnnBatchNormMode_t) {
  *derived = {x->type == CUDNN_DATA_DOUBLE ? x->type : CUDNN_DATA_FLOAT, {1, x->sizes[1], 1, 1}};
  return kSuccess;
}

DOUBLE_EXPORT cudnnStatus_t cudnnCTCLoss(cudnnHandle_t, cudnnTensorDescriptor_t probabilities, const void*,
                                         const int* labels, const int* label_lengths,
                                         const int* input_lengths, void*, cudnnTensorDescriptor_t, void*,
                                         cudnnCTCLossAlgo_t, cudnnCTCLossDescriptor_t, void*, size_t) {
  std::string text;
  for (int i = 0; i < probabilities->sizes[1]; labels += label_lengths[i++])
    text += listed(labels, label_lengths[i]) + " in " + std::to_string(input_lengths[i]) + ";";
  record("labels%s", text.c_str());
  return kSuccess;
}

DOUBLE_EXPORT cudnnStatus_t cudnnDropoutGetStatesSize(cudnnHandle_t, size_t* bytes) {
  *bytes = kStatesBytes;
  return kSuccess;
}

DOUBLE_EXPORT cudnnStatus_t cudnnRestoreDropoutDescriptor(cudnnDropoutDescriptor_t descriptor, cudnnHandle_t,
                                                          float dropout, void* states, size_t bytes,
                                                          unsigned long long seed) {
  if (bytes < kStatesBytes) return CUDNN_STATUS_BAD_PARAM;
  *descriptor = {dropout, states, seed};
  return kSuccess;
}

// The first state is the seed, and each use doubles it.
DOUBLE_EXPORT cudnnStatus_t cudnnSetDropoutDescriptor(cudnnDropoutDescriptor_t descriptor,
                                                      cudnnHandle_t handle, float dropout, void* states,
                                                      size_t, unsigned long long seed) {
  *descriptor = {dropout, states ? states : descriptor->states, seed};
  if (!states) return kSuccess;
  const auto first = static_cast<float>(seed);
  unsigned bits = 0;
  std::memcpy(&bits, &first, sizeof bits);
  return driver().cuMemsetD32Async(reinterpret_cast<CUdeviceptr>(states), bits, 1, handle->stream) ==
                 CUDA_SUCCESS
             ? kSuccess
             : CUDNN_STATUS_EXECUTION_FAILED;
}

DOUBLE_EXPORT cudnnStatus_t cudnnGetDropoutDescriptor(cudnnDropoutDescriptor_t descriptor, cudnnHandle_t,
                                                      float* dropout, void** states,
                                                      unsigned long long* seed) {
  *dropout = descriptor->dropout;
  *states = descriptor->states;
  *seed = descriptor->seed;
  return kSuccess;
}

// It gives the state times the ratio.
DOUBLE_EXPORT cudnnStatus_t cudnnDropoutForward(cudnnHandle_t handle, cudnnDropoutDescriptor_t descriptor,
                                                cudnnTensorDescriptor_t, const void*, cudnnTensorDescriptor_t,
                                                void* y, void*, size_t) {
  void* const states = descriptor->states;
  if (!states) return CUDNN_STATUS_BAD_PARAM;
  convolve(handle, 1, 1, 1, descriptor->dropout, states, nullptr, 0, y);
  return convolve(handle, 1, 1, 1, 2, states, nullptr, 0, states);
}

DOUBLE_EXPORT cudnnStatus_t cudnnSetRNNDescriptor_v8(cudnnRNNDescriptor_t, cudnnRNNAlgo_t, cudnnRNNMode_t,
                                                     cudnnRNNBiasMode_t, cudnnDirectionMode_t,
                                                     cudnnRNNInputMode_t, cudnnDataType_t, cudnnDataType_t,
                                                     cudnnMathType_t, int32_t, int32_t, int32_t, int32_t,
                                                     cudnnDropoutDescriptor_t, uint32_t) {
  return kSuccess;
}

// Of a network whose matrices are all 8 by 8, and which has no biases.
DOUBLE_EXPORT cudnnStatus_t cudnnGetRNNWeightParams(cudnnHandle_t, cudnnRNNDescriptor_t, int32_t, size_t,
                                                    const void* space, int32_t id,
                                                    cudnnTensorDescriptor_t matrix, void** matrix_address,
                                                    cudnnTensorDescriptor_t bias, void** bias_address) {
  *matrix = {CUDNN_DATA_FLOAT, {1, 8, 8}};
  *matrix_address = const_cast<float*>(static_cast<const float*>(space)) + std::ptrdiff_t{64} * id;
  *bias = {};
  *bias_address = nullptr;
  return kSuccess;
}
