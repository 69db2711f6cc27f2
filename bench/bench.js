import { execFileSync, spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { writeOrders } from "./orders.js";

export const here = (path) => fileURLToPath(new URL(path, import.meta.url));

/** What workloads share: a scratch directory, a scratch schema, the input, and the stopwatch. */
export class Bench {
  #directory = mkdtempSync(join(tmpdir(), "batchwright-bench-"));
  #schema = `bench_${randomBytes(6).toString("hex")}`;
  #postgres;
  #mysql;
  #made = new Map();
  #isLibrary;
  #checkout;

  /**
   * `rows` is the size that the command line asked for, if it did. With `isLibrary`, jobs run without the CLI. `checkout`
   * is the directory whose build and job files are run.
   */
  constructor(rows, isLibrary, checkout = here("..")) {
    this.#checkout = checkout;
    this.isOther = join(checkout, "bench") !== join(here(".."), "bench");
    this.#isLibrary = isLibrary;
    this.askedRows = rows;
    this.rows = rows ?? 1_000_000;
  }

  /** A count that is meant for a million rows, made smaller where fewer were asked for. */
  scaled(count, least = 1) {
    return Math.max(least, Math.ceil(count * Math.min(1, this.rows / 1_000_000)));
  }

  path(name) {
    return join(this.#directory, name);
  }

  /** Removes files from the scratch directory, and SQLite's companions of them. */
  remove(...names) {
    for (const name of names) for (const end of ["", "-wal", "-shm"]) rmSync(this.path(name + end), { force: true });
  }

  /** What `make` gave the first time that `key` was asked for. */
  once(key, make) {
    if (!this.#made.has(key)) this.#made.set(key, make());
    return this.#made.get(key);
  }

  /** The path of a CSV file of orders. */
  orders(rows = this.rows) {
    const path = this.path(`orders-${rows}.csv`);
    this.once(path, () => writeOrders(path, rows));
    return path;
  }

  /** The path of a file of the checkout's bench/. A job file imports the build of the checkout that it is in. */
  source(path) {
    return join(this.#checkout, "bench", path);
  }

  cli(...args) {
    return [process.execPath, this.source("../dist/cli/main.js"), ...args];
  }

  /** The command that runs a file of bench/jobs. */
  batchwright(file, ...args) {
    const launcher = this.#isLibrary ? [process.execPath, this.source("launch.js")] : this.cli("run");
    return [...launcher, this.source(`jobs/${file}`), ...args];
  }

  /** The command that runs a shell script in the scratch directory. */
  shell(script, ...args) {
    return ["env", "-C", this.#directory, "LC_ALL=C", "sh", "-ec", script, "sh", ...args];
  }

  /** The command that runs a script of bench/floors. */
  script(file, ...args) {
    return [process.execPath, this.source(`floors/${file}`), ...args];
  }

  /** The URL of a schema of the benchmark's own. */
  get postgres() {
    if (this.#postgres) return this.#postgres;
    const server = serverUrl("POSTGRES", "a PostgreSQL database");
    this.#postgres = `${server}${server.includes("?") ? "&" : "?"}options=-csearch_path%3D${this.#schema}`;
    this.run(this.psql(`create schema ${this.#schema}`));
    return this.#postgres;
  }

  psql(...statements) {
    return ["psql", "-XAtq", "-vON_ERROR_STOP=1", this.postgres, ...statements.flatMap((each) => ["-c", each])];
  }

  /**
   * The statement that makes PostgreSQL flush what the set-up wrote, so that no run pays for it. It flushes all else on the
   * server too, which a small input is not worth.
   */
  get checkpoint() {
    return this.rows < 100_000 ? "select" : "checkpoint";
  }

  /** The URL of a MariaDB database of the benchmark's own. */
  get mysql() {
    if (this.#mysql) return this.#mysql;
    const server = serverUrl("MYSQL", "a MariaDB database");
    this.run(mariadbClient(server, [`create database ${this.#schema} character set utf8mb4`]));
    return (this.#mysql = new URL(`/${this.#schema}`, server).href);
  }

  mariadb(...statements) {
    return mariadbClient(this.mysql, statements);
  }

  /** A scratch database's URL, the command that runs statements there, and the one that runs a file of them. */
  database(dialect) {
    const file = this.path("bench.db");
    const sqlite = (...statements) => ["sqlite3", "-bail", file, ...statements];
    const [url, client, source] = {
      postgres: () => [this.postgres, this.psql.bind(this), "\\i"],
      mariadb: () => [this.mysql, this.mariadb.bind(this), "source"],
      sqlite: () => [`sqlite:${file}`, sqlite, ".read"],
    }[dialect]();
    return { url, client, script: (path) => client(`${source} ${path}`) };
  }

  get redis() {
    return serverUrl("REDIS", "a Redis server");
  }

  get rabbit() {
    return serverUrl("AMQP", "a RabbitMQ server");
  }

  get s3() {
    return serverUrl("S3", "an S3 gateway, with its key as the user and password");
  }

  /** Runs a command, untimed, and returns what it printed. */
  run([program, ...args]) {
    return execFileSync(program, args, { encoding: "utf8", stdio: "pipe" }).trim();
  }

  async time({ command, call, before, check, status = 0 }) {
    if (call) return timeCall(call);
    await before?.();
    const report = this.path("memory");
    const start = performance.now();
    // GNU time, for the peak resident size and the CPU time.
    const timed = ["-q", "-f", "%M %U %S", "-o", report, ...command];
    const result = spawnSync("time", timed, { stdio: ["ignore", "ignore", "pipe"] });
    const seconds = (performance.now() - start) / 1000;
    if (result.status !== status)
      throw new Error(`${command[0]} failed: ${result.error?.message ?? String(result.stderr)}`);
    await check?.();
    const [kibibytes, user, system] = readFileSync(report, "utf8").split(" ").map(Number);
    return { seconds, cpu: user + system, mebibytes: kibibytes / 1024 };
  }

  cleanUp() {
    rmSync(this.#directory, { recursive: true, force: true });
    if (this.#postgres) this.run(this.psql(`drop schema ${this.#schema} cascade`));
    if (this.#mysql) this.run(this.mariadb(`drop database ${this.#schema}`));
  }
}

async function timeCall(call) {
  const [start, used] = [performance.now(), process.cpuUsage()];
  await call();
  const { user, system } = process.cpuUsage(used);
  return {
    seconds: (performance.now() - start) / 1000,
    cpu: (user + system) / 1e6,
    mebibytes: process.memoryUsage.rss() / 2 ** 20,
  };
}

function serverUrl(name, what) {
  const url = process.env[`BATCHWRIGHT_TEST_${name}`];
  if (!url) throw new Error(`Set BATCHWRIGHT_TEST_${name} to the URL of ${what}.`);
  return url;
}

function mariadbClient(url, statements) {
  const { hostname, port, username, password, pathname } = new URL(url);
  const account = [`--user=${decodeURIComponent(username)}`, `--password=${decodeURIComponent(password)}`];
  return [
    "mariadb",
    "-NB",
    `-h${hostname}`,
    `-P${port || 3306}`,
    ...account,
    pathname.slice(1),
    "-e",
    statements.join(";"),
  ];
}
