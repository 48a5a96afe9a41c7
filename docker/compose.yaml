# PostgreSQL and MySQL with a small shop in each, a Kafka broker, and one rowtide for each database.
# It is for trying things out: the passwords are public, and no port is published.
name: rowtide

x-rowtide: &rowtide
  build:
    context: ..
    dockerfile: docker/Dockerfile
  environment:
    DATABASE_PASSWORD: secret
  volumes:
    - ./connectors:/etc/rowtide:ro
  read_only: true
  # A large MySQL transaction waits there for its commit, and `rowtide verify` sorts there.
  tmpfs: [/tmp]
  restart: on-failure

services:
  postgres:
    image: postgres:17
    command: [postgres, -c, wal_level=logical]
    environment:
      POSTGRES_DB: inventory
      POSTGRES_PASSWORD: secret
    volumes:
      - ./shop.sql:/docker-entrypoint-initdb.d/shop.sql:ro
    healthcheck:
      # Over TCP, which the server offers only once the shop is loaded.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, postgres]
      interval: 2s
      retries: 60

  mysql:
    image: mysql:8.4
    command: [--gtid-mode=ON, --enforce-gtid-consistency=ON]
    environment:
      MYSQL_DATABASE: inventory
      MYSQL_ROOT_PASSWORD: secret
    volumes:
      - ./shop.sql:/docker-entrypoint-initdb.d/shop.sql:ro
      - ./mysql-user.sql:/docker-entrypoint-initdb.d/user.sql:ro
    healthcheck:
      test: [CMD, mysqladmin, -h, 127.0.0.1, -psecret, ping]
      interval: 2s
      retries: 60

  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "localhost:9092", --list]
      interval: 5s
      retries: 30

  rowtide-postgres:
    <<: *rowtide
    command: [run, /etc/rowtide/postgres.json]
    depends_on:
      postgres: { condition: service_healthy }
      kafka: { condition: service_healthy }

  rowtide-mysql:
    <<: *rowtide
    command: [run, /etc/rowtide/mysql.json]
    depends_on:
      mysql: { condition: service_healthy }
      kafka: { condition: service_healthy }
