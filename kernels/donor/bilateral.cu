// A donor that smooths a scrolling, noisy picture with a bilateral filter. Each pass is a launch, and adds
// the filtered scene, one pixel further on, to the frame, as motion blur does. So no pass can go missing
// unnoticed.
#include <cmath>
#include <cstdint>

#include "kernels/donor/donor.h"
#include "kernels/workload.h"

using namespace dscuda;

constexpr int kRadius = 4, kBlockWidth = 32, kBlockHeight = 8;
constexpr float kSpaceSigma = 2.5f, kRangeSigma = 0.15f;

struct Scene {
  const float* pixels;
  int width, height;
};

__host__ __device__ inline int clamped(int i, int count) { return i < 0 ? 0 : i < count ? i : count - 1; }

__host__ __device__ inline float filtered(Scene scene, int column, int y, unsigned shift) {
  const int x = (column + shift) % scene.width;
  const float centre = scene.pixels[y * scene.width + x];
  float sum = 0, weights = 0;
  for (int dy = -kRadius; dy <= kRadius; ++dy) {
    const float* row = scene.pixels + clamped(y + dy, scene.height) * scene.width;
    for (int dx = -kRadius; dx <= kRadius; ++dx) {
      const float value = row[clamped(x + dx, scene.width)], step = value - centre;
      const float weight = expf((dx * dx + dy * dy) * (-0.5f / (kSpaceSigma * kSpaceSigma)) +
                                step * step * (-0.5f / (kRangeSigma * kRangeSigma)));
      sum += weight * value;
      weights += weight;
    }
  }
  return sum / weights;
}

__global__ void add_filtered(Scene scene, float* picture, int rows, unsigned shift) {
  const int x = blockIdx.x * kBlockWidth + threadIdx.x, y = blockIdx.y * kBlockHeight + threadIdx.y;
  if (x < scene.width && y < rows) picture[y * scene.width + x] += filtered(scene, x, y, shift);
}

namespace {

std::vector<float> noisy_chessboard(const Screen& screen) {
  std::vector<float> pixels;
  std::uint32_t state = 1;
  for (int y = 0; y < screen.height; ++y) {
    for (int x = 0; x < screen.width; ++x) {
      state = state * 1664525 + 1013904223;
      pixels.push_back(((x / 12 + y / 12) % 2 ? 0.7f : 0.2f) + (state >> 24) / 2560.0f);
    }
  }
  return pixels;
}

class Event {
 public:
  Event() { CUDA_CHECK(cudaEventCreate(&event_)); }
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event() { cudaEventDestroy(event_); }

  cudaEvent_t get() const { return event_; }

 private:
  cudaEvent_t event_ = nullptr;
};

class BilateralRenderer : public Renderer {
 public:
  explicit BilateralRenderer(const Screen& screen)
      : screen_(screen), scene_(noisy_chessboard(screen)), device_scene_(scene_), picture_(scene_.size()) {}

  std::string device() const override {
    cudaDeviceProp properties;
    CUDA_CHECK(cudaGetDeviceProperties(&properties, screen_.gpu));
    return properties.name;
  }

  double draw(const Frame& frame) override {
    const Scene scene{device_scene_.data(), screen_.width, screen_.height};
    CUDA_CHECK(cudaEventRecord(began_.get()));
    CUDA_CHECK(cudaMemsetAsync(picture_.data(), 0, scene_.size() * sizeof(float)));
    for (int pass = 0; pass < frame.passes_in_row(0); ++pass) {
      const int rows = pass < frame.passes ? scene.height : frame.extra_rows;
      const dim3 grid(blocks_for(scene.width, kBlockWidth), blocks_for(rows, kBlockHeight));
      add_filtered<<<grid, dim3(kBlockWidth, kBlockHeight)>>>(scene, picture_.data(), rows,
                                                              frame.number + pass);
    }
    CUDA_CHECK(cudaGetLastError());
    CUDA_CHECK(cudaEventRecord(ended_.get()));
    CUDA_CHECK(cudaEventSynchronize(ended_.get()));
    float ms = 0;
    CUDA_CHECK(cudaEventElapsedTime(&ms, began_.get(), ended_.get()));
    return ms;
  }

  std::function<bool(int, int)> read_picture(const Frame& last) override {
    return [this, last, picture = picture_.read()](int x, int y) {
      float expected = 0;
      for (int pass = 0; pass < last.passes_in_row(y); ++pass)
        expected += filtered({scene_.data(), screen_.width, screen_.height}, x, y, last.number + pass);
      return std::abs(picture[y * screen_.width + x] - expected) <= 1e-4f * expected;
    };
  }

 private:
  Screen screen_;
  std::vector<float> scene_;
  DeviceArray<float> device_scene_, picture_;
  Event began_, ended_;
};

}  // namespace

int main(int argc, char** argv) {
  return run_donor(argc, argv, "bilateral", [](const Screen& screen) {
    if (const cudaError_t status = cudaSetDevice(screen.gpu); status != cudaSuccess)
      throw NoRenderer("cannot use GPU " + std::to_string(screen.gpu) + " (" + cudaGetErrorString(status) +
                       "). Does nvidia-smi list it?");
    return std::make_unique<BilateralRenderer>(screen);
  });
}
