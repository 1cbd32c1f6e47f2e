# From the project's folder: docker build -f deploy/Dockerfile -t launchlink .
FROM python:3.12-slim AS build
COPY pyproject.toml README.md /src/
COPY sdk /src/sdk
RUN python -m venv /opt/launchlink && /opt/launchlink/bin/pip install --no-cache-dir '/src[etcd,kubernetes]'

FROM python:3.12-slim
COPY --from=build /opt/launchlink /opt/launchlink
RUN install -d -o 65532 -g 65532 /var/lib/launchlink
# Without --store, the SQLite file is in there.
ENV PATH=/opt/launchlink/bin:$PATH XDG_STATE_HOME=/var/lib
USER 65532:65532
EXPOSE 7070 9090
ENTRYPOINT ["launchlink", "serve"]
CMD ["--help"]
