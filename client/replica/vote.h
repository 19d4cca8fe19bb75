// Putting a mismatch right without going back. That works where most replicas have one state: the
// others are given it, and an answer that was spoilt on its way is read again.
#pragma once

#include "client/replica/ledger.h"

namespace dscuda::client {

// `states` are the replicas' own, now. If this gives false it has changed nothing.
bool settle_by_vote(Ledger& ledger, const std::vector<Result>& states);

}  // namespace dscuda::client
