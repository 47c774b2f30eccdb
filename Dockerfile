# docker build -t gatehouse .                            the gateway alone, to build your server's image on
# docker build -t gatehouse-example --target example .   with the example server in it
ARG BASE=node:24-bookworm-slim

FROM ${BASE} AS build
WORKDIR /app
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY tsconfig*.json ./
COPY scripts scripts
COPY src src
RUN npm run prepare
RUN chmod +x dist/cli/main.js && mkdir bin && ln -s ../dist/cli/main.js bin/gatehouse

FROM ${BASE} AS gateway
# Servers start processes of their own, and something has to reap those that they orphan.
# bubblewrap is for --sandbox; deploy/README.md says what the container must then allow.
RUN apt-get update && apt-get install --yes --no-install-recommends tini bubblewrap && rm -rf /var/lib/apt/lists/*
WORKDIR /app
COPY --from=build /app/dist dist
COPY --from=build /app/bin bin
COPY package.json LICENSE ./
COPY openapi openapi
ENV PATH=/app/bin:${PATH}
ENV GATEHOUSE_HOST=0.0.0.0
ENV GATEHOUSE_PORT=8080
# The base image's user "node". Kubernetes can check runAsNonRoot only against a number.
USER 1000:1000
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
  CMD ["node", "-e", "fetch('http://127.0.0.1:' + process.env.GATEHOUSE_PORT + '/readyz').then((r) => process.exit(r.ok ? 0 : 1))"]
ENTRYPOINT ["tini", "--", "gatehouse"]
CMD ["--help"]

# The pattern for your own server: install it as root, and name it after "--".
FROM gateway AS example
USER root
WORKDIR /srv/example
RUN npm install --prefix . --ignore-scripts --no-audit --no-fund @modelcontextprotocol/server@2.6 zod@4
COPY examples/server.mjs ./
USER 1000:1000
CMD ["--", "node", "server.mjs"]

FROM gateway
