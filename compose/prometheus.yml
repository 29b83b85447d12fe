global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: onlinesvc
    authorization:
      credentials_file: /tmp/token
    static_configs:
      - targets: ["server-1:8051", "server-2:8051"]
