// A page of a GPU's history, to and from a control message.
#pragma once

#include "common/history/trace.h"
#include "common/schema/control.capnp.h"

namespace dscuda {

history::Page read_page(control::HistoryPage::Reader in);
void write_page(const history::Page& page, control::HistoryPage::Builder out);

}  // namespace dscuda
