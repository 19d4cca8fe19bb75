// Copies and fills, with CUDA's rules for when host memory is read and written.
#pragma once

#include "client/gpu/place.h"

namespace dscuda::client {

// The two forms that the API has. An asynchronous copy still waits where CUDA's does: pageable
// memory has been read, or filled, when it returns.
void copy_async(const std::shared_ptr<Stream>& stream, Copy copy);
void copy_sync(const std::shared_ptr<Stream>& stream, Copy copy);

// Whether issuing the copy means waiting for the stream, which is then the backlog's job.
bool copy_waits_for_host(const Session& session, const Copy& copy);

void issue_copy(Stream& stream, const Copy& copy);
void issue_fill(Stream& stream, const Fill& fill);

// For those that lie wholly on the GPU.
void encode(const Copy& copy, wire::Copy::Builder builder);
void encode(const Fill& fill, wire::Fill::Builder builder);

}  // namespace dscuda::client
