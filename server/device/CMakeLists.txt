find_package(OpenCL REQUIRED)
find_package(ZLIB REQUIRED)

gpuagg_library(gpuagg_device LIBRARIES gpuagg_core gpuagg_kernels OpenCL::OpenCL ZLIB::ZLIB)
