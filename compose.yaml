# RabbitMQ and PostgreSQL for development:  docker compose up -d --wait
# Then set RABBITMQ_URL=amqp://127.0.0.1:5672. The management UI is at http://127.0.0.1:15672 (guest, guest).
# For transactions, set DATABASE_URL=postgres://postgres:postgres@127.0.0.1:5432/postgres.
services:
  rabbitmq:
    image: rabbitmq:4.2-management
    # RabbitMQ files its data under the host name, so that must not change.
    hostname: rabbitmq
    ports:
      - '127.0.0.1:5672:5672'
      - '127.0.0.1:15672:15672'
    healthcheck:
      # As root, an early check would create an Erlang cookie that the broker cannot read.
      test: ['CMD', 'gosu', 'rabbitmq', 'rabbitmq-diagnostics', '--quiet', 'check_running']
      interval: 5s
      timeout: 10s
      retries: 12
  postgres:
    image: postgres:17
    command: ['postgres', '-c', 'max_connections=300']
    environment:
      POSTGRES_PASSWORD: postgres
    ports:
      - '127.0.0.1:5432:5432'
    healthcheck:
      # Over TCP, because the image first runs a temporary server that has only a socket.
      test: ['CMD', 'pg_isready', '--host', '127.0.0.1', '--username', 'postgres']
      interval: 5s
      timeout: 10s
      retries: 12
