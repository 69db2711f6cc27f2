import { readdirSync, readFileSync } from "node:fs";
import { iterableReader, job, JobLauncher, step } from "batchwright";
import { parquetWriter, xlsxWriter } from "batchwright/files";
import { expect, test } from "vitest";
import { range } from "../support/batch.ts";
import { onEachDatabase, SERVER_URLS, type Dialect } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";
import { describeWith } from "../support/servers.ts";
import { testCluster } from "../workers/cluster.ts";
import { AMQP_URL, REDIS_URL, testQueue } from "./brokers.ts";

const JOB = readFileSync(new URL("charging-job.js", import.meta.url), "utf8");
const IDS = range(1, 12);
const ORDERS = IDS.map((id) => ({ id, note: "old" }));
const TABLES = ["orders", "claimed", "marked", "pooled"];

const OF_DATABASES = "table otherKey query cursor claiming indicator paged group sequence merge match lists shared";
const OF_OTHERS = "iterable csv fixedWidth regex json jsonLines xml xlsx parquet concurrent threads fileParts";

const lines = (lineOf: (id: number) => string) => IDS.map((id) => `${lineOf(id)}\n`).join("");

/** Runs the named steps side by side: to a kill after order 7 is charged, to a failure after order 10, and to the end. */
async function expectEachChargedOnce(dialect: Dialect, steps: string, env = {}, backend?: "redis") {
  const names = steps.split(" ");
  const cluster = await testCluster(backend, dialect, { STEPS: steps, WORKERS: "1", CHUNK: "4", ...env });
  const { project, query, column } = cluster;
  const csv = `id,note\n${lines((id) => `${id},old`)}`;
  const inputs = {
    "jobs.js": JOB,
    "in.csv": csv,
    "fixed.csv": csv,
    "in.dat": lines((id) => String(id).padStart(2, "0")),
    "in.json": JSON.stringify(ORDERS),
    "in.jsonl": lines((id) => `{"id":${id}}`),
    "in.xml": `<all>${lines((id) => `<order><id>${id}</id></order>`)}</all>`,
    "charges/.keep": "",
    "hanging/.keep": "",
    trouble: "hang 7",
  };
  for (const [name, content] of Object.entries(inputs)) project.write(name, content);
  if (names.includes("xlsx")) {
    const writers = [xlsxWriter(project.path("in.xlsx")), parquetWriter(project.path("in.parquet"))];
    const making = writers.map((writer, at) =>
      step(`make ${at}`)
        .read(iterableReader(() => ORDERS))
        .write(writer),
    );
    await new JobLauncher(cluster.repository, { log: () => {} }).run(job("make", { steps: making }));
  }
  const stateOf = (id: number) => (id === 6 ? "held" : "open");
  const rows = IDS.map((id) => `(${id}, '${stateOf(id)}', ${10 * id}, 'north', 'new', null, null)`);
  for (const table of TABLES) {
    await query(`
      create table ${table} (id integer primary key, state varchar(9), place integer not null, region varchar(9) not null,
        status varchar(12), locked_by varchar(36), locked_at timestamp null)`);
    await query(`insert into ${table} values ${rows.join()}`);
  }
  await query("create table positions (id integer primary key, parent integer, state varchar(9))");
  await query(
    `insert into positions values ${IDS.flatMap((id) => [0, 1].map((n) => `(${2 * id + n}, ${id}, '${stateOf(id)}')`)).join()}`,
  );
  await query("create table receipts (asked varchar(30), answer varchar(30))");
  const inside = (directory: string) => readdirSync(project.path(directory)).filter((name) => name !== ".keep");

  const worker = backend && (await cluster.worker());
  const killed = project.start("run jobs.js");
  await Promise.race([
    expect.poll(() => inside("hanging").sort()).toEqual(names.toSorted()),
    killed.ended.then(({ stderr }) => Promise.reject(new Error(stderr))),
  ]);
  await Promise.all([killed.end("SIGKILL"), worker?.end("SIGKILL")]);

  // Order 5 is charged and not committed. It leaves the filter, order 6 enters it, and order 7 moves and is mended.
  for (const table of TABLES) {
    await query(`update ${table} set state = case id when 5 then 'cancelled' else 'open' end`);
  }
  await query("update orders set place = 85, region = 'south' where id = 7");
  await query("update positions set state = case when parent = 5 or id = 14 then 'cancelled' else 'open' end");
  project.write("in.csv", csv.replace("7,old", "7,mended"));
  project.write("trouble", "fail 10");
  if (backend) await cluster.worker();
  const failed = await project.cli("run jobs.js", { env: { WORKERS: "2", ...(!backend && { CHUNK: "3" }) } });
  expect(failed.stderr).toContain("The service is down.");
  project.write("trouble", "");
  const last = await project.cli("run jobs.js", { env: { WORKERS: "3", ...(!backend && { CHUNK: "5" }) } });
  expect(last.code, last.stderr).toBe(0);

  const charged = inside("charges").map((key) => readFileSync(project.path(`charges/${key}`), "utf8"));
  expect(charged.sort()).toEqual(names.flatMap((name) => IDS.map((id) => `${name} ${id}`)).sort());
  expect(await column("select asked from receipts where asked <> answer")).toEqual([]);
}

