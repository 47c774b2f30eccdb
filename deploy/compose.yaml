# Three replicas behind nginx, with Valkey. From the project's root:
#
#   export GATEHOUSE_SECRET=$(openssl rand -base64 32) VALKEY_PASSWORD=$(openssl rand -hex 32)
#   docker compose -f deploy/compose.yaml up --build --detach
#   docker compose -f deploy/compose.yaml exec gatehouse-1 gatehouse token --subject ann --scope write
name: gatehouse

x-environment: &environment
  GATEHOUSE_SECRET: "${GATEHOUSE_SECRET:?make one with openssl rand -base64 32}"
  GATEHOUSE_PUBLIC_URL: "${GATEHOUSE_PUBLIC_URL:-http://127.0.0.1:8080}"
  GATEHOUSE_REDIS_URL: "redis://:${VALKEY_PASSWORD:?make one with openssl rand -hex 32}@valkey:6379"
  # Your identity provider, such as https://id.example.com. With none, tokens come from `gatehouse token`.
  GATEHOUSE_ISSUER: "${GATEHOUSE_ISSUER:-}"
  GATEHOUSE_CONFIG: /etc/gatehouse/config.jsonc
  GATEHOUSE_AUDIT_FILE: /home/node/audit.jsonl
  GATEHOUSE_HOME: /home/node/.gatehouse
  GATEHOUSE_TRUST_PROXY: 172.30.80.10

x-replica: &replica # Name your own server's image here instead.
  build:
    context: ..
    target: example
  restart: unless-stopped
  # Running calls get 25 s, and then the workers a few more.
  stop_grace_period: 40s
  read_only: true
  tmpfs: [/tmp]
  configs: [{ source: gatehouse, target: /etc/gatehouse/config.jsonc }]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on: [valkey]

services:
  nginx:
    image: nginx:stable-alpine
    restart: unless-stopped
    # Plain HTTP, so loopback only. nginx.conf shows where a certificate goes.
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["./nginx.conf:/etc/nginx/nginx.conf:ro"]
    networks: { default: { ipv4_address: 172.30.80.10 } }
    ulimits:
      nofile: 16384
    depends_on:
      gatehouse-1: { condition: service_healthy }
      gatehouse-2: { condition: service_healthy }
      gatehouse-3: { condition: service_healthy }

  # nginx looks up names only when it starts, so each replica keeps one address.
  # Each has a port for its metrics, and a volume for its audit log and control socket.
  gatehouse-1:
    <<: *replica
    environment: { <<: *environment, GATEHOUSE_ADVERTISE_URL: "http://gatehouse-1:8080" }
    networks: { default: { ipv4_address: 172.30.80.11 } }
    ports: ["127.0.0.1:9091:9090"]
    volumes: ["home-1:/home/node"]
  gatehouse-2:
    <<: *replica
    environment: { <<: *environment, GATEHOUSE_ADVERTISE_URL: "http://gatehouse-2:8080" }
    networks: { default: { ipv4_address: 172.30.80.12 } }
    ports: ["127.0.0.1:9092:9090"]
    volumes: ["home-2:/home/node"]
  gatehouse-3:
    <<: *replica
    environment: { <<: *environment, GATEHOUSE_ADVERTISE_URL: "http://gatehouse-3:8080" }
    networks: { default: { ipv4_address: 172.30.80.13 } }
    ports: ["127.0.0.1:9093:9090"]
    volumes: ["home-3:/home/node"]

  # It holds the ledger: sign-ins and revocations last as long as its data does.
  valkey:
    image: valkey/valkey:9-alpine
    restart: unless-stopped
    command:
      - valkey-server
      - --requirepass
      - ${VALKEY_PASSWORD}
      - --appendonly
      - "yes"
      - --save
      - ""
      - --maxmemory
      - 256mb
      - --maxmemory-policy
      - noeviction
    volumes: ["valkey:/data"]

configs:
  gatehouse:
    file: ./kubernetes/config.jsonc

volumes:
  valkey:
  home-1:
  home-2:
  home-3:

networks:
  default:
    ipam:
      config:
        - subnet: 172.30.80.0/24
          ip_range: 172.30.80.128/25
