// The job of one scenario. It loads a file, exports the table, changes other tables from that, and archives the input.
// Some scenarios first load a long ledger.
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import * as batch from "batchwright";
import * as files from "batchwright/files";
import * as queues from "batchwright/messaging";
import * as tables from "batchwright/sql";
import { onWorker, remote } from "batchwright/workers";

const { compositeWriter, decider, flow, goTo, job, jobStep, partitioned, proceed, repeat, split, step, tasklet } =
  batch;
const { csvReader, csvWriter, field } = files;
const { sql, tableReader, tableWriter } = tables;

const { SCENARIO, TARGET_URL, BROKER_URL, BROKER_QUEUE: queue, ROOT = "" } = process.env;
const scenario = JSON.parse(SCENARIO);
const { chunkSize, mode } = scenario;
const database = TARGET_URL ? tables.database(TARGET_URL) : undefined;
const impatient = { stallTimeout: "500ms" };
const stores = { "s3://": files.s3Store(impatient), "sftp://": files.sftpStore(impatient) };

const fields = { id: field.integer(), city: field.text(), cents: field.integer(), note: field.text() };
const orders = (options) => tableReader("orders", { key: ["id"], ...options });
const note = (what) => tasklet(what, ({ tx }) => tx.sql`insert into events values (${what}, 0)`, { database });
const add = (context, key, amount) => context.set(key, (context.get(key) ?? 0) + amount);

const PROCESSING = { concurrency: { concurrency: 8 }, threads: { threads: 2 }, "remote chunks": { workers: remote() } };
const PARTITIONS = { partitions: 3, "partitions in threads": { threads: 2 }, "remote partitions": remote() };

/** The steps that do `build`'s work in the scenario's mode. */
function inMode(name, by, build) {
  if (mode in PARTITIONS)
    return partitioned(name, { by, step: (part, { number }) => build({}, part, number), workers: PARTITIONS[mode] });
  return mode === "remote step" ? onWorker(build({})) : build(PROCESSING[mode] ?? {});
}

function judge(order) {
  if (order.cents < 0) throw new batch.ValidationError(`Order ${order.id} is negative.`);
  return order.cents === 0 ? null : order;
}

function load() {
  const input = csvReader(`${ROOT}in/orders.csv`, { fields });
  const parts = files.fileParts(input, { parts: 4 });
  const total = (items, { context }) => items.forEach(({ cents }) => add(context, "cents", cents));
  return inMode("load", parts, (options, part) =>
    step("load", { chunkSize, database, skip: { limit: 100 }, ...options })
      .read(part ? parts.reader(part) : input)
      .process(mode === "concurrency" ? (order) => nextTurn().then(() => judge(order)) : judge)
      // A function among the writers keeps chunks from overlapping, so one chunk size does without.
      .write(chunkSize === 20 ? tableWriter("orders") : compositeWriter([tableWriter("orders"), total])),
  );
}

function loadLedger() {
  const amount = field.decimal({ as: "Decimal" });
  const entries = { id: field.integer(), amount, day: field.date(), note: field.text() };
  const fee = batch.decimal("0.25");
  const isKeyed = scenario.ledger === "ledger by upsert";
  // SQLite's writing thread starts after ten large chunks, and the ledger could be over before it is ready.
  let chunks = 0;
  const listeners = [{ afterChunk: () => (++chunks === 10 ? sleep(300) : undefined) }];
  // Serial and with no function among its writers, so that its chunks queue up or are streamed.
  return step("ledger", { chunkSize: 550, database, listeners, skip: { limit: 100 } })
    .read(csvReader(`${ROOT}in/ledger.csv`, { fields: entries }))
    .process((entry, { context }) => {
      context.set("total", entry.amount.plus(context.get("total") ?? 0));
      return { ...entry, amount: entry.amount.plus(fee) };
    })
    .write(isKeyed ? tableWriter("keyed_ledger", { mode: "upsert" }) : tableWriter("ledger"));
}

const slots = { id: field.integer({ width: 6 }), cents: field.integer({ width: 8 }) };
const FILES = {
  csv: (name) => csvWriter(`${name}.csv`, { fields }),
  "csv.gz": (name) => csvWriter(`${name}.csv.gz`, { fields }),
  jsonl: (name) => files.jsonLinesWriter(`${name}.jsonl`),
  json: (name) => files.jsonWriter(`${name}.json`),
  xml: (name) => files.xmlWriter(`${name}.xml`, { root: "orders", element: "order" }),
  xlsx: (name) => files.xlsxWriter(`${name}.xlsx`, { fields }),
  parquet: (name) => files.parquetWriter(`${name}.parquet`, { fields }),
  fixed: (name) => files.fixedWidthWriter(`${name}.dat`, { fields: slots }),
  lines: (name) => files.linesWriter(`${name}.txt`, { header: "begin", footer: "end" }),
  rolling: (name) => csvWriter(`${name}-{n}.csv`, { fields, itemsPerFile: 65 }),
  "by city": (name) => files.splitWriter({ by: "city", to: (city) => csvWriter(`${name}-${city}.csv`, { fields }) }),
};
const SHAPED = { fixed: ({ id, cents }) => ({ id, cents }), lines: ({ id, cents }) => `${id}: ${cents}` };

