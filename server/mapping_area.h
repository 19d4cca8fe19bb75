// A __managed__ variable has one address on host and device. The driver takes it from the server's address
// space, and the client must then map the same one. Linux would give both processes the same area for their
// mappings, where the larger the program, the likelier it is to be using that address already.
#pragma once

namespace dscuda::server {

// Makes this process's later mappings, the driver's among them, land below the area that programs use. It
// takes addresses but no memory. Call it before the driver is loaded and before there are threads.
void leave_usual_mapping_area();

}  // namespace dscuda::server
