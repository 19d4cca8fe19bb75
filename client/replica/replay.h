// Putting a mismatch right by going back to the checkpoint and doing the work again.
//
// A stretch of history that the replicas agree on becomes the checkpoint, and one they do not is
// halved, so faults during the replay cannot keep it from advancing. That ends at one command, which
// is tried a bounded number of times to tell the causes apart:
//
//   two replicas give one result, in any trials       a transient fault
//   a replica fails a self-test, or it alone varies   a bad replica, which is retired
//   all pass the self-test, and all vary              a nondeterministic kernel
//   all pass, and each keeps to its own result        different GPU models, or else it cannot be settled
#pragma once

#include "client/replica/ledger.h"

namespace dscuda::client {

// `states` are the replicas' own, now. Ends with a checkpoint and all answers delivered, or throws.
void settle_by_replay(Ledger& ledger, const std::vector<Result>& states);

}  // namespace dscuda::client
