// By this symbol a server sees that it was given a front in place of NVIDIA's driver.
extern "C" __attribute__((visibility("default"))) void dscuda_front_marker() {}
