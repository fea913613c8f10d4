# docker build -f docker/operator.Dockerfile -t REGISTRY/deepscale-operator:0.1.0 .
#
# The local cluster builds this file too, with its own BASE and with the stage `compile` supplied.
ARG BASE=debian:12-slim

FROM mambaorg/micromamba:2 AS compile
USER 0
WORKDIR /source
COPY environment.yml ./
COPY docker/create-environment.sh docker/
RUN docker/create-environment.sh /environment none
COPY . .
RUN docker/compile.sh /environment operator /out

FROM ${BASE} AS libraries
COPY --from=compile /out/lib /opt/deepscale/lib

FROM libraries
COPY --from=compile /out/bin /opt/deepscale/bin
ENV PATH=/opt/deepscale/bin:/usr/local/bin:/usr/bin:/bin LD_LIBRARY_PATH=/opt/deepscale/lib
USER 65532:65532
ENTRYPOINT ["/opt/deepscale/bin/deepscale-operator"]
