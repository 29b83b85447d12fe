# Any of train, lightgbm, xgboost, sklearn and faces, with commas, to host models of those kinds.
ARG EXTRAS=train

FROM python:3.11.14-slim-bookworm AS base

FROM base AS build
ARG EXTRAS
WORKDIR /source
COPY . .
RUN python -m venv --without-pip /opt/onlinesvc \
    && pip --python /opt/onlinesvc/bin/python install --no-cache-dir \
        -c constraints.txt ".${EXTRAS:+[$EXTRAS]}" \
    && /opt/onlinesvc/bin/onlinesvc compile

FROM base
ARG EXTRAS
# LightGBM's wheel needs OpenMP from the system.
RUN case "$EXTRAS" in *lightgbm* | *train*) \
        apt-get update \
        && apt-get install -y --no-install-recommends libgomp1 \
        && rm -rf /var/lib/apt/lists/* ;; \
    esac \
    && install -d -o 10001 -g 10001 /data
COPY --from=build /opt/onlinesvc /opt/onlinesvc
# On another kind of processor than the image was built on, the rules compile again, into this cache.
ENV PATH="/opt/onlinesvc/bin:$PATH" \
    XDG_CACHE_HOME=/data/.cache \
    ONLINESVC_LISTEN=0.0.0.0:50051 \
    ONLINESVC_HTTP=0.0.0.0:8051
USER 10001:10001
WORKDIR /data
EXPOSE 50051 8051
CMD ["onlinesvc", "serve"]
