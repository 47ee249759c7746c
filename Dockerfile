FROM python:3.15-slim

WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY migrations migrations
COPY examples examples
COPY service service
RUN pip install --no-cache-dir --constraint constraints.txt . \
    && useradd --uid 10001 --user-group beliefdb \
    && install -d -o beliefdb -g beliefdb /data /var/cache/matplotlib

USER 10001
# The user has no home directory, so matplotlib would otherwise rebuild its font cache in every process.
ENV MPLCONFIGDIR=/var/cache/matplotlib
RUN python -c "import matplotlib.font_manager"
WORKDIR /data
# On a non-loopback address, the server always requires tokens.
ENV BELIEFDB_HOST=0.0.0.0
EXPOSE 8000
CMD ["beliefdb", "serve"]
