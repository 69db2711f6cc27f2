// BullMQ with a job for each chunk, and a worker that starts while the file is read. Usage: bullmq.js FILE URL REDIS_URL
import { once } from "node:events";
import { Queue, Worker } from "bullmq";
import { Redis } from "ioredis";
import pg from "pg";
import { chunksOf, load } from "./orders.js";

const [path, connectionString, redis] = process.argv.slice(2);
const name = `bench-orders-${process.pid}`;
const pool = new pg.Pool({ connectionString });
const connection = new Redis(redis, { maxRetriesPerRequest: null });
const queue = new Queue(name, { connection, defaultJobOptions: { removeOnComplete: true } });

// A job may run twice. Several at once keep the database busy while this process parses.
const worker = new Worker(name, ({ data }) => load(pool, data, { idempotent: true }), { connection, concurrency: 4 });
let unfinished = 0;
worker.on("completed", () => unfinished--);
worker.on("failed", (_job, error) => worker.emit("error", error));

for await (const records of chunksOf(path)) {
  unfinished++;
  await queue.add("load", records);
}
while (unfinished > 0) await once(worker, "completed");

await worker.close();
await queue.obliterate();
await queue.close();
await Promise.all([connection.quit(), pool.end()]);
