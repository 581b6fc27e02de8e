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
    restart: unless-stopped

volumes:
  kernels:
