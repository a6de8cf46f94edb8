# docker build -t nextrank .
# docker build -t nextrank:cuda --build-arg TORCH=cuda .
# docker build -t nextrank:slim --target slim .

FROM python:3.11-slim AS tools
ENV VIRTUAL_ENV=/opt/venv HF_HOME=/opt/huggingface UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1
WORKDIR /src
RUN pip install --no-cache-dir uv && uv venv "$VIRTUAL_ENV"
# Dependencies come before the code, so that changing the code reuses their layer.
COPY pyproject.toml constraints.txt ./

FROM tools AS wheel
COPY README.md ./
COPY service service
COPY bench/nextrank_bench bench/nextrank_bench
RUN uv build --wheel --out-dir /wheel

FROM tools AS build-slim
RUN uv pip install --group serve
RUN --mount=from=wheel,source=/wheel,target=/wheel uv pip install --no-deps /wheel/*.whl

FROM tools AS build-full
# `cpu` takes PyTorch's own CPU wheel. `cuda` takes the default index's, which bundles CUDA.
ARG TORCH=cpu
RUN case "$TORCH" in \
      cpu) export UV_TORCH_BACKEND=cpu ;; \
      cuda) ;; \
      *) echo "TORCH must be cpu or cuda" >&2; exit 1 ;; \
    esac \
    && uv pip install -r pyproject.toml -c constraints.txt
RUN --mount=from=wheel,source=/wheel,target=/wheel uv pip install --no-deps /wheel/*.whl
# This downloads the default encoder.
RUN "$VIRTUAL_ENV/bin/python" -c \
    "from nextrank.text import encoder; encoder.load_encoder(encoder.DEFAULT_ENCODER)"

FROM python:3.11-slim AS runtime
RUN useradd --create-home --uid 10001 nextrank && install -d -o nextrank /opt/numba
COPY --from=build-full --chown=10001:10001 /opt/huggingface /opt/huggingface
COPY --chmod=755 deploy/entrypoint.sh /usr/local/bin/entrypoint
ENV PATH=/opt/venv/bin:$PATH HF_HOME=/opt/huggingface HF_HUB_DISABLE_PROGRESS_BARS=1 \
    NUMBA_CACHE_DIR=/tmp/numba TORCH_DISABLE_NATIVE_JIT=1 NEXTRANK_HOST=0.0.0.0 NEXTRANK_PORT=8000
USER 10001:10001
WORKDIR /home/nextrank
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=15m \
    CMD ["python", "-c", "import os, urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:' + os.environ['NEXTRANK_PORT'] + '/readyz')"]
ENTRYPOINT ["entrypoint", "nextrank"]
CMD ["serve"]

FROM runtime AS slim
COPY --from=build-slim /opt/venv /opt/venv
RUN --mount=type=tmpfs,target=/tmp entrypoint env NUMBA_CACHE_DIR=/opt/numba nextrank compile

FROM runtime AS full
COPY --from=build-full /opt/venv /opt/venv
RUN --mount=type=tmpfs,target=/tmp entrypoint env NUMBA_CACHE_DIR=/opt/numba nextrank compile
