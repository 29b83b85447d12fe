# Redis, two servers behind one address, and Prometheus. docs/operating.md explains it.
name: onlinesvc

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local # it rotates its files; the default does not

x-ours: &ours
  <<: *confined
  build:
    context: ..
    dockerfile: compose/Dockerfile
    args:
      EXTRAS: ${ONLINESVC_EXTRAS:-train}
  tmpfs: [/tmp]

x-timing: &timing
  interval: 5s
  timeout: 3s
  retries: 3
  start_period: 60s

x-server: &server
  <<: *ours
  command: [onlinesvc, serve]
  mem_limit: ${ONLINESVC_SERVER_MEMORY:-4g}
  environment:
    ONLINESVC_STORE: redis://redis:6379
    ONLINESVC_LISTEN: 0.0.0.0:50051
    ONLINESVC_HTTP: 0.0.0.0:8051
    ONLINESVC_HTTP_NAMES: server-1,server-2
    ONLINESVC_LOG_FORMAT: json
    # With no token, the servers are open to this machine alone: see the proxy's ports.
    ONLINESVC_ALLOW_OPEN: "true"
    ONLINESVC_READ_TOKEN: ${ONLINESVC_READ_TOKEN:-}
    ONLINESVC_PREDICT_TOKEN: ${ONLINESVC_PREDICT_TOKEN:-}
    ONLINESVC_ADMIN_TOKEN: ${ONLINESVC_ADMIN_TOKEN:-}
    ONLINESVC_REMOTE_HOSTS: ${ONLINESVC_REMOTE_HOSTS:-}
    ONLINESVC_EXPERT_MEMORY: ${ONLINESVC_EXPERT_MEMORY:-}
    ONLINESVC_EXPERT_WORKERS: ${ONLINESVC_EXPERT_WORKERS:-}
  networks: [store, service]
  depends_on:
    redis: {condition: service_healthy}
  # For life, not readiness: the proxy must start beside a full store, to let a pool be deleted.
  healthcheck:
    <<: *timing
    test:
      - CMD
      - python
      - -Sc
      - >-
        from http.client import HTTPConnection; c = HTTPConnection("127.0.0.1:8051");
        c.request("GET", "/healthz"); assert c.getresponse().status == 200

services:
  redis:
    <<: *confined
    image: redis:7.4.7-alpine
    user: redis
    # Twice maxmemory, since rewriting the log forks. Redis then refuses writes before it is killed.
    mem_limit: ${ONLINESVC_REDIS_MEMORY:-4g}
    command: >-
      redis-server --bind 0.0.0.0 --port 6379 --save ""
      --appendonly yes --appendfsync always --auto-aof-rewrite-min-size 1gb
      --maxmemory ${ONLINESVC_REDIS_MAXMEMORY:-2gb} --maxmemory-policy noeviction
    volumes: ["redis:/data"]
    networks: [store]
    healthcheck:
      <<: *timing
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -q PONG"]
      start_period: 10m # a large store takes minutes to load

  server-1: *server
  server-2: *server

  proxy:
    <<: *confined
    image: haproxy:3.2.26-alpine
    mem_limit: 256m
    command: [haproxy, -f, /etc/haproxy.cfg]
    stop_signal: SIGTERM # the image's own waits for every client to hang up
    volumes: ["./haproxy.cfg:/etc/haproxy.cfg:ro"]
    networks: [service]
    ports:
      - 127.0.0.1:50051:50051 # gRPC
      - 127.0.0.1:8051:8051 # JSON over HTTP, and the dashboard
      - 127.0.0.1:9090:9090 # Prometheus
    depends_on:
      server-1: {condition: service_healthy}
      server-2: {condition: service_healthy}
    healthcheck:
      <<: *timing
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:8051/readyz"]

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.2
    mem_limit: 512m
    # Prometheus takes a token only from a file. By default it lets every site read its data.
    entrypoint: [/bin/sh, -c]
    command:
      - >-
        echo "$${TOKENS%%[, ]*}" > /tmp/token &&
        exec prometheus --config.file=/etc/prometheus/prometheus.yml
        --storage.tsdb.path=/prometheus --storage.tsdb.retention.size=1GB
        --web.listen-address=0.0.0.0:9090 --web.cors.origin=none
    environment:
      TOKENS: ${ONLINESVC_READ_TOKEN:-none}
    tmpfs: [/tmp]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    networks: [service]
    healthcheck:
      <<: *timing
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  demo:
    <<: *ours
    profiles: [demo]
    mem_limit: 512m
    restart: on-failure:3
    command: [onlinesvc, demo, --pause, "${ONLINESVC_DEMO_PAUSE:-0.1}"]
    environment:
      ONLINESVC_SERVER: proxy:50051
      ONLINESVC_TOKEN: ${ONLINESVC_ADMIN_TOKEN:-}
      ONLINESVC_ALLOW_PLAINTEXT: "true"
    networks: [service]
    depends_on:
      proxy: {condition: service_healthy}

networks:
  store: {internal: true}
  service: {}

volumes:
  redis: {}
  prometheus: {}
