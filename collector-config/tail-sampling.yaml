# Keeps the whole trace of each request that was slow, was blocked or stalled on the
# GPU, or failed, and a few of the rest. Metrics still count every request.
#
#   QUEUE_DIRECTORY=./queue otelcol-contrib --config to-jaeger.yaml --config tail-sampling.yaml

processors:
  tail_sampling:
    # This counts from a trace's first span. GPU spans come about a second after
    # their work, an SDK holds its own spans for up to 5 s, and the rolling summary
    # of a trace that is over its budget comes after 5 quiet seconds.
    decision_wait: ${env:DECISION_WAIT:-15s}
    num_traces: 100000 # must exceed decision_wait times the traces in a second
    decision_cache: # spans that come later still follow their trace
      sampled_cache_size: 500000
      non_sampled_cache_size: 1000000
    policies:
      - name: slow
        type: and
        and:
          and_sub_policy:
            - name: long
              type: latency
              latency:
                threshold_ms: ${env:SLOW_MS:-1000}
            # A window, and the totals of a second's batches, are a second long by design.
            - name: not-made-by-the-clock
              type: ottl_condition
              ottl_condition:
                span:
                  - span.attributes["gpu.activity.type"] == nil
                  - span.attributes["gpu.activity.type"] == "share"
                  - span.attributes["gpu.scope.kind"] == "request" or span.attributes["gpu.scope.kind"] == "step"
                  - span.attributes["gpu.scope.kind"] == "batch" and span.attributes["gpu.scope.count"] == nil
      - name: blocked-on-the-gpu
        type: ottl_condition
        ottl_condition:
          span:
            - span.attributes["gpu.summary.blocked_ns"] >= ${env:BLOCKED_NS:-10000000} and span.attributes["gpu.scope.kind"] != "window"
      - name: blocked-in-batches
        type: numeric_attribute
        numeric_attribute:
          key: gpu.batch.blocked_ns
          min_value: ${env:BLOCKED_NS:-10000000} # 10 ms
      - name: stalled-in-batches
        type: numeric_attribute
        numeric_attribute:
          key: gpu.batch.stalled_ns
          min_value: ${env:STALLED_NS:-10000000}
      - name: failed
        type: status_code
        status_code:
          status_codes: [ERROR]
      - name: some-to-compare-with
        type: probabilistic
        probabilistic:
          sampling_percentage: ${env:OTHERS_PERCENT:-1}

service:
  pipelines:
    traces:
      processors: [memory_limiter, tail_sampling]