onEachDatabase("a service that charges once for each key", (dialect) => {
  test("charges each row once, although rows change between a kill, a failure and the end", () =>
    expectEachChargedOnce(dialect, OF_DATABASES));
});

test("a service that charges once for each key charges each record of a file once, in threads and partitions too", () =>
  expectEachChargedOnce("sqlite", OF_OTHERS));

describeWith(
  AMQP_URL,
  REDIS_URL,
  SERVER_URLS.postgres,
)("a service that charges once for each key", () => {
  test("charges each message once, and each row that a remote worker processes", async () => {
    const [rabbit, redis] = await Promise.all([testQueue("rabbitmq"), testQueue("redis")]);
    for (const queue of [rabbit, redis]) await queue.send(IDS.map((id) => ({ id: `m${id}`, body: `{"id":${id}}` })));
    const env = { AMQP_URL, REDIS_URL, RABBIT_QUEUE: rabbit.name, REDIS_STREAM: redis.name };

    await expectEachChargedOnce("postgres", "rabbitmq redis remote", env, "redis");
  });
});

const LATE_CHARGE = `
  import { readFileSync } from "node:fs";
  import { idempotencyKey, iterableReader, job, step } from "batchwright";
  import { csvReader } from "batchwright/files";
  const { KEYS, KILL, THREADS, ATOMIC, OBJECTS } = process.env;
  const objects = () => readFileSync("in.csv", "utf8").trim().split("\\n").slice(1).map((name) => ({ name }));
  const charge = step("charge", { chunkSize: 2, threads: THREADS && 1, atomic: Boolean(ATOMIC) })
    .read(OBJECTS ? iterableReader(objects) : csvReader("in.csv"))
    .process((order, scope) => {
      if (order.name !== "due") return order;
      if (KEYS) idempotencyKey(scope, order);
      if (KILL) process.kill(process.pid, "SIGKILL");
      return order;
    })
    .write((_orders, { tx }) => tx.sql\`select 1\`);
  export default job("charge", { steps: [charge] });`;

test.each([
  ["refuses a file that has lost a line", { KEYS: "yes" }, "due e", 1],
  ["refuses a record that is pushed into the next chunk", { KEYS: "yes" }, "x y c due e", 1],
  ["refuses objects that have moved", { KEYS: "yes", OBJECTS: "yes" }, "due e", 1],
  ["refuses moved lines in a thread", { KEYS: "yes", THREADS: "1" }, "due e", 1],
  ["refuses moved lines where it is atomic", { KEYS: "yes", ATOMIC: "yes" }, "due e", 1],
  ["goes on with the same lines where it is atomic", { KEYS: "yes", ATOMIC: "yes" }, "c due e", 0],
  ["takes moved lines if it asks for no keys", {}, "due e", 0],
])("after a kill at its first key, in a later chunk, a step %s", async (_, env, rest, code) => {
  const csv = (names: string) => `name a b ${names} `.replaceAll(" ", "\n");
  const project = testProject({ "job.js": LATE_CHARGE, "in.csv": csv("c due e") }, env);
  expect(await project.cli("run job.js", { env: { KILL: "yes" } })).toMatchObject({ signal: "SIGKILL" });
  project.write("in.csv", csv(rest));

  const ended = await project.cli("run job.js");

  expect([ended.code, ended.stderr.includes("added, removed or moved")], ended.stderr).toEqual([code, code === 1]);
  const files = readdirSync(project.path("."), { recursive: true, encoding: "utf8" });
  expect(files.filter((file) => file.includes("-keys-") && !file.startsWith("node_modules"))).toEqual([]);
});
