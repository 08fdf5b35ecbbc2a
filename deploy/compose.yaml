# A project with its own PostgreSQL. Add POSTGRES_PASSWORD (letters and digits) to the project's .env.
# It has not been run: no Docker engine was at hand.
x-project: &project
  build: .
  env_file: .env
  environment:
    DATABASE_URL: postgres://app:${POSTGRES_PASSWORD:?set it in .env}@database:5432/app

services:
  database:
    image: postgres:18
    environment:
      POSTGRES_USER: app
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - data:/var/lib/postgresql
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, app]
      interval: 2s
      retries: 30
    restart: unless-stopped

  migrate:
    <<: *project
    command: [migrate]
    depends_on:
      database:
        condition: service_healthy

  engine:
    <<: *project
    ports:
      - 127.0.0.1:3000:3000
    depends_on:
      migrate:
        condition: service_completed_successfully
    # Longer than a call may take, and then the jobs' grace.
    stop_grace_period: 45s
    restart: unless-stopped

volumes:
  data:
