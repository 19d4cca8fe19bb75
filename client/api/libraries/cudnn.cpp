// The entry points of cuDNN that are not one call each.
#include <cudnn.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "client/api/libraries/front.h"

namespace dscuda::libraries {
decltype(cudnnCreate) forward_cudnnCreate;
decltype(cudnnBackendGetAttribute) forward_cudnnBackendGetAttribute;
decltype(cudnnSetDropoutDescriptor) forward_cudnnSetDropoutDescriptor;
decltype(cudnnGetRNNWeightParams) forward_cudnnGetRNNWeightParams;
}  // namespace dscuda::libraries

namespace {

using namespace dscuda::libraries;

constexpr cudnnStatus_t kSuccess = CUDNN_STATUS_SUCCESS;

// Makes a search that brings its own memory look like one that had only the program's workspace.
template <class Result, class... Descriptors>
cudnnStatus_t find_within(size_t workspace_bytes, int wanted, int* count, Result* results, const auto& find,
                          Descriptors... descriptors) {
  if (wanted <= 0 || !count || !results) return CUDNN_STATUS_BAD_PARAM;
  std::array<Result, 32> all{};  // Each algorithm is tried with tensor cores and without.
  int found = 0;
  if (const cudnnStatus_t status = find(descriptors..., all.size(), &found, all.data())) return status;
  const std::span tried = std::span(all).first(std::clamp<int>(found, 0, all.size()));
  for (Result& each : tried) {
    if (each.status != kSuccess || each.memory <= workspace_bytes) continue;
    each.status = CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
    each.time = -1;
  }
  *count = 0;
  for (const bool usable : {true, false}) {
    for (const Result& each : tried) {
      if ((each.status == kSuccess) == usable && *count < wanted) results[(*count)++] = each;
    }
  }
  return kSuccess;
}

// Setting a descriptor changes it, and servers share those that are alike. So this sets one unlike any that a
// program uses.
cudnnStatus_t seed_generators(cudnnHandle_t handle, float dropout, void* states, size_t bytes,
                              unsigned long long seed) {
  cudnnDropoutDescriptor_t spare = nullptr;
  cudnnStatus_t status = cudnnCreateDropoutDescriptor(&spare);
  if (status != kSuccess) return status;
  status = cudnnRestoreDropoutDescriptor(spare, handle, 0, nullptr, SIZE_MAX, 0);
  if (status == kSuccess)
    status = forward_cudnnSetDropoutDescriptor(spare, handle, dropout, states, bytes, seed);
  cudnnDestroyDropoutDescriptor(spare);
  return status;
}

// Restoring needs their full size, even if there are none.
cudnnStatus_t get_states(cudnnDropoutDescriptor_t descriptor, cudnnHandle_t handle, void** states,
                         size_t* bytes) {
  float dropout = 0;
  unsigned long long seed = 0;
  const cudnnStatus_t status = cudnnGetDropoutDescriptor(descriptor, handle, &dropout, states, &seed);
  return status == kSuccess ? cudnnDropoutGetStatesSize(handle, bytes) : status;
}

}  // namespace

// A plan's recipe holds the handle's as it then was. With a stream from the start, that stays the handle's
// own.
DSCUDA_FRONT cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  const cudnnStatus_t status = forward_cudnnCreate(handle);
  return status == kSuccess ? cudnnSetStream(*handle, nullptr) : status;
}

DSCUDA_FRONT void cudnnGetLastErrorString(char* message, size_t max_size) {
  if (message) std::snprintf(message, max_size, "%s", "cuDNN's own messages stay on the remote GPU's server");
}

// The table needs the count, which a program need not ask for.
DSCUDA_FRONT cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t const descriptor,
                                                    cudnnBackendAttributeName_t attributeName,
                                                    cudnnBackendAttributeType_t attributeType,
                                                    int64_t requestedElementCount, int64_t* elementCount,
                                                    void* arrayOfElements) {
  int64_t count = -1;
  const cudnnStatus_t status = forward_cudnnBackendGetAttribute(
      descriptor, attributeName, attributeType, requestedElementCount, &count, arrayOfElements);
  if (elementCount && count >= 0) *elementCount = count;
  return status;
}

