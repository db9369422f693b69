scrape_configs:
  - job_name: collector
    scrape_interval: 15s
    honor_labels: true # job and instance then name the service, not the Collector
    static_configs:
      - targets: ["collector:8889"]
