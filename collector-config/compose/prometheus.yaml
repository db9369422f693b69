rule_files:
  - /config/alerts.yaml
scrape_configs:
  - job_name: collector
    # The Collector stamps each sample with the time of its export, so a scrape that finds
    # nothing new stores nothing. Frequent scrapes only keep the latest rate up to date.
    scrape_interval: 5s
    honor_labels: true # job and instance then name the service, not the Collector
    static_configs:
      - targets: ["collector:8889"]