// Without states, it keeps those that the descriptor has.
DSCUDA_FRONT cudnnStatus_t cudnnSetDropoutDescriptor(cudnnDropoutDescriptor_t dropoutDesc,
                                                     cudnnHandle_t handle, float dropout, void* states,
                                                     size_t stateSizeInBytes, unsigned long long seed) {
  const cudnnStatus_t status = states ? seed_generators(handle, dropout, states, stateSizeInBytes, seed)
                                      : get_states(dropoutDesc, handle, &states, &stateSizeInBytes);
  if (status != kSuccess) return status;
  return cudnnRestoreDropoutDescriptor(dropoutDesc, handle, dropout, states, stateSizeInBytes, seed);
}

// PyTorch asks about a new buffer in every step. So that one answer does for all, the question is about a
// made-up address of the same alignment, which a server leaves as it is.
DSCUDA_FRONT cudnnStatus_t cudnnGetRNNWeightParams(cudnnHandle_t handle, cudnnRNNDescriptor_t rnnDesc,
                                                   int32_t pseudoLayer, size_t weightSpaceSize,
                                                   const void* weightSpace, int32_t linLayerID,
                                                   cudnnTensorDescriptor_t mDesc, void** mAddr,
                                                   cudnnTensorDescriptor_t bDesc, void** bAddr) {
  constexpr Word kSecondPage = 4096, kMostAlignment = 256;
  const auto space = reinterpret_cast<Word>(weightSpace);
  const Word made_up = space == 0 ? 0 : kSecondPage + (space & -space) % kMostAlignment;
  const cudnnStatus_t status = forward_cudnnGetRNNWeightParams(handle, rnnDesc, pseudoLayer, weightSpaceSize,
                                                               reinterpret_cast<void*>(made_up), linLayerID,
                                                               mDesc, mAddr, bDesc, bAddr);
  if (status != kSuccess) return status;
  for (void** each : {mAddr, bAddr == mAddr ? nullptr : bAddr}) {
    if (each && *each) *each = reinterpret_cast<void*>(reinterpret_cast<Word>(*each) - made_up + space);
  }
  return kSuccess;
}

DSCUDA_FRONT cudnnStatus_t cudnnFindConvolutionForwardAlgorithmEx(
    cudnnHandle_t handle, cudnnTensorDescriptor_t xDesc, const void*, cudnnFilterDescriptor_t wDesc,
    const void*, cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t yDesc, void*,
    int requestedAlgoCount, int* returnedAlgoCount, cudnnConvolutionFwdAlgoPerf_t* perfResults,
    void* workSpace, size_t workSpaceSizeInBytes) {
  return find_within(workSpace ? workSpaceSizeInBytes : 0, requestedAlgoCount, returnedAlgoCount, perfResults,
                     cudnnFindConvolutionForwardAlgorithm, handle, xDesc, wDesc, convDesc, yDesc);
}

DSCUDA_FRONT cudnnStatus_t cudnnFindConvolutionBackwardDataAlgorithmEx(
    cudnnHandle_t handle, cudnnFilterDescriptor_t wDesc, const void*, cudnnTensorDescriptor_t dyDesc,
    const void*, cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t dxDesc, void*,
    int requestedAlgoCount, int* returnedAlgoCount, cudnnConvolutionBwdDataAlgoPerf_t* perfResults,
    void* workSpace, size_t workSpaceSizeInBytes) {
  return find_within(workSpace ? workSpaceSizeInBytes : 0, requestedAlgoCount, returnedAlgoCount, perfResults,
                     cudnnFindConvolutionBackwardDataAlgorithm, handle, wDesc, dyDesc, convDesc, dxDesc);
}

DSCUDA_FRONT cudnnStatus_t cudnnFindConvolutionBackwardFilterAlgorithmEx(
    cudnnHandle_t handle, cudnnTensorDescriptor_t xDesc, const void*, cudnnTensorDescriptor_t dyDesc,
    const void*, cudnnConvolutionDescriptor_t convDesc, cudnnFilterDescriptor_t dwDesc, void*,
    int requestedAlgoCount, int* returnedAlgoCount, cudnnConvolutionBwdFilterAlgoPerf_t* perfResults,
    void* workSpace, size_t workSpaceSizeInBytes) {
  return find_within(workSpace ? workSpaceSizeInBytes : 0, requestedAlgoCount, returnedAlgoCount, perfResults,
                     cudnnFindConvolutionBackwardFilterAlgorithm, handle, xDesc, dyDesc, convDesc, dwDesc);
}
