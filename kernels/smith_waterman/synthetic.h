// A made-up database for trying the search. Every header says that it is synthetic.
#pragma once

#include <cstdio>

namespace dscuda {

// Random letters, in lengths from 32 to 1,023 and now and then ten times that. Every tenth sequence is a
// mutated copy of one of the first three, so those make queries with hits. A shorter database with the same
// seed is the start of a longer one.
void write_synthetic(std::FILE* to, int count, int seed, bool dna);

}  // namespace dscuda
