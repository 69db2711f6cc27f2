import { cpSync, existsSync } from "node:fs";
import { iterableReader, job, JobLauncher, openRepository, partitioned, step, type Job } from "batchwright";
import { database, tableReader, tableWriter } from "batchwright/sql";
import { enqueue, onWorker, remote } from "batchwright/workers";
import { describe, expect, onTestFinished, test } from "vitest";
import { gate } from "../operations/local-runner.ts";
import { failureOf, numbers, range } from "../support/batch.ts";
import { onEachDatabase, testDatabase, type Dialect } from "../support/databases.ts";
import { faultyProxy } from "../support/faulty-proxy.ts";
import { describeRedis, localWorker, testCluster } from "./cluster.ts";

const queue = process.env.BATCHWRIGHT_TEST_REDIS;
const workers = remote({ queue });
const quiet = { log() {}, handleSignals: false };

async function withItems(dialect: Dialect, ...items: number[]) {
  const made = await testDatabase(dialect);
  await made.query("create table items (n integer)");
  for (const n of items) await made.query(`insert into items values (${n})`);
  return { ...made, items: () => made.column("select n from items order by n") };
}

/** Another name for the same database. */
async function aliasOf(url: string) {
  if (url.startsWith("sqlite:")) return url.replace(/\/([^/]+)$/, "/./$1");
  return (await faultyProxy(url, () => undefined)).url;
}

/** Two partitions, each of which writes its number to the database at `url`. */
function loadInParts(url: string): Job {
  const part = (n: number) =>
    step("part")
      .read(iterableReader(() => [{ n }]))
      .write(tableWriter("items", { database: database(url) }));
  return job("j", { version: 1, steps: [partitioned("load", { by: () => ({ a: 1, b: 2 }), step: part, workers })] });
}

function load(url: string): Job {
  const writer = tableWriter("items", { database: database(url) });
  return job("j", {
    version: 1,
    steps: [
      step("s")
        .read(iterableReader(() => [{ n: 1 }]))
        .write(writer),
    ],
  });
}

