# One server on one NVIDIA GPU. Set `image` to where you have pushed it, and make its token first:
#   kubectl create secret generic gpuagg --from-literal=token="$(openssl rand -hex 32)"
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpuagg
spec:
  # Resident tables are in one server's memory, so replicas would not agree.
  replicas: 1
  # A second pod would wait for the GPU that the first one holds.
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app: gpuagg
  template:
    metadata:
      labels:
        app: gpuagg
    spec:
      automountServiceAccountToken: false
      # They would add variables such as GPUAGG_PORT.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: server
          image: gpuagg
          args:
            - --devices=gpu
            - --token-file=/etc/gpuagg/token
            - --metrics-listen=0.0.0.0:9464
            # Kubernetes's gRPC probes do not speak TLS. Leave that to a mesh or a gateway. Clients
            # that speak plain gRPC to a sidecar send their token only with their insecure option.
            # The metrics need it too, since they are plain HTTP without the token.
            - --insecure
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9464}
          # The server derives its own limits from the memory limit.
          resources:
            requests: {cpu: "8", memory: 32Gi}
            limits: {nvidia.com/gpu: 1, memory: 32Gi}
          startupProbe:
            grpc: {port: 50051}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            grpc: {port: 50051}
            periodSeconds: 5
          # Long enough for a failed device to be tried again, since a restart loses the tables.
          livenessProbe:
            grpc: {port: 50051}
            periodSeconds: 20
            failureThreshold: 6
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: kernels, mountPath: /var/cache/gpuagg}
            - {name: token, mountPath: /etc/gpuagg, readOnly: true}
      volumes:
        - name: kernels
          emptyDir: {}
        - name: token
          secret: {secretName: gpuagg, defaultMode: 0440}
---
apiVersion: v1
kind: Service
metadata:
  name: gpuagg
spec:
  selector:
    app: gpuagg
  ports:
    - {name: grpc, port: 50051, appProtocol: grpc}
    - {name: metrics, port: 9464}
