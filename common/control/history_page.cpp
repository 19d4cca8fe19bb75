#include "common/control/history_page.h"

#include <kj/debug.h>

#include "common/control/message.h"
#include "common/servers/text_file.h"

namespace dscuda {

history::Page read_page(control::HistoryPage::Reader in) {
  history::Page page{.first = in.getFirst(),
                     .now = in.getNow(),
                     .input_withheld = in.getInputWithheld(),
                     .warning = printable(view_of(in.getWarning()), kKiB)};
  KJ_REQUIRE(0 <= page.first && page.first <= page.now && page.now <= history::kEndOfTime);
  for (const auto span : in.getSpans()) {
    page.records.spans.push_back(
        {span.getStart(), span.getEnd(), static_cast<history::State>(span.getState()), span.getDonorLoad()});
    KJ_REQUIRE(page.records.spans.back().is_valid());
  }
  for (const auto sample : in.getSamples()) {
    page.records.samples.push_back({sample.getTime(), sample.getGpuLoad(), sample.getCpuLoad(),
                                    sample.getUsedMemory(), sample.getGuests(), sample.getFrameRate(),
                                    sample.getInput()});
    KJ_REQUIRE(page.records.samples.back().is_valid());
  }
  return page;
}

void write_page(const history::Page& page, control::HistoryPage::Builder out) {
  out.setFirst(page.first);
  out.setNow(page.now);
  out.setInputWithheld(page.input_withheld);
  out.setWarning(page.warning);
  auto spans = out.initSpans(page.records.spans.size());
  for (unsigned i = 0; i < spans.size(); ++i) {
    const history::Span& span = page.records.spans[i];
    spans[i].setStart(span.start);
    spans[i].setEnd(span.end);
    spans[i].setState(static_cast<std::uint8_t>(span.state));
    spans[i].setDonorLoad(span.donor_load);
  }
  auto samples = out.initSamples(page.records.samples.size());
  for (unsigned i = 0; i < samples.size(); ++i) {
    const history::Sample& sample = page.records.samples[i];
    samples[i].setTime(sample.time);
    samples[i].setGpuLoad(sample.gpu_load);
    samples[i].setCpuLoad(sample.cpu_load);
    samples[i].setUsedMemory(sample.used_memory);
    samples[i].setGuests(sample.guests);
    samples[i].setFrameRate(sample.frame_rate);
    samples[i].setInput(page.input_withheld ? -1 : sample.input);
  }
}

}  // namespace dscuda
