# echo "NEXTRANK_API_KEYS=$(openssl rand -hex 16)" > .env
# echo "NEXTRANK_WRITE_KEYS=$(openssl rand -hex 16)" >> .env
# docker compose up
name: nextrank

x-key: &key
  NEXTRANK_API_KEYS: ${NEXTRANK_API_KEYS:?set it to a key of your choice, in .env or the environment}

x-service: &service
  restart: unless-stopped
  stop_grace_period: 30s # longer than drain_s plus shutdown_timeout_s
  depends_on: [redis]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    <<: *key
    NEXTRANK_CONFIG: /models/nextrank.toml
    NEXTRANK_STATE: redis://redis:6379/0
    # Redis needs several times what is kept, within the `maxmemory` of redis.conf.
    NEXTRANK_KEEP_EVENTS_MB: "128"
    NEXTRANK_KEEP_RANKINGS_MB: "256"
    NEXTRANK_WRITE_KEYS:
    NEXTRANK_TRACK_KEYS:
    NEXTRANK_CORS_ORIGINS:
    OPENAI_API_KEY:
    TYPESAFE_API_KEY:
    HF_TOKEN:
  volumes:
    - ${MODELS:-./examples}:/models:ro
    - huggingface:/opt/huggingface

services:
  nextrank:
    <<: *service
    build: .
    ports: ["8000:8000"]

  redis: # it has no password, so its port is not published
    image: redis:7.4
    restart: unless-stopped
    command: [redis-server, /etc/redis.conf]
    volumes:
      - ./deploy/kubernetes/base/redis.conf:/etc/redis.conf:ro
      - redis:/data

  nextrank-gpu:
    <<: *service
    profiles: [gpu]
    build:
      context: .
      args: { TORCH: cuda }
    command: [serve, --workers, "1", --llm, "${LLM:-Qwen/Qwen2.5-7B-Instruct}"]
    ports: ["8001:8000"]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    environment: *key
    # Prometheus reads a key only from a file, so the first one is written to one.
    entrypoint: [/bin/sh, -c]
    command:
      - >-
        printf %s "$${NEXTRANK_API_KEYS%%,*}" > /tmp/nextrank-key &&
        exec prometheus --config.file=/etc/prometheus/prometheus.yml --storage.tsdb.path=/prometheus
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/nextrank.json
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]

  locust:
    profiles: [load]
    image: locustio/locust:2.48.0
    environment:
      <<: *key
      LOCUST_LOCUSTFILE: /bench/locustfile.py
      LOCUST_HOST: http://nextrank:8000
      LOCUST_CASES: /models/${CASES:-cases.jsonl}
      LOCUST_USERS: "50"
      LOCUST_SPAWN_RATE: "50"
      LOCUST_RUN_TIME: 1m
    volumes:
      - ./bench/locustfile.py:/bench/locustfile.py:ro
      - ${MODELS:-./examples}:/models:ro
    ports: ["127.0.0.1:8089:8089"]
    depends_on:
      nextrank: { condition: service_healthy }

volumes:
  huggingface:
  prometheus:
  redis:
