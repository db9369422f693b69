# Not run.
apiVersion: 1
providers:
  - name: otelgpu
    type: file
    options:
      path: /dashboards
