#include "kernels/donor/egl_context.h"

#include <EGL/eglext.h>

#include <sstream>
#include <string_view>
#include <vector>

#include "kernels/donor/donor.h"

namespace dscuda {
namespace {

bool lists(const char* extensions, std::string_view name) {
  return extensions && std::string_view(extensions).find(name) != std::string_view::npos;
}

template <class Function>
Function entry(const char* name) {
  return reinterpret_cast<Function>(eglGetProcAddress(name));
}

// NVIDIA's devices go by their CUDA numbers, so that both donors and a daemon mean the same GPU.
EGLDeviceEXT find_device(int gpu) {
  const auto query = entry<PFNEGLQUERYDEVICESEXTPROC>("eglQueryDevicesEXT");
  const auto attribute = entry<PFNEGLQUERYDEVICEATTRIBEXTPROC>("eglQueryDeviceAttribEXT");
  const auto text = entry<PFNEGLQUERYDEVICESTRINGEXTPROC>("eglQueryDeviceStringEXT");
  std::vector<EGLDeviceEXT> devices(64);
  EGLint count = 0;
  if (!query || !attribute || !text || !query(std::ssize(devices), devices.data(), &count)) return nullptr;
  bool numbered = false;
  for (int i = 0; i < count; ++i) {
    EGLAttrib number = -1;
    if (!lists(text(devices[i], EGL_EXTENSIONS), "EGL_NV_device_cuda") ||
        !attribute(devices[i], EGL_CUDA_DEVICE_NV, &number))
      continue;
    if (number == gpu) return devices[i];
    numbered = true;
  }
  return !numbered && gpu < count ? devices[gpu] : nullptr;
}

EGLDisplay find_display(int gpu) {
  const char* extensions = eglQueryString(EGL_NO_DISPLAY, EGL_EXTENSIONS);
  if (lists(extensions, "EGL_EXT_platform_device"))
    if (EGLDeviceEXT device = find_device(gpu))
      return eglGetPlatformDisplay(EGL_PLATFORM_DEVICE_EXT, device, nullptr);
  if (gpu == 0 && lists(extensions, "EGL_MESA_platform_surfaceless"))
    return eglGetPlatformDisplay(EGL_PLATFORM_SURFACELESS_MESA, nullptr, nullptr);
  return EGL_NO_DISPLAY;
}

}  // namespace

void EglContext::Close::operator()(EGLDisplay display) const {
  eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE, EGL_NO_CONTEXT);
  eglTerminate(display);
}

EglContext::EglContext(int gpu) : display_(find_display(gpu)) {
  const auto require = [gpu](bool holds, const char* otherwise) {
    if (holds) return;
    std::ostringstream message;
    message << "cannot draw on GPU " << gpu << " through EGL (" << otherwise;
    if (const EGLint error = eglGetError(); error != EGL_SUCCESS)
      message << ", error 0x" << std::hex << error;
    message << "). Is the driver's EGL part installed? If its file is not in /usr/share/glvnd/egl_vendor.d, "
               "name it in __EGL_VENDOR_LIBRARY_FILENAMES.";
    throw NoRenderer(message.str());
  };
  EGLDisplay display = display_.get();
  require(display != EGL_NO_DISPLAY, "no driver offers it");
  require(eglInitialize(display, nullptr, nullptr), "its driver does not start");

  const EGLint wanted[] = {EGL_SURFACE_TYPE, EGL_PBUFFER_BIT, EGL_RENDERABLE_TYPE, EGL_OPENGL_BIT, EGL_NONE};
  EGLConfig config = nullptr;
  EGLint count = 0;
  require(eglBindAPI(EGL_OPENGL_API) && eglChooseConfig(display, wanted, &config, 1, &count) && count == 1,
          "it has no OpenGL");
  // The profile is the core one by default.
  const auto create = [&](EGLint last_name, EGLint value) {
    const EGLint attributes[] = {
        EGL_CONTEXT_MAJOR_VERSION, 3, EGL_CONTEXT_MINOR_VERSION, 3, last_name, value, EGL_NONE};
    return eglCreateContext(display, config, EGL_NO_CONTEXT, attributes);
  };
  // Unless it is asked to, a driver need not say that it has reset the GPU.
  EGLContext context = create(EGL_CONTEXT_OPENGL_RESET_NOTIFICATION_STRATEGY, EGL_LOSE_CONTEXT_ON_RESET);
  if (context == EGL_NO_CONTEXT) context = create(EGL_NONE, 0);
  require(context != EGL_NO_CONTEXT, "it has no OpenGL 3.3");
  require(eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE, context), "it needs a window");
}

}  // namespace dscuda
