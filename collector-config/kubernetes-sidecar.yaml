# A GPU service with agent.yaml as its sidecar, for Kubernetes 1.29 or later. Not run
# on a cluster: the tests only check what this file gives to the Collector.
#
#   kubectl create configmap otel-agent --from-file=agent.yaml
#   kubectl apply -f kubernetes-sidecar.yaml

apiVersion: apps/v1
kind: Deployment
metadata:
  name: inference
spec:
  selector:
    matchLabels: {app: inference}
  template:
    metadata:
      labels: {app: inference}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8889"
    spec:
      containers:
        - name: inference
          image: inference # yours; it must hold CUPTI, which comes with the toolkit and not the driver
          resources:
            limits: {nvidia.com/gpu: 1}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - {name: OTEL_SERVICE_NAME, value: inference}
            - {name: OTEL_RESOURCE_ATTRIBUTES, value: "service.instance.id=$(POD_NAME)"}
            - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://localhost:4317"}
      initContainers:
        - name: otel-agent
          # This makes it a sidecar, which stops after the service has sent its last spans.
          restartPolicy: Always
          image: otel/opentelemetry-collector-contrib:0.165.0
          args: [--config=/config/agent.yaml]
          env:
            - {name: GATEWAY_ENDPOINT, value: "otel-gateway:4317"}
            - {name: METRICS_ADDRESS, value: "0.0.0.0:8889"}
          ports:
            - {name: metrics, containerPort: 8889}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          volumeMounts:
            - {name: otel-agent, mountPath: /config, readOnly: true}
      volumes:
        - name: otel-agent
          configMap: {name: otel-agent}