describeRedis("with a queue in Redis", () => {
  onEachDatabase("a worker", (dialect) => {
    test("leaves partitions to one that has the manager's source and target, under whatever name", async () => {
      const { repository } = await testCluster("redis", "sqlite");
      const [source, target, other] = await Promise.all([
        withItems(dialect, 1),
        withItems(dialect),
        withItems(dialect, 9),
      ]);
      const copy = (from: string, to: string) => {
        const reading = step("copy").read(tableReader("items", { key: ["n"], database: database(from) }));
        return job("j", {
          version: 1,
          steps: [onWorker(reading.write(tableWriter("items", { database: database(to) })), { queue })],
        });
      };
      const wrong = await Promise.all([
        localWorker(repository, copy(source.url, other.url)),
        localWorker(repository, copy(other.url, target.url)),
      ]);

      const running = await new JobLauncher(repository, quiet).start(copy(source.url, target.url));
      await wrong[0].logs(
        /Refusing work of job "j": it would write to .* not the database that the work was meant for/,
      );
      await wrong[0].drain();
      await wrong[1].logs(/it would read .*, which is another database than the manager's/);
      await wrong[1].drain();
      await localWorker(repository, copy(await aliasOf(source.url), await aliasOf(target.url)));
      await running.completion;

      expect([await target.items(), await other.items()]).toEqual([[1], [9]]);
      expect(await target.column("select beat from batch_handshake_mark")).toEqual([]);
    });
  });

  describe("a worker", () => {
    test("refuses a copy of the target that was made during the step, and outlasts the loss of the mark and the terms", async () => {
      const { repository, project, column, query } = await testCluster("redis", "sqlite");
      const target = await withItems("sqlite");
      const beats = () => target.column("select beat from batch_handshake_mark");
      const running = await new JobLauncher(repository, quiet).start(loadInParts(target.url));
      await expect.poll(beats).toHaveLength(1);
      await target.query(`vacuum into '${project.path("copy.db")}'`);
      const [copied] = await beats();
      await expect.poll(async () => Number(await beats())).toBeGreaterThan(Number(copied) + 1);

      const stale = await localWorker(repository, loadInParts(`sqlite:${project.path("copy.db")}`));
      await stale.logs(/it would write to .*copy\.db/);
      await stale.drain();
      await target.query("delete from batch_handshake_mark");
      // As the step's former manager does, if it wakes from a freeze and winds up.
      await query("delete from batch_handshake_terms");
      await localWorker(repository, loadInParts(target.url));
      await running.completion;

      expect(await target.items()).toEqual([1, 2]);
      expect(await column("select place from batch_handshake_mark")).toEqual([0]);
      await project.cli("purge --older-than 0s");
      expect(await column("select place from batch_handshake_mark")).toEqual([]);
    });

    test("that has a copy of the repository processes none of the original's items, though it has the same execution", async () => {
      const { repository, project, query, items } = await testCluster("redis", "sqlite");
      const price = (rate: number) => {
        const pricing = step("price", { workers })
          .read(numbers(5))
          .process((n) => ({ n: n * rate }));
        return job("j", { version: 1, steps: [pricing.write(tableWriter("items"))] });
      };
      const [begun, goOn] = [gate(), gate()];
      const listeners = [{ beforeJob: () => (begun.open(), goOn.opened) }];
      const running = await new JobLauncher(repository, { ...quiet, listeners }).start(price(100));
      await begun.opened;
      await query(`vacuum into '${project.path("staging.db")}'`);
      const staging = await openRepository(`sqlite:${project.path("staging.db")}`);
      onTestFinished(() => staging.close());
      const stranger = await localWorker(staging, price(1));

      goOn.open();
      await stranger.logs(/staging\.db lacks what the manager has written in its repository/);
      await localWorker(repository, price(100));
      await running.completion;

      expect(await items()).toEqual([100, 200, 300, 400, 500]);
    });

    test("that refuses has its reason in the error of a step that nobody serves", async () => {
      const { repository } = await testCluster("redis", "sqlite");
      const [target, other] = await Promise.all([withItems("sqlite"), withItems("sqlite")]);
      const chunks = (url: string) => {
        const options = { workers: remote({ queue, waitFor: "2s" }), database: database(url) };
        return job("j", {
          version: 1,
          steps: [
            step("s", options)
              .read(numbers(1))
              .process((n) => ({ n }))
              .write(tableWriter("items")),
          ],
        });
      };
      await localWorker(repository, chunks(other.url), { slots: 8 });

      const error = await failureOf(new JobLauncher(repository, quiet).run(chunks(target.url)));

      expect(error.message).toMatch(
        /No worker has taken the work within 2s. A worker, .* has refused it: it would write to/,
      );
    });

    test("leaves a queued launch to one that has the target for which it was asked", async () => {
      const { repository, project } = await testCluster("redis", "sqlite");
      const [target, other] = await Promise.all([withItems("sqlite"), withItems("sqlite")]);
      await enqueue(repository, load(target.url), {}, { queue });

      await (await localWorker(repository, load(other.url))).logs(/it would write to/);
      expect(await project.json("status --owed")).toMatchObject([
        { reason: expect.stringContaining("it would write to") },
      ]);
      await (await localWorker(repository, load(target.url))).logs(/COMPLETED/);

      expect([await target.items(), await other.items()]).toEqual([[1], []]);
      await expect.poll(() => target.column("select beat from batch_handshake_mark")).toEqual([]);
    });

    test("decides a queued launch's target, if whoever asked for it has no such database", async () => {
      const { repository, project } = await testCluster("redis", "sqlite");
      const target = await withItems("sqlite");
      await enqueue(repository, load(`sqlite:${project.path("absent.db")}`), {}, { queue });

      await (await localWorker(repository, load(target.url))).logs(/COMPLETED/);

      expect([await target.items(), existsSync(project.path("absent.db"))]).toEqual([[1], false]);
    });

    test("in another directory reads its own file only if that equals the manager's", async () => {
      const { project, items } = await testCluster("redis", "sqlite");
      project.write("files.js", FILES);
      project.write("in/a.csv", "n\n1\n2\n");
      project.write("stale/in/a.csv", "n\n8\n9\n");
      cpSync(project.path("in"), project.path("equal/in"), { recursive: true });
      const workerIn = (directory: string) => project.start("worker ../files.js", { cwd: project.path(directory) });

      const manager = project.start("run files.js");
      await workerIn("stale").printed(/stale\/in\/a\.csv differs from the manager's/);
      workerIn("equal");

      expect(await manager.ended).toMatchObject({ code: 0 });
      expect(await items()).toEqual(range(1, 2));
    });
  });
});

const FILES = `
  import { job, partitioned, step } from "batchwright";
  import { csvReader, eachFile } from "batchwright/files";
  import { tableWriter } from "batchwright/sql";
  import { remote } from "batchwright/workers";
  const part = ({ path }) => step("part").read(csvReader(path)).write(tableWriter("items"));
  export default job("files", { steps: [partitioned("load", { by: eachFile("in/*.csv"), step: part, workers: remote() })] });`;

const DEPLOYED = `
  import { writeFileSync } from "node:fs";
  import { iterableReader, job, partitioned, step, tasklet } from "batchwright";
  import { tableWriter } from "batchwright/sql";
  import { RATE } from "./rate.js";
  const deploy = () => writeFileSync("rate.js", "export const RATE = 100;");
  const rated = (name, numbers, options) =>
    step(name, options).read(iterableReader(() => numbers)).process((n) => ({ n: n * RATE })).write(tableWriter("items"));
  export default job("deployed", {
    steps: ({ when }) => [
      tasklet("deploy", when === "launch" ? (deploy(), () => {}) : deploy),
      rated("items", [1, 2], { threads: 2 }),
      partitioned("parts", { by: () => ({ a: 3, b: 4, c: 5 }), step: (n) => rated("part", [n]), workers: { threads: 2 } }),
    ],
  });`;

describe("a thread", () => {
  test.each(["launch", "step"])(
    "leaves the work to the job's own thread if the files changed before the %s",
    async (when) => {
      const { project, items } = await testCluster(undefined, "sqlite");
      project.write("deployed.js", DEPLOYED);

      const { code, stderr } = await project.cli(`run deployed.js when=${when}`);

      expect(code, stderr).toBe(0);
      expect(stderr.match(/runs without threads/g)).toHaveLength(2);
      expect(await items()).toEqual(range(1, 5));
    },
  );
});
