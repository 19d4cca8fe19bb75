#include "daemon/ctl/history_plot.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/history/summary.h"

namespace dscuda::ctl {
namespace {

using history::Column;
using history::Time;

constexpr double kLeft = 70;
constexpr double kTimelineWidth = 640;
constexpr double kBarsLeft = 810;
constexpr double kBarsWidth = 150;
constexpr double kWidth = 1100;
constexpr double kTop = 70;
constexpr double kGpuHeight = 160;
constexpr unsigned kColumns = 320;
constexpr const char* kInk = "#333333";
constexpr const char* kColors[history::kStateCount] = {"#bbbbbb", "#009e73", "#f0c442", "#d55e00",
                                                       "#0072b2", "#b9a5d6", "#eeeeee"};

class Canvas {
 public:
  void box(double x, double y, double width, double height, const char* color) {
    body_ += fmt::format("<rect x='{:.1f}' y='{:.1f}' width='{:.1f}' height='{:.1f}' fill='{}'/>\n", x, y,
                         width, height, color);
  }

  // The words must be printable.
  void text(double x, double y, std::string_view words, const char* attributes = "") {
    body_ += fmt::format("<text x='{:.1f}' y='{:.1f}' {}>", x, y, attributes);
    for (const char c : words)
      body_ += c == '<' || c == '>' || c == '&' ? fmt::format("&#{};", int{c}) : std::string(1, c);
    body_ += "</text>\n";
  }

  std::string svg(double height) const {
    return fmt::format(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {} {}' font-family='sans-serif' font-size='11' "
        "fill='{}' shape-rendering='crispEdges'>\n<rect width='100%' height='100%' "
        "fill='white'/>\n{}</svg>\n",
        kWidth, height, kInk, body_);
  }

 private:
  std::string body_;
};

constexpr const char* kRight = "text-anchor='end'";

// Each column stacks its states by their share, so that short periods are not rounded away.
void draw_timeline(Canvas& canvas, double top, const history::Trace& gpu, const PoolHistory& pool) {
  const std::vector<Column> columns = history::columns_of(gpu.records, pool.from, pool.to, kColumns);
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const Column& column = columns[i];
    const double width = kTimelineWidth / static_cast<double>(columns.size());
    const double x = kLeft + width * static_cast<double>(i);
    const double whole = std::accumulate(column.times.begin(), column.times.end(), 0.0);
    double y = top + 50;
    for (unsigned state = 0; state < history::kStateCount; ++state) {
      if (column.times[state] == 0) continue;
      const double height = 50 * static_cast<double>(column.times[state]) / whole;
      y -= height;
      canvas.box(x, y, width, height, kColors[state]);
    }
    if (column.gpu_load >= 0)
      canvas.box(x, top + 79 - column.gpu_load / 4.0, width, 1 + column.gpu_load / 4.0, "#777777");
    if (column.guests > 0) canvas.box(x, top + 85, width, 7, kInk);
    if (column.input >= 0) canvas.box(x, top + 97, width, 7, column.input > 0 ? kInk : "#dddddd");
  }
  for (const auto& [y, label] : {std::pair{29, "state"}, {73, "GPU load"}, {92, "guests"}, {104, "input"}})
    canvas.text(kLeft - 6, top + y, label, kRight);
  canvas.text(kLeft, top + 120, moment_text(pool.from));
  canvas.text(kLeft + kTimelineWidth / 2, top + 120, moment_text((pool.from + pool.to) / 2),
              "text-anchor='middle'");
  canvas.text(kLeft + kTimelineWidth, top + 120, moment_text(pool.to), kRight);
}

void draw_distribution(Canvas& canvas, double top, const history::Trace& gpu) {
  const std::vector<history::IdleBin> bins = history::idle_distribution(gpu.records.spans);
  unsigned most = 1;
  double idle = 0;
  for (const history::IdleBin& bin : bins) {
    most = std::max(most, bin.periods);
    idle += static_cast<double>(bin.seconds);
  }
  canvas.text(kBarsLeft - 60, top - 8, "Idle periods (log scale), and their share of idle time");
  for (const history::IdleBin& bin : bins) {
    const double width = kBarsWidth * std::log1p(bin.periods) / std::log1p(most);
    canvas.text(kBarsLeft - 6, top + 10, bin.label, kRight);
    canvas.box(kBarsLeft, top, width, 12, kColors[static_cast<unsigned>(history::State::idle)]);
    canvas.text(kBarsLeft + width + 4, top + 10,
                fmt::format("{} ({:.1f}%)", bin.periods,
                            100 * static_cast<double>(bin.seconds) / std::max(idle, 1.0)));
    top += 15;
  }
}

}  // namespace

std::string plot_of(const PoolHistory& pool) {
  Canvas canvas;
  canvas.text(kLeft, 24, pool.title(), "font-size='15' font-weight='bold'");
  for (unsigned state = 0; state < history::kStateCount; ++state) {
    canvas.box(kLeft + 90 * state, 36, 11, 11, kColors[state]);
    canvas.text(kLeft + 90 * state + 15, 46, history::name_of(static_cast<history::State>(state)));
  }
  double top = kTop + 15;
  for (const history::Trace& gpu : pool.gpus) {
    if (gpu.records.spans.empty()) continue;
    canvas.text(kLeft, top - 8, gpu.server + " (" + gpu.name + ")", "font-weight='bold'");
    draw_timeline(canvas, top, gpu, pool);
    draw_distribution(canvas, top, gpu);
    top += kGpuHeight;
  }
  return canvas.svg(top - 20);
}

}  // namespace dscuda::ctl
