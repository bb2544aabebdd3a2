FROM python:3.13-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY alembic alembic
COPY app app
RUN python -m venv /opt/taskward \
    && /opt/taskward/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.13-slim
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /data --shell /usr/sbin/nologin taskward \
    && install -d -o taskward -g taskward -m 0700 /data
COPY --from=build /opt/taskward /opt/taskward
ENV PATH=/opt/taskward/bin:$PATH TASKWARD_HOME=/data
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8750
# http.client, because urllib would send the check through any HTTP_PROXY that the container is given.
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["python", "-c", "import http.client, sys; c = http.client.HTTPConnection('127.0.0.1', 8750, timeout=4); c.request('GET', '/readyz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["taskward"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8750"]
