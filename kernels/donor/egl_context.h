// An OpenGL 3.3 core context with no window and no display server, current while it lives.
#pragma once

#include <EGL/egl.h>

#include <memory>

namespace dscuda {

class EglContext {
 public:
  explicit EglContext(int gpu);  // Throws NoRenderer.

 private:
  struct Close {
    void operator()(EGLDisplay display) const;
  };
  std::unique_ptr<void, Close> display_;  // Owns the context and all its objects.
};

}  // namespace dscuda
