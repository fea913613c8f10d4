"""Buckets of a real S3 server, on loopback or in the local cluster."""

import contextlib
import json
import os
import shutil
import subprocess
import uuid
from pathlib import Path

import boto3
from botocore.config import Config
from cluster.machines import STORE_ENDPOINT
from cluster.object_store import READER, REGION, SECRETS, SHARED_BUCKET, WRITER, ObjectStore, variables
from support.s3_proxy import Proxy
from support.training import Workspace, read_metrics


class Bucket:
    def __init__(self, name, endpoint, programs_endpoint=None):
        """`env` and `read_only_env` name `programs_endpoint`, for programs that are on another network."""
        self.name = name
        self.env = variables(programs_endpoint or endpoint)
        self.read_only_env = variables(programs_endpoint or endpoint, READER)
        self.client = boto3.client(
            "s3",
            endpoint_url=endpoint,
            region_name=REGION,
            aws_access_key_id=WRITER,
            aws_secret_access_key=SECRETS[WRITER],
            # When one client hangs up, SeaweedFS may answer others with 500.
            config=Config(proxies={}, retries={"mode": "standard", "total_max_attempts": 5}),
        )

    def url(self, key=""):
        return f"s3://{self.name}/{key}"

    def put(self, key, contents):
        self.client.put_object(Bucket=self.name, Key=key, Body=contents)

    def get(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def delete(self, key):
        self.client.delete_object(Bucket=self.name, Key=key)

    def names(self, prefix=""):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix)
        return sorted(each["Key"] for page in pages for each in page.get("Contents", []))

    def uploads(self, prefix=""):
        """The keys of the unfinished multipart uploads."""
        pages = self.client.get_paginator("list_multipart_uploads").paginate(Bucket=self.name, Prefix=prefix)
        return sorted(each["Key"] for page in pages for each in page.get("Uploads", []))

    def upload_folder(self, path, prefix):
        for file in Path(path).rglob("*"):
            if file.is_file():
                self.client.upload_file(str(file), self.name, f"{_as_folder(prefix)}{file.relative_to(path)}")

    def download_folder(self, prefix, path):
        for key in self.names(_as_folder(prefix)):
            file = Path(path, key.removeprefix(_as_folder(prefix)))
            file.parent.mkdir(parents=True, exist_ok=True)
            self.client.download_file(self.name, key, str(file))


class BucketWorkspace(Workspace):
    """Its jobs have their output in the bucket, under runs/, and no volume."""

    def __init__(self, folder, bucket, prefix=()):
        """`prefix` is a command under which the bucket is within reach."""
        super().__init__(folder)
        self.bucket = bucket
        self.prefix = prefix

    def url(self, name="job"):
        return self.bucket.url(f"runs/{name}")

    def tool(self, *words, code=0, variables=None):
        """Returns all that it printed."""
        environment = os.environ | self.bucket.env | (variables or {})
        command = [*self.prefix, *map(str, words)]
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)
        assert code is None or done.returncode == code, done.stderr
        return done.stdout + done.stderr

    def start(self, name="job", *, variables=None, **spec):
        spec = {"outputDir": self.url(name)} | spec | {"volume": None}
        return super().start(name, variables=self.bucket.env | (variables or {}), **spec)

    def output(self, name="job", part=""):
        """A fresh copy of the run, or of that part, as `deepscale cp` gives it."""
        copy = self.folder / "fetched" / name
        shutil.rmtree(copy, ignore_errors=True)
        self.tool("deepscale", "cp", f"{self.url(name)}/{part}", copy / part, code=None)
        return copy

    def metrics(self, name="job"):
        return read_metrics(self.output(name, "metrics.jsonl"))

    def left_over(self, name="job"):
        """Uploads, and objects among the checkpoints, that the head does not name."""
        start = f"runs/{name}/"
        head = json.loads(self.bucket.get(start + ".deepscale/head.json"))
        published = tuple(
            f"{start}checkpoints/step-{step}/generation-{by}/" for step, by in head["checkpoints"]
        )
        stored = self.bucket.names(start + "checkpoints/")
        return [key for key in stored if not key.startswith(published)] + self.bucket.uploads(start)


def _as_folder(prefix):
    return f"{prefix.removesuffix('/')}/" if prefix else ""


@contextlib.contextmanager
def running_store(folder):
    store = ObjectStore(folder / "objects", folder / "object-store.log")
    try:
        store.wait_until_ready()
        store.wait_until_warm()
        yield store
    finally:
        store.stop()
        shutil.rmtree(folder / "objects")


@contextlib.contextmanager
def fresh_bucket(store):
    bucket = Bucket(f"test-{uuid.uuid4().hex[:12]}", store.endpoint)
    store.create_bucket(bucket.name)
    try:
        yield bucket
    finally:
        bucket.client.close()
        store.delete_bucket(bucket.name)


@contextlib.contextmanager
def bucket_of_cluster(cluster):
    """The bucket `shared`, for a caller outside the cluster. Its `env` is that of pods and `exec`."""
    with Proxy(cluster.connect_to_store) as relay:
        yield Bucket(SHARED_BUCKET, relay.endpoint, STORE_ENDPOINT)
