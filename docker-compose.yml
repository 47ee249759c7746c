services:
  beliefdb:
    # Create a token with: docker compose exec beliefdb beliefdb token create me --rights admin
    build: .
    ports:
      # Publish on loopback only, because tokens must not cross a network without TLS.
      - 127.0.0.1:8000:8000
    environment:
      BELIEFDB_DATABASE: postgresql://beliefdb@/beliefdb?host=/var/run/postgresql
    volumes:
      - socket:/var/run/postgresql
    depends_on:
      postgres:
        condition: service_healthy
    healthcheck:
      test: ["CMD", "python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      timeout: 5s
      start_period: 20s
    stop_grace_period: 40s
    restart: unless-stopped

  postgres:
    image: postgres:18
    # Postgres needs no password: it has no network, so only beliefdb can connect, through the shared Unix socket.
    network_mode: none
    environment:
      POSTGRES_USER: beliefdb
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes:
      - data:/var/lib/postgresql
      - socket:/var/run/postgresql
    healthcheck:
      # Check over TCP, because the temporary server that initializes the volume also listens on the Unix socket.
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=beliefdb"]
      interval: 2s
      timeout: 5s
      retries: 30
    restart: unless-stopped

volumes:
  data:
  socket:
