// Runs a journal on a server that has its checkpoint.
#pragma once

#include "client/recovery/flights.h"

namespace dscuda::client {

// Answers that the program has had are asked for as digests, and waited for just where the program had
// them, which keeps the order that it made between streams. Those it still waits for go to it. Gives
// whether all digests were as before. Throws a CudaError with a clause about the server.
bool replay(const Journal& journal, Home& home, Flights& flights);

}  // namespace dscuda::client
