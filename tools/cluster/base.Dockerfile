# The local cluster's stand-in for Debian, and its pods' sandbox image: BusyBox and the C library.
FROM scratch
COPY . /
ENV PATH=/bin
USER 65532:65532
CMD ["sleep", "inf"]
