import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";

const TABLE = ["drop table if exists scores", "create table scores (id bigint, score bigint)"];
const DIGEST = "select count(*), sum(id), sum(score) from scores";

/** The job in `parts` partitions, beside the same work as one step. Workers are running before the clock starts. */
function sides(bench, { database = "postgres", rows, rounds, parts, where, workers = 0, onRedis }) {
  const { url, client } = bench.database(database);
  const sql = (...statements) => bench.run(client(...statements));
  const command = (...params) =>
    bench.batchwright(
      "partitions.ts",
      "--db",
      url,
      "--next",
      `rows=${bench.askedRows ?? rows}`,
      `rounds=${bench.scaled(rounds)}`,
      ...params,
    );
  let [expected, running] = [undefined, []];
  const check = () => {
    const digest = sql(DIGEST);
    assert.equal(digest, (expected ??= digest));
  };
  const job = {
    command: command(`parts=${parts}`, `where=${where}`),
    async before() {
      sql(...TABLE);
      process.env.BATCHWRIGHT_QUEUE = onRedis ? bench.redis : "";
      const worker = bench.cli("worker", bench.source("jobs/partitions.ts"), "--db", url);
      running = await Promise.all(Array.from({ length: workers }, () => startWorker(worker)));
    },
    async check() {
      await Promise.all(running.map((worker) => worker.kill("SIGTERM") && once(worker, "exit")));
      check();
    },
  };
  return { job, floor: { command: command("parts=1"), before: () => sql(...TABLE), check } };
}

async function startWorker([program, ...args]) {
  const worker = spawn(program, args, { stdio: ["ignore", "ignore", "pipe"] });
  const kill = () => worker.kill("SIGKILL");
  process.once("exit", kill);
  worker.once("exit", () => process.off("exit", kill));
  // It may first refuse a launch that another workload has left in the queue.
  let said = "";
  for await (const text of worker.stderr) {
    // Leaving the loop closes the pipe, which nobody would read while the clock runs.
    if ((said += text).includes("Serving")) return worker;
  }
  throw new Error(`A worker ended before it was ready: ${said}`);
}

const computing = (name, options) => ({
  name,
  target: 1 / 1.7,
  rounds: 3,
  setUp: async (bench) => sides(bench, { rows: 32_000, rounds: 200_000, parts: 8, ...options }),
});

const partitionsIn = (bench) => bench.scaled(1000, 8);
const beatsIn = (bench) => bench.scaled(10_000);

const small = (name, options) => ({
  name,
  each: { count: partitionsIn, ms: 10 },
  rounds: 3,
  setUp: async (bench) =>
    sides(bench, { rows: 10_000, rounds: 1, parts: partitionsIn(bench), where: "here", ...options }),
});

/** @type {import("../run.js").Workload[]} */
export default [
  computing("partitions-in-threads", { where: "threads" }),
  computing("workers-on-postgres", { where: "workers", workers: 2 }),
  computing("workers-on-redis", { where: "workers", workers: 2, onRedis: true }),
  computing("workers-chunking", { where: "chunks", parts: 1, workers: 2, onRedis: true }),
  ...["postgres", "mariadb", "sqlite"].map((database) => small(`partitions-1000-${database}`, { database })),
  small("partitions-1000-threads", { where: "threads" }),
  small("partitions-1000-workers", { where: "workers", workers: 2 }),
  {
    name: "heartbeat",
    each: { count: beatsIn },
    rounds: 3,
    async setUp(bench) {
      const { job } = sides(bench, { rows: 16, rounds: 1, parts: 16, where: "here" });
      await bench.time(job);
      const beats = (count) => ({ command: bench.script("heartbeats.js", bench.postgres, String(count)) });
      return { job: beats(beatsIn(bench)), floor: beats(0) };
    },
  },
];
