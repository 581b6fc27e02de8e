# PostgreSQL 15 with gpuagg_fdw. From the repository's root:
#   docker build -f deploy/postgres/Dockerfile -t gpuagg-postgres .
ARG BASE=debian:12-slim

FROM $BASE AS build
WORKDIR /source
COPY deploy/common.sh deploy/
RUN bash -ec 'source deploy/common.sh; install_for_building; install_packages dpkg-dev file'
RUN bash -ec 'source deploy/common.sh; install_packages postgresql-server-dev-15'
COPY . .
RUN cmake -B build -G Ninja -DGPUAGG_BUILD_SERVER=OFF \
 && cmake --build build --parallel "$(nproc)" --target gpuagg_fdw \
 && cpack --config build/CPackConfig.cmake -B /packages -D CPACK_COMPONENTS_ALL=postgres

FROM $BASE
RUN --mount=type=bind,from=build,source=/packages,target=/packages \
    install -d /etc/postgresql-common/createcluster.d \
 && echo create_main_cluster = false >/etc/postgresql-common/createcluster.d/image.conf \
 && apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
      /packages/postgresql-15-gpuagg_*.deb \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb \
 && install -d -o postgres -g postgres -m 700 /var/lib/postgresql/data
COPY deploy/postgres/start.sh /usr/local/bin/

VOLUME /var/lib/postgresql/data
ENV PATH=/usr/lib/postgresql/15/bin:$PATH PGDATA=/var/lib/postgresql/data/15
USER postgres
EXPOSE 5432
STOPSIGNAL SIGINT
HEALTHCHECK --interval=10s --start-period=1m CMD ["pg_isready", "--host=127.0.0.1"]
ENTRYPOINT ["start.sh"]
