# From the repository's root: docker build -f deploy/Dockerfile -t gpuagg .
ARG BASE=debian:12-slim

FROM $BASE AS build
WORKDIR /source
COPY deploy/common.sh deploy/
RUN bash -ec 'source deploy/common.sh; install_for_building; install_packages dpkg-dev file'
COPY . .
RUN cmake -B build -G Ninja -DGPUAGG_BUILD_TESTS=OFF \
 && cmake --build build --parallel "$(nproc)" \
 && cpack --config build/CPackConfig.cmake -B /packages

FROM $BASE
# Debian packages with more OpenCL drivers, such as intel-opencl-icd.
ARG DRIVERS=
RUN --mount=type=bind,from=build,source=/packages,target=/packages \
    apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
      /packages/gpuagg_*.deb pocl-opencl-icd $DRIVERS \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb \
 && echo libnvidia-opencl.so.1 >/etc/OpenCL/vendors/nvidia.icd \
 && install -d -o 10001 -g 10001 /var/cache/gpuagg

# Drivers write compiled kernels, and PoCL then loads them, so this must be writable and not noexec.
VOLUME /var/cache/gpuagg
ENV XDG_CACHE_HOME=/var/cache/gpuagg CUDA_CACHE_PATH=/var/cache/gpuagg/nvidia TMPDIR=/var/cache/gpuagg \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    GPUAGG_LISTEN=0.0.0.0:50051
USER 10001:10001
EXPOSE 50051
HEALTHCHECK --interval=10s --start-period=2m CMD ["gpuagg", "health"]
ENTRYPOINT ["gpuagg-server"]
