import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { JobExplorer, openRepository, type Job, type JobRepository } from "batchwright";
import { startWorker, type WorkerOptions } from "batchwright/workers";
import { createPostgresBackend, Queue } from "bullmq";
import { expect, onTestFinished } from "vitest";
import { describePostgres, SERVER_URLS, testDatabase, type Dialect } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";
import { describeWith } from "../support/servers.ts";

export type Backend = "redis" | "postgres";

const redisUrl = process.env.BATCHWRIGHT_TEST_REDIS;

export const JOBS = readFileSync(new URL("jobs.js", import.meta.url), "utf8");

/** Declares a suite that needs Redis, and is skipped without it. */
export const describeRedis = describeWith(redisUrl);

/** Declares the same suite once for each backend of BullMQ, with the repository in PostgreSQL. */
export function onEachBackend(name: string, suite: (backend: Backend) => void) {
  describeWith(redisUrl, SERVER_URLS.postgres)(`${name} on Redis`, () => suite("redis"));
  describePostgres(`${name} on PostgreSQL`, () => suite("postgres"));
}

/** What the names of a repository's queues start with. */
export function queuePrefix([repositoryId]: readonly unknown[], pool = "default") {
  return `batchwright-${createHash("sha256")
    .update(`${String(repositoryId)} ${pool}`)
    .digest("hex")
    .slice(0, 16)}`;
}

/** Deletes all that the queues hold, and resolves to how many messages were waiting or in hand. */
export async function emptyQueues(backend: Backend | undefined, prefix: string) {
  let lost = 0;
  for (const name of ["launches", "partitions", "chunks"].map((kind) => `${prefix}-${kind}`)) {
    const connection = { connectionString: SERVER_URLS.postgres, schema: "batchwright_queue", migrate: true };
    const queue =
      backend === "redis"
        ? new Queue(name, { connection: { url: redisUrl } })
        : new Queue(name, { connection }, createPostgresBackend);
    lost += await queue.getJobCountByTypes("waiting", "active");
    await queue.obliterate({ force: true });
    await queue.close();
  }
  return lost;
}

/** A worker in this process, on Redis. */
export async function localWorker(repository: JobRepository, job: Job, options: WorkerOptions = {}) {
  const logged: string[] = [];
  const started = await startWorker(repository, [job], {
    queue: redisUrl,
    log: ({ message }) => logged.push(message),
    ...options,
  });
  onTestFinished(() => started.abort());
  return { ...started, logs: (pattern: RegExp) => expect.poll(() => logged.join("\n")).toMatch(pattern) };
}

/** A project with `jobs.js`, a repository with a table `items` that has no key, and a queue. */
export async function testCluster(backend: Backend | undefined, dialect: Dialect = "postgres", env = {}) {
  const database = await testDatabase(dialect);
  await database.query("create table items (n integer, pid integer)");
  const repository = await openRepository(database.url);
  onTestFinished(() => repository.close());
  const explorer = new JobExplorer(repository);
  const BATCHWRIGHT_QUEUE = backend === "redis" ? String(redisUrl) : "";
  const project = testProject(
    { "jobs.js": JOBS, "rate.js": "export const RATE = 1;\n" },
    { BATCHWRIGHT_DB: database.url, BATCHWRIGHT_QUEUE, ...env },
  );
  const prefix = queuePrefix(await database.column("select repository_id from batch_schema"));
  const loseQueues = () => emptyQueues(backend, prefix);
  if (backend)
    onTestFinished(async () => {
      await loseQueues();
    });

  async function worker(options = "", own = {}) {
    const started = project.start(`worker jobs.js --lease 2s ${options}`.trim(), own);
    await started.printed(/Serving/);
    return { ...started, pid: Number(started.child.pid) };
  }
  const partitions = async (where: string) =>
    (await database.column(`select partition_number from batch_step_partition where ${where} order by 1`)).map(Number);

  return {
    ...database,
    project,
    repository,
    explorer,
    worker,
    loseQueues,
    partitions,
    items: () => database.column("select n from items order by n"),
    /** Lets the jobs' writers and processors go past every number up to `last`. */
    allow: (last: number) => project.write("allowed", String(last)),
    /** Resolves once the process stands at a number that is not allowed. */
    waiting: (process: { printed(pattern: RegExp): Promise<unknown> }) => process.printed(/waits at \d+/),
    completed: (last: number) =>
      expect.poll(() => partitions(`status = 'COMPLETED' and partition_number <= ${last}`)).toHaveLength(last),
  };
}
