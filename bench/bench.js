import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { writeOrders } from "./orders.js";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));

/** What workloads share: a scratch directory, a scratch schema, the input, and the stopwatch. */
export class Bench {
  #directory = mkdtempSync(join(tmpdir(), "batchwright-bench-"));
  #schema = `bench_${process.pid}`;
  #postgres;
  #mysql;

  /** `rows` is the size that the command line asked for, if it did. */
  constructor(rows) {
    this.askedRows = rows;
    this.rows = rows ?? 1_000_000;
  }

  path(name) {
    return join(this.#directory, name);
  }

  /** Removes files from the scratch directory, and SQLite's companions of them. */
  remove(...names) {
    for (const name of names) for (const end of ["", "-wal", "-shm"]) rmSync(this.path(name + end), { force: true });
  }

  /** The path of a CSV file of orders. */
  orders(rows = this.rows) {
    const path = this.path(`orders-${rows}.csv`);
    if (!existsSync(path)) writeOrders(path, rows);
    return path;
  }

  /** The command that runs a file of bench/jobs through the CLI. */
  batchwright(file, ...args) {
    return [process.execPath, here("../dist/cli/main.js"), "run", here(`jobs/${file}`), ...args];
  }

  /** The command that runs a script of bench/floors. */
  script(file, ...args) {
    return [process.execPath, here(`floors/${file}`), ...args];
  }

  /** The URL of a schema of the benchmark's own. */
  get postgres() {
    if (this.#postgres) return this.#postgres;
    const server = process.env.BATCHWRIGHT_TEST_POSTGRES;
    if (!server) throw new Error("Set BATCHWRIGHT_TEST_POSTGRES to the URL of a PostgreSQL database.");
    this.#postgres = `${server}${server.includes("?") ? "&" : "?"}options=-csearch_path%3D${this.#schema}`;
    this.run(this.psql(`create schema ${this.#schema}`));
    return this.#postgres;
  }

  psql(...statements) {
    return ["psql", "-XAtq", "-vON_ERROR_STOP=1", this.postgres, ...statements.flatMap((each) => ["-c", each])];
  }

  /** The URL of a MariaDB database of the benchmark's own. */
  get mysql() {
    if (this.#mysql) return this.#mysql;
    const server = process.env.BATCHWRIGHT_TEST_MYSQL;
    if (!server) throw new Error("Set BATCHWRIGHT_TEST_MYSQL to the URL of a MariaDB database.");
    this.run(mariadbClient(server, [`create database ${this.#schema} character set utf8mb4`]));
    return (this.#mysql = new URL(`/${this.#schema}`, server).href);
  }

  mariadb(...statements) {
    return mariadbClient(this.mysql, statements);
  }

  /** Runs a command, untimed, and returns what it printed. */
  run([program, ...args]) {
    return execFileSync(program, args, { encoding: "utf8", stdio: "pipe" }).trim();
  }

  async time({ command, before, check }) {
    await before?.();
    const report = this.path("memory");
    const start = performance.now();
    // GNU time, for the peak resident size.
    const result = spawnSync("time", ["-f", "%M", "-o", report, ...command], { stdio: ["ignore", "ignore", "pipe"] });
    const seconds = (performance.now() - start) / 1000;
    if (result.status !== 0) throw new Error(`${command[0]} failed: ${result.error?.message ?? String(result.stderr)}`);
    await check?.();
    return { seconds, mebibytes: Number(readFileSync(report, "utf8")) / 1024 };
  }

  cleanUp() {
    rmSync(this.#directory, { recursive: true, force: true });
    if (this.#postgres) this.run(this.psql(`drop schema ${this.#schema} cascade`));
    if (this.#mysql) this.run(this.mariadb(`drop database ${this.#schema}`));
  }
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
