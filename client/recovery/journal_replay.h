// Runs a journal on a server that has its checkpoint.
#pragma once

#include "client/recovery/flights.h"

namespace dscuda::client {

// Answers that the program has had are asked for as digests, and waited for just where the program had
// them, which keeps the order that it made between streams. Those it still waits for go to it. `diverged` is
// called at the first digest that is not as before, ahead of any answer that could depend on it, and may
// throw. Other failures are CudaErrors with a clause about the server.
void replay(const Journal& journal, Home& home, Flights& flights, const std::function<void()>& diverged);

}  // namespace dscuda::client
