"""The trainer's image fetches a model from the cluster's hub, and tokenizes the user's files."""

import pyarrow as pa
import pyarrow.parquet
from support.tuning import bench_with_weights, chats


def test_a_hub_name_and_a_parquet_file_are_all_that_a_job_needs(cluster, volume, apply, tmp_path):
    bench = bench_with_weights(tmp_path)
    commit = cluster.mirror("mill/rye", tmp_path / "model")
    records = pa.Table.from_pylist([each | {"note": "x" * 1000} for each in chats(2200)])
    pyarrow.parquet.write_table(
        records, volume.folder / "chats.parquet", compression="none", use_dictionary=False
    )
    data = {"path": "chats.parquet", "sequenceLength": None, "validationPath": "chats.parquet"}
    job = apply(
        "from-hub", nodes=2, parallelism={"auto": True}, train={"model": "hf://mill/rye", "data": data}
    )
    missing = apply("not-on-hub", train={"model": "hf://mill/oat", "data": data})

    assert "hf://mill/oat: is not on the hub" in missing.await_status(phase="Failed")["message"]
    assert not missing.all_pods()
    status = job.await_status(phase="Succeeded")
    assert status["restarts"] == 0 and status["plan"]["sequenceLength"] == 64
    log = cluster.kubectl("logs", job.pod_names()[0])
    assert commit in log and "on 2 nodes" in log and "data: 2200 records read" in log and "«" in log
    assert "validationLoss" in volume.metrics("from-hub")[-1]
    [tokens] = volume.output("from-hub").glob(".deepscale/tokens/*/tokens.npy")
    wanted = bench.run(volume.folder / "chats.parquet", length=64)
    assert wanted.description["id"].encode() in tokens.read_bytes()
