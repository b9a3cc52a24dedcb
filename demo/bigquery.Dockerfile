# The BigQuery emulator, as the tests run it.
FROM python:3.13-slim
COPY scripts/bigquery-emulator.txt internal/cloudtest/emulator.py /app/
RUN pip install --no-cache-dir --requirement /app/bigquery-emulator.txt
USER 65532:65532
HEALTHCHECK --interval=2s --retries=60 CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9050/bigquery/v2/projects/local-project/datasets')"]
CMD ["python", "/app/emulator.py", "/tmp/bigquery", "0.0.0.0:9050"]
