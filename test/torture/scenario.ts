import { createHash } from "node:crypto";

/** The same choices for the same seed. */
export function randomFrom(seed: number) {
  let drawn = 0;
  const below = (limit: number) => createHash("sha256").update(`${seed} ${drawn++}`).digest().readUInt32BE() % limit;
  return { below, pick: <T>(choices: readonly T[]) => choices[below(choices.length)] as T };
}

export type Random = ReturnType<typeof randomFrom>;

export const SERVERS = {
  postgres: process.env.BATCHWRIGHT_TEST_POSTGRES,
  mysql: process.env.BATCHWRIGHT_TEST_MYSQL,
  redis: process.env.BATCHWRIGHT_TEST_REDIS,
  rabbit: process.env.BATCHWRIGHT_TEST_AMQP,
  s3: process.env.BATCHWRIGHT_TEST_S3,
};

const present = (...names: (keyof typeof SERVERS)[]) => names.filter((name) => SERVERS[name]);

const DATABASES = ["sqlite", ...present("postgres", "mysql")];
const QUEUES = present("redis", "postgres");
const REMOTE_MODES = ["remote partitions", "remote step", "remote chunks"];

/** What a scenario is made of. `job.js` builds the job from one choice of each. */
export const CHOICES = {
  repository: DATABASES,
  target: ["the repository", ...DATABASES.map((name) => `its own ${name}`)],
  mode: [
    "serial",
    "concurrency",
    "threads",
    "partitions",
    "partitions in threads",
    ...(QUEUES.length > 0 ? REMOTE_MODES : []),
  ],
  queue: QUEUES,
  shape: ["list", "split", "decider", "loop", "flow", "nested job", "failed branch", "locks"],
  file: ["csv", "csv.gz", "jsonl", "json", "xml", "xlsx", "parquet", "fixed", "lines", "rolling", "by city"],
  rows: ["insert", "upsert", "update", "delete", "sql", "bulk sql", "atomic"],
  extra: ["sort", "tasklets", "indicator", ...present("redis", "rabbit")],
  chunkSize: [7, 20, 45],
  ledger: ["no ledger", "no ledger", "ledger by insert", "ledger by upsert"],
  // sshd is installed along with the gateway.
  store: ["local", "local", ...(SERVERS.s3 ? ["s3", "sftp"] : [])],
};

export type Scenario = { readonly [Name in keyof typeof CHOICES]: (typeof CHOICES)[Name][number] };

export function scenarioOf(random: Random): Scenario {
  return Object.fromEntries(
    Object.entries(CHOICES).map(([name, all]) => [name, random.pick<unknown>(all)]),
  ) as Scenario;
}

export const needsWorkers = ({ mode }: Scenario) => REMOTE_MODES.includes(mode);

const IDS = Array.from({ length: 600 }, (_, index) => index + 1);

/** Some orders cannot be read, some fail in the processor, some are filtered, and the table refuses some. */
export function ordersOf(random: Random) {
  const cities = ["Oslo", "東京", "São Paulo", "Cairo"];
  const notes = ["plain", '"a, b"', '"two\nlines"', '"say ""hi"""', "é𠮷"];
  const loaded: { id: number; cents: number }[] = [];
  const lines = IDS.map((id) => {
    const cents = random.pick(["none", -1, 0, 99_999, ...Array.from({ length: 150 }, () => 1 + random.below(5000))]);
    if (typeof cents === "number" && cents > 0 && cents < 99_999) loaded.push({ id, cents });
    return `${id},${random.pick(cities)},${cents},${random.pick(notes)}\n`;
  });
  return { csv: `id,city,cents,note\n${lines.join("")}`, loaded };
}

export const hasLedger = ({ ledger }: Scenario) => ledger !== "no ledger";

/**
 * Enough entries, in chunks large enough, for binary COPY, LOAD DATA and SQLite's writing thread, which the orders never
 * reach. A few cannot be read, and the table refuses a few. `booked` is what the rest come to, with a fee of 0.25 each.
 */
export function ledgerOf(random: Random) {
  const [unreadable, refused] = [2500 + random.below(2500), 4000 + random.below(4000)];
  const booked = { entries: 0, ids: 0, cents: 0 };
  const lines = Array.from({ length: 30_000 }, (_, index) => {
    const id = index + 1;
    const cents = id % refused === 0 ? 9_999_900 : ((id * 7919) % 200_000) - 50_000;
    if (id % unreadable !== 0 && id % refused !== 0) {
      booked.entries++;
      booked.ids += id;
      booked.cents += cents + 25;
    }
    const amount = id % unreadable === 0 ? "none" : (cents / 100).toFixed(2);
    return `${id},${amount},${1990 + (id % 40)}-0${1 + (id % 9)}-1${id % 10},${id % 50 === 0 ? '"é, 𠮷"' : "plain"}\n`;
  });
  return { csv: `id,amount,day,note\n${lines.join("")}`, booked };
}

/** Every chunk of orders meets some of these, so an update or a delete that is lost shows. */
const ACCOUNTS = [0, ...IDS].filter((id) => id < 10 || id % 2 === 0);

/** The tables that take rows have no key, so that one written twice is there twice. */
export const SET_UP = [
  "create table orders (id integer not null, city varchar(20), cents integer check (cents < 99999), note varchar(20))",
  "create table copies (id integer, cents integer)",
  "create table accounts (id integer primary key, cents integer not null)",
  "create table inbox (id integer primary key, status varchar(20), locked_by varchar(64), locked_at timestamp(6) null)",
  "create table ledger (id integer, amount decimal(9, 2) check (amount < 99999), day date, note varchar(20))",
  "create table keyed_ledger (id integer primary key, amount decimal(9, 2) check (amount < 99999), day date, note varchar(20))",
  "create table events (what varchar(40), n integer)",
  `insert into accounts values ${ACCOUNTS.map((id) => `(${id}, 0)`).join(", ")}`,
];
