# Serves the toolweave project in the build context: copy this file, and .dockerignore, into your own.
# It has not been run: no Docker engine was at hand.
FROM node:26-slim AS build
WORKDIR /app
COPY package*.json *.tgz ./
RUN npm ci
COPY . .
RUN npx weave build && npm prune --omit=dev

FROM node:26-slim
ENV NODE_ENV=production
WORKDIR /app
COPY --from=build /app .
USER node
EXPOSE 3000
HEALTHCHECK CMD ["node", "-e", "fetch('http://127.0.0.1:3000/ready').then((reply) => process.exit(reply.ok ? 0 : 1))"]
# Not through npm, so that SIGTERM reaches the engine and it drains.
ENTRYPOINT ["node_modules/.bin/weave"]
CMD ["serve", "--host", "0.0.0.0", "--port", "3000"]
