FROM python:3.12-slim-bookworm

# Pango and the fonts are for PDF export. The CJK font is the largest part, and can go.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends \
      libpangoft2-1.0-0 libharfbuzz-subset0 fonts-inter fonts-dejavu-core fonts-noto-cjk \
 && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md /source/
COPY chaosstudio /source/chaosstudio
COPY apps /source/apps
COPY templates /source/templates
COPY static /source/static
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source && rm -rf /source

RUN useradd --create-home --uid 10001 chaos
USER 10001
WORKDIR /home/chaos
ENV CHAOSSTUDIO_HOME=/home/chaos/data
EXPOSE 8000 8001
CMD ["chaosstudio", "--help"]
