# An unchanged vLLM image with otelgpu agent as its sidecar, for Kubernetes 1.29 or later.
# It has not run on a cluster. A test runs the three containers' commands and variables
# as processes of one machine, with a stand-in for vLLM.
#
# Build the image otelgpu from the Dockerfile, push it where the cluster can pull it, and
# set the model and the Collector's address below. For any other CUDA program, replace
# the container vllm and keep its variables and its mount.

apiVersion: apps/v1
kind: Deployment
metadata:
  name: vllm
spec:
  selector:
    matchLabels: {app: vllm}
  template:
    metadata:
      labels: {app: vllm}
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      initContainers:
        # This writes the library, and beside it the folder otelgpu-python with the plug-in.
        - name: otelgpu-library
          image: otelgpu
          args: [library, /otelgpu/libotelgpu.so]
          securityContext: &unprivileged
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: otelgpu, mountPath: /otelgpu}
        - name: otelgpu-agent
          # This makes it a sidecar, which stops after vLLM has, and so gets the last steps.
          restartPolicy: Always
          image: otelgpu
          # vLLM runs as another user. Only this pod's containers can reach the volume.
          args: [agent, --socket=/otelgpu/socket, --socket-mode=0666]
          env:
            - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://otel-collector:4317"}
          securityContext: *unprivileged
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          volumeMounts:
            - {name: otelgpu, mountPath: /otelgpu}
      containers:
        - name: vllm
          image: vllm/vllm-openai:v0.10.2
          args: [--model=Qwen/Qwen3-0.6B]
          env:
            - {name: CUDA_INJECTION64_PATH, value: /otelgpu/libotelgpu.so}
            - {name: NVTX_INJECTION64_PATH, value: /otelgpu/libotelgpu.so}
            - {name: OTELGPU_SOCKET, value: /otelgpu/socket}
            # If the image sets PYTHONPATH, put its value first. If it sets VLLM_PLUGINS, add otelgpu to that.
            - {name: PYTHONPATH, value: /otelgpu/otelgpu-python}
            - {name: OTEL_SERVICE_NAME, value: vllm}
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - {name: OTEL_RESOURCE_ATTRIBUTES, value: "service.instance.id=$(POD_NAME)"}
          ports:
            - {name: http, containerPort: 8000}
          readinessProbe:
            httpGet: {path: /health, port: http}
          resources:
            limits: {nvidia.com/gpu: 1}
          volumeMounts:
            - {name: otelgpu, mountPath: /otelgpu, readOnly: true}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - {name: otelgpu, emptyDir: {}}
        - {name: shared-memory, emptyDir: {medium: Memory}}
