# Chaos Studio as a cluster. docs/operations.md says how to fill in .env.
name: chaosstudio

x-proxy-settings: &proxy-settings
  CHAOSSTUDIO_REDIS_URL: redis://:${REDIS_PASSWORD:?Set it in .env}@redis:6379/0
  CHAOSSTUDIO_ENCRYPTION_KEYS: ${ENCRYPTION_KEYS:?Set it in .env}
  CHAOSSTUDIO_PUBLIC_URL: ${PUBLIC_URL:-http://localhost:8000}
  CHAOSSTUDIO_PROXY_URL: ${PROXY_URL:-http://localhost:8001}

x-image: &image
  build: .
  image: chaosstudio
  init: true
  restart: unless-stopped
  stop_grace_period: 40s
  env_file: [{path: studio.env, required: false}]

x-django: &django
  <<: *image
  environment:
    <<: *proxy-settings
    CHAOSSTUDIO_DATABASE_URL: postgresql://chaos:${POSTGRES_PASSWORD:?Set it in .env}@postgres:5432/postgres
    CHAOSSTUDIO_SECRET_KEY: ${SECRET_KEY:?Set it in .env}
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-often: &often {interval: 5s, timeout: 4s, retries: 12}

x-proxy: &proxy
  <<: *image
  command: [chaosstudio, serve, proxy, --host, 0.0.0.0, --port, "8001"]
  environment: *proxy-settings
  depends_on:
    redis: {condition: service_healthy}
  healthcheck:
    <<: *often
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8001/readyz')"]

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: chaos
      POSTGRES_DB: postgres
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      <<: *often
      test: [CMD, pg_isready, --host=127.0.0.1, --username=chaos, --dbname=postgres]

  redis:
    image: redis:7.2
    restart: unless-stopped
    command:
      - redis-server
      - --appendonly
      - "yes"
      - --maxmemory-policy
      - noeviction
      - --requirepass
      - ${REDIS_PASSWORD:?Set it in .env}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?Set it in .env}
    volumes: [journal:/data]
    healthcheck:
      <<: *often
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]

  migrate:
    <<: *django
    command: [chaosstudio, manage, migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  web:
    <<: *django
    command: [chaosstudio, serve, web, --host, 0.0.0.0, --port, "8000"]
    ports: ["${LISTEN:-127.0.0.1}:8000:8000"]
    healthcheck:
      <<: *often
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]

  proxy1: *proxy
  proxy2: *proxy

  balancer:
    image: nginx:1.28
    restart: unless-stopped
    volumes: [./deploy/balancer.conf:/etc/nginx/nginx.conf:ro]
    ports: ["${LISTEN:-127.0.0.1}:8001:8001"]
    depends_on:
      proxy1: {condition: service_healthy, restart: true}
      proxy2: {condition: service_healthy, restart: true}
    healthcheck:
      <<: *often
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8001/readyz"]

  worker:
    <<: *django
    command: [chaosstudio, serve, worker]
    healthcheck:
      <<: *often
      test: [CMD-SHELL, find data/worker.alive -mmin -2 | grep -q .]

  beat:
    <<: *django
    command: [chaosstudio, serve, beat]
    healthcheck:
      <<: *often
      test: [CMD-SHELL, find data/beat.alive -mmin -2 | grep -q .]

volumes:
  database:
  journal:
