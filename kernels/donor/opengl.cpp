// A donor that draws off screen with OpenGL, so that the GPU's graphics engine does the work, as for a
// game. A frame is one triangle over the whole picture, and a pass is a round of hashing in its fragment
// shader. Whole numbers make the picture exact on every driver.
#define GL_GLEXT_PROTOTYPES
#include <GL/glcorearb.h>

#include <cstdint>
#include <vector>

#include "kernels/donor/donor.h"
#include "kernels/donor/egl_context.h"
#include "kernels/donor/schedule.h"

namespace dscuda {
namespace {

constexpr const char* kVertexShader = R"(#version 330 core
void main() { gl_Position = vec4(gl_VertexID == 1 ? 3.0 : -1.0, gl_VertexID == 2 ? 3.0 : -1.0, 0.0, 1.0); }
)";

constexpr const char* kFragmentShader = R"(#version 330 core
uniform ivec3 frame;  // Its number, passes and extra rows.
out vec4 colour;
void main() {
  ivec2 at = ivec2(gl_FragCoord.xy);
  uint hash = uint(at.y * 8192 + at.x) + uint(frame.x) * 0x1e3779b9u;
  int passes = frame.y + (at.y < frame.z ? 1 : 0);
  for (int pass = 0; pass < passes; ++pass) hash = (hash ^ (hash >> 15)) * 0x2c1b3c6du + 1u;
  colour = vec4(uvec4(hash, hash >> 8, hash >> 16, hash >> 24) & 255u) / 255.0;
}
)";

std::uint32_t shade(const Frame& frame, int x, int y) {
  std::uint32_t hash = y * 8192 + x + frame.number * 0x1e3779b9u;
  for (int pass = 0; pass < frame.passes_in_row(y); ++pass) hash = (hash ^ (hash >> 15)) * 0x2c1b3c6du + 1;
  return hash;
}

void check_gl(const std::string& doing) {
  const GLenum error = glGetError();
  if (error == GL_CONTEXT_LOST)
    throw std::runtime_error("the driver reset the GPU while " + doing + ". The kernel's log may say why");
  if (error != GL_NO_ERROR)
    throw std::runtime_error("OpenGL error " + std::to_string(error) + " while " + doing);
}

GLuint build_program() {
  const GLuint program = glCreateProgram();
  char log[1024] = "";
  GLint good = GL_FALSE;
  for (const GLenum kind : {GL_VERTEX_SHADER, GL_FRAGMENT_SHADER}) {
    const GLuint shader = glCreateShader(kind);
    glShaderSource(shader, 1, kind == GL_VERTEX_SHADER ? &kVertexShader : &kFragmentShader, nullptr);
    glCompileShader(shader);
    glGetShaderiv(shader, GL_COMPILE_STATUS, &good);
    glGetShaderInfoLog(shader, sizeof log, nullptr, log);
    if (!good) throw std::runtime_error(std::string("a shader does not compile: ") + log);
    glAttachShader(program, shader);
  }
  glLinkProgram(program);
  glGetProgramiv(program, GL_LINK_STATUS, &good);
  glGetProgramInfoLog(program, sizeof log, nullptr, log);
  if (!good) throw std::runtime_error(std::string("the shaders do not link: ") + log);
  return program;
}

class OpenGlRenderer : public Renderer {
 public:
  explicit OpenGlRenderer(const Screen& screen) : screen_(screen), context_(screen.gpu) {
    GLuint picture = 0, framebuffer = 0, vertices = 0;
    glGenRenderbuffers(1, &picture);
    glBindRenderbuffer(GL_RENDERBUFFER, picture);
    glRenderbufferStorage(GL_RENDERBUFFER, GL_RGBA8, screen.width, screen.height);
    glGenFramebuffers(1, &framebuffer);
    glBindFramebuffer(GL_FRAMEBUFFER, framebuffer);
    glFramebufferRenderbuffer(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_RENDERBUFFER, picture);
    glViewport(0, 0, screen.width, screen.height);
    glDisable(GL_DITHER);
    glGenVertexArrays(1, &vertices);
    glBindVertexArray(vertices);
    glGenQueries(1, &timer_);
    const GLuint program = build_program();
    glUseProgram(program);
    frame_uniform_ = glGetUniformLocation(program, "frame");
    check_gl("setting up the picture");
  }

  std::string device() const override { return reinterpret_cast<const char*>(glGetString(GL_RENDERER)); }

  double draw(const Frame& frame) override {
    const double began = clock_.now_ms();
    glUniform3i(frame_uniform_, frame.number, frame.passes, frame.extra_rows);
    glBeginQuery(GL_TIME_ELAPSED, timer_);
    glDrawArrays(GL_TRIANGLES, 0, 3);
    glEndQuery(GL_TIME_ELAPSED);
    glFinish();
    GLuint64 nanoseconds = 0;
    glGetQueryObjectui64v(timer_, GL_QUERY_RESULT, &nanoseconds);
    check_gl("drawing");
    // The timer of Mesa's CPU renderer misses most of a frame.
    return device().starts_with("llvmpipe") ? clock_.now_ms() - began : nanoseconds / 1e6;
  }

  std::function<bool(int, int)> read_picture(const Frame& last) override {
    std::vector<std::uint32_t> picture(screen_.width * screen_.height);
    glReadPixels(0, 0, screen_.width, screen_.height, GL_RGBA, GL_UNSIGNED_BYTE, picture.data());
    check_gl("reading the picture");
    return [last, width = screen_.width, picture = std::move(picture)](int x, int y) {
      return picture[y * width + x] == shade(last, x, y);
    };
  }

 private:
  Screen screen_;
  EglContext context_;
  FrameClock clock_;
  GLuint timer_ = 0;
  GLint frame_uniform_ = -1;
};

}  // namespace
}  // namespace dscuda

int main(int argc, char** argv) {
  return dscuda::run_donor(argc, argv, "opengl", [](const dscuda::Screen& screen) {
    return std::make_unique<dscuda::OpenGlRenderer>(screen);
  });
}
