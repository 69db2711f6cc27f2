import { readFileSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import {
  idempotencyKey,
  iterableReader,
  job,
  pagedReader,
  partitioned,
  sequenceReader,
  split,
  step,
} from "batchwright";
import * as files from "batchwright/files";
import { rabbitReader, redisStreamReader } from "batchwright/messaging";
import * as tables from "batchwright/sql";
import { remote } from "batchwright/workers";

const { sql, tableReader, queryReader } = tables;
const { field } = files;
const env = process.env;
const workers = Number(env.WORKERS);
const ids = Array.from({ length: 12 }, (_, at) => at + 1);
const fields = { id: field.integer(), note: field.text() };
const where = sql`state = 'open'`;
const between = (first, last) => tableReader("orders", { where: sql`${where} and id between ${first} and ${last}` });

/** A service that charges once for each key, and answers a key that it knows as it did the first time. */
function charge(key, what) {
  try {
    writeFileSync(`charges/${key}`, what, { flag: "wx" });
  } catch {
    return readFileSync(`charges/${key}`, "utf8");
  }
  return what;
}

/** The file `trouble` says at which id the steps hang or fail, once they have charged it. */
function charging(name, items, idOf = (item) => item.id) {
  return items
    .process(async (item, scope) => {
      const id = Number(idOf(item));
      const answer = charge(idempotencyKey(scope, item), `${name} ${id}`);
      const trouble = readFileSync("trouble", "utf8");
      if (trouble === `fail ${id}`) throw new Error("The service is down.");
      if (trouble === `hang ${id}`) {
        writeFileSync(`hanging/${name}`, "");
        await sleep(600_000);
      }
      return { asked: `${name} ${id}`, answer };
    })
    .write(tables.tableWriter("receipts"));
}

const reading = (name, reader, options) => step(name, { chunkSize: Number(env.CHUNK), ...options }).read(reader);
const plain = (reader, options) => (name) => charging(name, reading(name, reader, options));
const divided = (by, readerOf) => (name) =>
  partitioned(name, { by, workers, step: (part) => charging(name, reading("part", readerOf(part))) });

async function page(cursor = 0, { database }) {
  const items = await database.sql`select id from orders where ${where} and id > ${cursor} order by id limit 4`;
  return { items, next: items.at(-1)?.id };
}

const parts = files.fileParts(files.csvReader("fixed.csv", { fields }), { parts: 2 });
const queue = { emptyFor: "200ms", claimAfter: "1ms" };

const STEPS = {
  table: plain(tableReader("orders", { where })),
  otherKey: plain(tableReader("orders", { where, key: ["place"] })),
  query: plain(queryReader(sql`select id from orders where ${where}`, { key: ["id"] })),
  cursor: plain(queryReader(sql`select id from orders order by id`)),
  claiming: plain(tables.claimingReader("claimed", { where })),
  indicator: plain(tables.indicatorReader("marked", { where })),
  paged: plain(pagedReader(page, { id: (item) => item.id })),
  iterable: plain(iterableReader(() => ids.map((id) => ({ id })))),
  group: (name) =>
    charging(
      name,
      reading(name, tableReader("positions", { where })).groupBy((row) => row.parent),
      ([row]) => row.parent,
    ),
  // Both tables have the keys 1 to 3.
  sequence: plain(
    sequenceReader([between(1, 9), queryReader(sql`select id - 9 as k, id from orders where id > 9`, { key: ["k"] })]),
  ),
  merge: plain(files.mergeReader([between(1, 4), between(5, 12)], { by: [{ number: "id" }] })),
  match: (name) =>
    charging(
      name,
      reading(name, files.matchReader({ left: between(1, 12), right: between(7, 12), by: [{ number: "id" }] })),
      ({ left }) => left[0].id,
    ),
  csv: plain(files.csvReader("in.csv", { fields })),
  fixedWidth: plain(files.fixedWidthReader("in.dat", { fields: { id: field.integer({ width: 2 }) } })),
  regex: plain(files.regexReader("in.dat", { pattern: /(?<id>\d+)/ })),
  json: plain(files.jsonReader("in.json")),
  jsonLines: plain(files.jsonLinesReader("in.jsonl")),
  xml: plain(files.xmlReader("in.xml", { element: "order" })),
  xlsx: plain(files.xlsxReader("in.xlsx")),
  parquet: plain(files.parquetReader("in.parquet")),
  concurrent: plain(files.csvReader("in.csv", { fields }), { concurrency: workers + 1 }),
  threads: plain(tableReader("orders", { where }), { threads: workers }),
  fileParts: divided(parts, (part) => parts.reader(part)),
  lists: divided(
    tables.keyLists("orders", { key: ["region"], lists: { north: ["north"], south: ["south"] } }),
    (partition) => tableReader("orders", { where, partition }),
  ),
  shared: divided(tables.sharedClaims({ partitions: 2 }), () => tables.indicatorReader("pooled", { where })),
  rabbitmq: (name) => plain(rabbitReader(env.AMQP_URL, { queue: env.RABBIT_QUEUE, emptyFor: queue.emptyFor }))(name),
  redis: (name) =>
    plain(redisStreamReader(env.REDIS_URL, { stream: env.REDIS_STREAM, group: "tests", ...queue }))(name),
  remote: plain(tableReader("orders", { where }), { workers: remote() }),
};

export default job("charge", {
  steps: () => [
    split(
      "all",
      env.STEPS.split(" ").map((name) => [STEPS[name](name)]),
    ),
  ],
});
