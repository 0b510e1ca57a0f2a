# From the repository's root: docker build --file deploy/Dockerfile --tag NAME .

FROM docker.io/library/node:22-trixie-slim AS node

FROM docker.io/library/python:3.11-slim-trixie AS build
# The wheel's build bundles the web client.
COPY --from=node /usr/local/bin/node /usr/local/bin/
COPY --from=node /usr/local/lib/node_modules /usr/local/lib/node_modules
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm && pip install --no-cache-dir uv
ENV UV_PROJECT_ENVIRONMENT=/opt/tallyworks UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy UV_PYTHON_DOWNLOADS=never
WORKDIR /source
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-dev --no-install-project
# pg_dump and pg_restore, for backups. Debian's are too old for the server.
COPY cli/src/tallyworks/cli/local/conda.py /tmp/
RUN /opt/tallyworks/bin/python -P /tmp/conda.py /opt/postgresql /tmp/downloads "postgresql 18.*"
COPY . .
RUN uv sync --frozen --no-dev --no-editable

FROM docker.io/library/python:3.11-slim-trixie
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git tini \
    && rm -r /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /tmp --no-create-home tallyworks
COPY --from=build /opt/tallyworks /opt/tallyworks
COPY --from=build /opt/postgresql /opt/postgresql
ENV PATH=/opt/tallyworks/bin:$PATH:/opt/postgresql/bin
USER 10001:10001
# git leaves processes behind, which Python would not reap.
ENTRYPOINT ["tini", "--"]
CMD ["python", "-m", "tallyworks.gateway"]
