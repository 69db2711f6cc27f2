import { job, JobLauncher, partitioned, step } from "batchwright";
import { csvReader, fileParts } from "batchwright/files";
import { tableWriter } from "batchwright/sql";
import { remote } from "batchwright/workers";
import { expect, test } from "vitest";
import { csv, fields, testPlace } from "../files/inputs/remote.ts";
import { range } from "../support/batch.ts";
import { describeS3 } from "../support/file-servers.ts";
import { describeRedis, localWorker, testCluster } from "./cluster.ts";

const workers = remote({ queue: process.env.BATCHWRIGHT_TEST_REDIS });

describeRedis("with a queue in Redis", () => {
  describeS3("a worker", () => {
    test("leaves the parts of a file in S3 to one that sees the manager's file under that URL", async () => {
      const [{ repository, column }, bucket] = await Promise.all([testCluster("redis", "sqlite"), testPlace("s3")]);
      await bucket.put("in.csv", csv(...range(1, 4)));
      await bucket.put("other.csv", csv(...range(5, 8)));
      const loading = (stores) => {
        const parts = fileParts(csvReader(`${bucket.url}/in.csv`, { fields }), { parts: 2 });
        const load = (part) => step("part").read(parts.reader(part)).write(tableWriter("items"));
        return job("j", { version: 1, stores, steps: [partitioned("load", { by: parts, step: load, workers })] });
      };
      // As if its settings led to another service, with a bucket of the same name.
      const store = bucket.stores["s3://"];
      const elsewhere = (method) => async (path) =>
        Object.assign(await store?.[method](`${bucket.url}/other.csv`), { path });
      const wrong = await localWorker(
        repository,
        loading({ "s3://": { ...store, stat: elsewhere("stat"), open: elsewhere("open") } }),
      );

      const running = await new JobLauncher(repository, { log() {}, handleSignals: false }).start(
        loading(bucket.stores),
      );
      await wrong.logs(/in\.csv differs from the manager's/);
      await wrong.drain();
      await localWorker(repository, loading(bucket.stores));
      await running.completion;
      expect(await column("select n from items order by n")).toEqual(range(1, 4));
    });
  });
});