function exportFile() {
  const merged =
    mode in PARTITIONS &&
    ["csv", "jsonl"].includes(scenario.file) &&
    files.mergedOutput(FILES[scenario.file](`${ROOT}out/all`));
  const exporting = inMode(
    "export",
    tables.evenSplit("orders", { key: ["id"], partitions: 3, database }),
    (options, partition, number) =>
      step("export", { chunkSize, ...options })
        .read(orders({ partition, database }))
        .process(SHAPED[scenario.file] ?? ((order) => order))
        .write(merged ? merged.part : FILES[scenario.file](`${ROOT}out/part${number ?? ""}`)),
  );
  return merged ? [exporting, merged.merge("merge")] : [exporting];
}

const credit = ({ id, cents }) => sql`update accounts set cents = cents + ${cents} where id = ${id % 10}`;
const ROW_WRITERS = {
  insert: tableWriter("copies"),
  atomic: tableWriter("copies"),
  upsert: tableWriter("accounts", { mode: "upsert" }),
  update: tableWriter("accounts", { mode: "update", ifMissing: "ignore" }),
  delete: tableWriter("accounts", { mode: "delete", ifMissing: "ignore" }),
  sql: tables.sqlWriter(credit),
  "bulk sql": tables.bulkSqlWriter((items) => sql`insert into events values ('bulk', ${items.at(-1).id})`),
};

function changeRows() {
  return step("change", { chunkSize, database, atomic: scenario.rows === "atomic" })
    .read(orders())
    .process(({ id, cents }) => ({ id, cents }))
    .write(compositeWriter([ROW_WRITERS[scenario.rows], files.jsonLinesWriter(`${ROOT}out/changed.jsonl`)]));
}

const throughBroker = (writer, reader) => [
  step("send", { chunkSize, database, retry: { attempts: 5 } })
    .read(orders())
    .write(writer),
  step("receive", { chunkSize, database })
    .read(reader)
    .process(({ id }) => ({ what: "received", n: id }))
    .write(tableWriter("events")),
];

const EXTRAS = {
  sort: () => [
    files.sortStep("sort", {
      from: orders({ database }),
      by: [{ number: "cents" }, { number: "id" }],
      to: csvWriter(`${ROOT}out/sorted.csv`, { fields }),
    }),
  ],
  tasklets: () => [
    tasklet(
      "count",
      async ({ tx, context, jobContext }) => {
        add(context, "calls", 1);
        add(jobContext, "sum", context.get("calls"));
        await tx.sql`insert into events values ('call', ${context.get("calls")})`;
        return context.get("calls") < 20 ? repeat() : undefined;
      },
      { database },
    ),
  ],
  indicator: () => [
    step("fill", { chunkSize: 100, database })
      .read(orders())
      .process(({ id }) => ({ id, status: "new" }))
      .write(tableWriter("inbox")),
    step("claim", { chunkSize, database })
      .read(tables.indicatorReader("inbox", { timeout: "1s" }))
      .process(({ id }) => ({ what: "claimed", n: id }))
      .write(tableWriter("events")),
  ],
  redis: () =>
    throughBroker(
      queues.redisStreamWriter(BROKER_URL, { stream: queue }),
      queues.redisStreamReader(BROKER_URL, { stream: queue, group: "torture", claimAfter: "1s" }),
    ),
  rabbit: () => throughBroker(queues.rabbitWriter(BROKER_URL, { queue }), queues.rabbitReader(BROKER_URL, { queue })),
};

const [first, second, third] = [exportFile(), [changeRows()], EXTRAS[scenario.extra]()];

export const inner = job("inner", { stores, steps: [...first, ...second] });

const countRound = tasklet("round", ({ jobContext }) => add(jobContext, "rounds", 1));
const perRound = step("per round", { chunkSize, database })
  .read(batch.iterableReader(() => Array.from({ length: 60 }, (_, n) => n)))
  .process((n, { jobContext }) => ({ what: `round ${String(jobContext.get("rounds"))}`, n }))
  .write(tableWriter("events"));

/** Its answer is changed by the branch that it chooses, so only a stored decision holds. */
const hasEvents = async (scope) =>
  (await (await scope.connect(database)).sql`select what from events`).length > 0 ? "SOME" : "NONE";

const SHAPES = {
  list: () => [...first, ...second, ...third],
  split: () => [split("together", [first, second, third])],
  decider: () => [
    decider("choose", hasEvents, { on: { NONE: [note("chosen"), ...first, ...second], SOME: [note("wrong")] } }),
    ...third,
  ],
  loop: () => [
    countRound,
    perRound,
    decider("again", ({ jobContext }) => (jobContext.get("rounds") < 3 ? "YES" : "NO"), {
      on: { YES: [goTo("round")], NO: [] },
    }),
    ...SHAPES.list(),
  ],
  flow: () => [flow("outer", [...first, flow("middle", second)]), ...third],
  "nested job": () => [jobStep("nested", inner), ...third],
  "failed branch": () => [
    tasklet("doomed", () => Promise.reject(new Error("It always fails.")), {
      on: { FAILED: [note("mended"), ...first, proceed()] },
    }),
    ...second,
    ...third,
  ],
  locks: () => [flow("locked", SHAPES.list(), { locks: { exclusive: ["orders"] } })],
};

export default job("torture", {
  stores,
  steps: [
    ...(scenario.ledger === "no ledger" ? [] : [loadLedger()]),
    load(),
    ...SHAPES[scenario.shape](),
    files.moveStep("archive", { from: `${ROOT}in/orders.csv`, to: `${ROOT}archive/` }),
  ],
});
