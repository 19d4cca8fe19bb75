// Rows of text in aligned columns, on standard output.
#pragma once

#include <string>
#include <vector>

namespace dscuda::ctl {

// The first row holds the headings.
using Table = std::vector<std::vector<std::string>>;

void print_table(const Table& table);

}  // namespace dscuda::ctl
