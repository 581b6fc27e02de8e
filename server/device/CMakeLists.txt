find_package(OpenCL REQUIRED)

gpuagg_library(gpuagg_device LIBRARIES gpuagg_core gpuagg_kernels OpenCL::OpenCL)
