# docker compose -f deploy/compose.yaml up
services:
  gpuagg:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    image: gpuagg
    # Without TLS or tokens, so the port is published on the host's loopback alone.
    environment:
      GPUAGG_INSECURE: "1"
    ports:
      - 127.0.0.1:50051:50051
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    volumes:
      - kernels:/var/cache/gpuagg
    # The server exits when a driver hangs for good.
    restart: unless-stopped

  postgres:
    build:
      context: ..
      dockerfile: deploy/postgres/Dockerfile
    image: gpuagg-postgres
    # Under another host name, PostgreSQL counts as another cluster and must load its copies again.
    hostname: postgres
    # The first start makes the extension, and a foreign server named gpu at this address.
    environment:
      GPUAGG_SERVER: gpuagg:50051
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    ports:
      - 127.0.0.1:${POSTGRES_PORT:-5432}:5432
    depends_on:
      gpuagg:
        condition: service_healthy
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    shm_size: 256m
    volumes:
      - database:/var/lib/postgresql/data
    restart: unless-stopped

volumes:
  database:
  kernels:
