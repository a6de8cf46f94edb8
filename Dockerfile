# docker build -t nextrank .
# docker build -t nextrank:cuda --build-arg TORCH=cuda .
# docker build -t nextrank:slim --target slim .
#
# This file avoids `RUN --mount` and `COPY --chmod`, so that builders other than BuildKit accept it.

ARG BASE=docker.io/library/python:3.11-slim

FROM $BASE AS tools
# The final image has only the base's Python, so uv must not download another.
ENV VIRTUAL_ENV=/opt/venv HF_HOME=/opt/huggingface \
    UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1 UV_PYTHON_DOWNLOADS=never
WORKDIR /src
RUN pip install --no-cache-dir uv && uv venv "$VIRTUAL_ENV"
# Dependencies come before the code, so that changing the code reuses their layer.
COPY pyproject.toml constraints.txt ./

FROM tools AS wheel
COPY README.md ./
COPY service service
COPY bench/nextrank_bench bench/nextrank_bench
RUN uv build --wheel --out-dir /wheel

FROM tools AS serving
RUN uv pip install --group serve

# Both images take the default encoder and the compiled code from this stage.
FROM serving AS build-slim
COPY --from=wheel /wheel /wheel
RUN uv pip install --no-deps /wheel/*.whl
# The hub's client keeps one of its files private, and `docker run --user` must read it too.
RUN "$VIRTUAL_ENV/bin/python" -c \
    "from nextrank.text import encoder; encoder.load_encoder(encoder.DEFAULT_ENCODER)" \
    && chmod -R a+rX "$HF_HOME"
COPY deploy/entrypoint.sh ./
RUN mkdir /opt/numba \
    && NUMBA_CACHE_DIR=/compiled sh entrypoint.sh "$VIRTUAL_ENV/bin/nextrank" compile

# Starting from `serving` keeps the release of numba that compiled the code.
FROM serving AS build-full
# `cpu` takes PyTorch's own CPU wheel. `cuda` takes the default index's, which bundles CUDA.
ARG TORCH=cpu
RUN case "$TORCH" in \
      cpu) set -- --torch-backend cpu ;; \
      cuda) set -- ;; \
      *.whl) set -- "$TORCH" ;; \
      *) echo "TORCH must be cpu, cuda or the URL of a wheel" >&2; exit 1 ;; \
    esac \
    && uv pip install -r pyproject.toml -c constraints.txt "$@"
COPY --from=wheel /wheel /wheel
RUN uv pip install --no-deps /wheel/*.whl

FROM $BASE AS runtime
COPY deploy/entrypoint.sh /usr/local/bin/entrypoint
# A new volume takes the owner of the folder that it covers, which makes one at /data writable.
# The home folder is opened to everyone because `docker run --user` also starts there.
RUN chmod 755 /usr/local/bin/entrypoint \
    && useradd --create-home --uid 10001 nextrank \
    && install -d -m 755 -o nextrank -g nextrank /home/nextrank /data
# The base ships no bytecode, and user 10001 cannot save any, so every start would parse it again.
RUN python -c "import compileall, os; compileall.compile_dir(os.path.dirname(os.__file__), quiet=1)"
COPY --from=build-slim --chown=10001:10001 /opt/huggingface /opt/huggingface
COPY --from=build-slim /compiled /opt/numba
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

FROM runtime AS full
COPY --from=build-full /opt/venv /opt/venv
