# A sample shop under load, and its replica. No port is published.
#   docker compose up --build --detach
#   docker compose exec millrace millrace query 'SELECT count(*) FROM shop.orders'
# The same into PostgreSQL, as in docs/guides/postgresql-warehouse.md:
#   docker compose --profile postgres up --build --detach
#   docker compose exec warehouse psql --username replicator --command 'SELECT count(*) FROM shop.orders' analytics
# The same into Iceberg tables on S3, as in docs/reference/iceberg.md:
#   docker compose --profile lake up --build --detach
#   docker compose exec to-lake millrace verify
# The same through stand-ins for Cloud Storage, Pub/Sub and BigQuery, as in docs/guides/bigquery.md:
#   docker compose --profile cloud up --build --detach
#   docker compose exec merge millrace status
x-tutorial: &tutorial
  profiles: [cloud]
  build: .
  environment:
    MILLRACE_CONFIG: /etc/millrace.yaml
    MILLRACE_SOURCE: mysql://millrace@mysql:3306
    MILLRACE_PASSWORD: sample-password
    MILLRACE_STORAGE_EMULATOR: storage:4443
    MILLRACE_PUBSUB_EMULATOR: pubsub:8085
    MILLRACE_BIGQUERY_EMULATOR: bigquery:9050
    MILLRACE_ROTATION_INTERVAL: 5s
    MILLRACE_MERGE_INTERVAL: 10s
  volumes:
    - ./demo/tutorial.yaml:/etc/millrace.yaml:ro
  depends_on:
    mysql:
      condition: service_healthy
    setup:
      condition: service_completed_successfully
  restart: on-failure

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

  warehouse:
    profiles: [postgres]
    image: postgres:18
    environment:
      POSTGRES_USER: replicator
      POSTGRES_PASSWORD: sample-password
      POSTGRES_DB: analytics
    volumes:
      - warehouse:/var/lib/postgresql
    healthcheck:
      test: ["CMD", "pg_isready", "--host=127.0.0.1"]
      interval: 2s
      retries: 60

  to-postgres:
    profiles: [postgres]
    build: .
    environment:
      MILLRACE_SOURCE: mysql://millrace@mysql:3306
      MILLRACE_PASSWORD: sample-password
      MILLRACE_INCLUDE: shop.*
      MILLRACE_WAREHOUSE: postgres://replicator@warehouse:5432/analytics
      MILLRACE_WAREHOUSE_PASSWORD: sample-password
    volumes:
      - to-postgres:/data
    depends_on:
      mysql:
        condition: service_healthy
      warehouse:
        condition: service_healthy
    restart: unless-stopped
    stop_grace_period: 30s

  s3:
    profiles: [lake]
    image: chrislusf/seaweedfs:4.18
    command: ["mini", "-dir=/data", "-master.telemetry=false"]
    environment: &s3-keys
      AWS_ACCESS_KEY_ID: sample-key
      AWS_SECRET_ACCESS_KEY: sample-secret
    volumes:
      - s3:/data
    healthcheck:
      # The store is ready once it has the bucket.
      test: ["CMD-SHELL", "printf 's3.bucket.create -name lake\\n' | weed shell; echo s3.bucket.list | weed shell | grep -q lake"]
      interval: 5s
      retries: 30

  to-lake:
    profiles: [lake]
    build: .
    environment:
      <<: *s3-keys
      MILLRACE_SOURCE: mysql://millrace@mysql:3306
      MILLRACE_PASSWORD: sample-password
      MILLRACE_INCLUDE: shop.*
      MILLRACE_S3_ENDPOINT: http://s3:8333
      MILLRACE_BUCKET: s3://lake
      MILLRACE_ROTATION_INTERVAL: 5s
      MILLRACE_WAREHOUSE: iceberg
      MILLRACE_ICEBERG_LOCATION: s3://lake/tables
    volumes:
      - to-lake:/data
    depends_on:
      mysql:
        condition: service_healthy
      s3:
        condition: service_healthy
    restart: unless-stopped
    stop_grace_period: 30s

  storage:
    profiles: [cloud]
    image: fsouza/fake-gcs-server:1.56.1
    command: ["-scheme=http", "-backend=memory", "-data=/data", "-external-url=http://storage:4443"]
    tmpfs: [/data/local-bucket] # each folder there becomes a bucket

  pubsub:
    profiles: [cloud]
    image: gcr.io/google.com/cloudsdktool/google-cloud-cli:emulators
    command: ["gcloud", "beta", "emulators", "pubsub", "start", "--project=local-project", "--host-port=0.0.0.0:8085"]
    healthcheck:
      test: ["CMD", "curl", "--silent", "http://127.0.0.1:8085"]
      interval: 2s
      retries: 60

  bigquery:
    profiles: [cloud]
    build:
      context: .
      dockerfile: demo/bigquery.Dockerfile

  setup:
    <<: *tutorial
    command: ["setup"]
    depends_on:
      storage:
        condition: service_started
      pubsub:
        condition: service_healthy
      bigquery:
        condition: service_healthy

  capture:
    <<: *tutorial
    command: ["run", "--only=capture"]

  merge:
    <<: *tutorial
    command: ["run", "--only=merge"]

volumes:
  mysql:
  millrace:
  warehouse:
  to-postgres:
  s3:
  to-lake:
