// A donor stands for the owner of a GPU, who draws frames and wants each on time. The donors differ only
// in how they draw: arguments, pacing and the report are here.
#pragma once

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>

namespace dscuda {

struct Screen {
  int width = 1920;
  int height = 1080;
  int gpu = 0;
};

// A load is a number of passes over the picture. Its fraction is one more pass over the first rows.
struct Frame {
  unsigned number;  // The picture depends on it, so that a stale one fails the check.
  int passes;
  int extra_rows;

  int passes_in_row(int y) const { return passes + (y < extra_rows); }
};

class Renderer {
 public:
  virtual ~Renderer() = default;
  virtual std::string device() const = 0;
  // Returns once the frame is finished, with the milliseconds that the GPU counted.
  virtual double draw(const Frame& frame) = 0;
  // Reads the picture back, and returns a test of its pixels against the CPU.
  virtual std::function<bool(int x, int y)> read_picture(const Frame& last) = 0;
};

// This machine cannot draw that way at all. The donor then exits with 3.
struct NoRenderer : std::runtime_error {
  using std::runtime_error::runtime_error;
};

int run_donor(int argc, char** argv, const char* name,
              const std::function<std::unique_ptr<Renderer>(const Screen&)>& open);

}  // namespace dscuda
