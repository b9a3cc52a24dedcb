# A sample shop under load, and its replica. No port is published.
#   docker compose up --build --detach
#   docker compose exec millrace millrace query 'SELECT count(*) FROM shop.orders'
services:
  mysql:
    image: mysql:8.4
    command: ["--gtid-mode=ON", "--enforce-gtid-consistency=ON", "--event-scheduler=ON"]
    environment:
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
    volumes:
      - ./demo/account.sql:/docker-entrypoint-initdb.d/1-account.sql:ro
      - ./demo/shop.sql:/docker-entrypoint-initdb.d/2-shop.sql:ro
      - mysql:/var/lib/mysql
    healthcheck:
      # The server takes no TCP connection until the scripts above have run.
      test: ["CMD", "mysqladmin", "ping", "--host=127.0.0.1", "--silent"]
      interval: 2s
      retries: 90

  millrace:
    build: .
    environment:
      MILLRACE_SOURCE: mysql://millrace@mysql:3306
      MILLRACE_PASSWORD: sample-password
      MILLRACE_INCLUDE: shop.*
    volumes:
      - millrace:/data
    depends_on:
      mysql:
        condition: service_healthy
    restart: unless-stopped
    stop_grace_period: 30s

volumes:
  mysql:
  millrace:
