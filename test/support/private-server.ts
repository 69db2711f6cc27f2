import { execFile, spawn, type ChildProcess } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import mysql from "mysql2/promise";
import pg from "pg";
import { onTestFinished, vi } from "vitest";
import { scratchDirectory } from "./databases.ts";

const NOBODY = 65534;
/** None of these servers runs as root. */
const ACCOUNT = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : undefined;
const DEBIAN_POSTGRES = "/usr/lib/postgresql";

const SERVERS = {
  postgres: {
    url: (port: number) => `postgres://batch@127.0.0.1:${port}/postgres`,
    install: (data: string) => ["initdb", "--no-sync", "-Atrust", "-Ubatch", "-EUTF8", "--no-locale", data],
    run: (data: string, port: number) => ["postgres", `-D${data}`, `-p${port}`, "-h127.0.0.1", `-k${data}`],
    signals: { shutdown: "SIGINT", crash: "SIGQUIT" },
    async query(url: string, text: string) {
      const client = new pg.Client(url).on("error", () => undefined);
      await client.connect();
      return (await client.query(text).finally(() => client.end())).rows;
    },
  },
  mysql: {
    url: (port: number) => `mysql://root@127.0.0.1:${port}/test`,
    install: (data: string) => ["mariadb-install-db", ...mariadb(data), "--auth-root-authentication-method=normal"],
    run: (data: string, port: number) => [
      "mariadbd",
      ...mariadb(data),
      `--port=${port}`,
      "--bind-address=127.0.0.1",
      `--socket=${join(data, "socket")}`,
    ],
    signals: { shutdown: "SIGTERM", crash: "SIGKILL" },
    async query(url: string, text: string) {
      const connection = await mysql.createConnection(url);
      return (await connection.query(text).finally(() => connection.end()))[0];
    },
  },
} as const;

/** Makes files the property of the account that private servers run under. */
export function giveToServers(...paths: string[]) {
  if (ACCOUNT) for (const path of paths) chownSync(path, NOBODY, NOBODY);
}

function mariadb(data: string) {
  return ["--no-defaults", `--datadir=${data}`, `--tmpdir=${join(data, "..")}`, "--innodb-log-file-size=8M"];
}

/** A streaming standby of a private PostgreSQL server. */
export function privateStandby(primary: string, name: string, flags: readonly string[] = []) {
  const source = `${primary}?application_name=${name}`;
  return privateServer("postgres", flags, (data) => ["pg_basebackup", "-RN", "-cfast", `-d${source}`, `-D${data}`]);
}

/** A server that the test may stop, restart and configure, on a port of its own. It is removed after the test. */
export async function privateServer(
  dialect: keyof typeof SERVERS,
  flags: readonly string[] = [],
  install: (data: string) => string[] = SERVERS[dialect].install,
) {
  const server = SERVERS[dialect];
  const directory = mkdtempSync(join(tmpdir(), "batchwright-"));
  const data = join(directory, "data");
  giveToServers(directory);
  const options = { ...ACCOUNT, cwd: directory, env: { PATH: searchPath() } };
  let child: ChildProcess | undefined;
  const stop = async (how: "shutdown" | "crash") => {
    if (child?.kill(server.signals[how])) await once(child, "exit");
  };
  onTestFinished(() => stop("crash").then(() => rmSync(directory, { recursive: true, force: true })));

  const [installer = "", ...installArgs] = install(data);
  await promisify(execFile)(installer, installArgs, options);
  const port = await freePort();
  const url = server.url(port);
  const query = (text: string) => server.query(url, text) as Promise<Record<string, unknown>[]>;
  const start = async () => {
    const [program = "", ...args] = server.run(data, port);
    child = spawn(program, [...args, ...flags], { ...options, stdio: "ignore" });
    await vi.waitFor(() => query("select 1"), { timeout: 50_000, interval: 50 });
  };
  await start();
  return { url, query, start, stop };
}

/** A PgBouncer in transaction mode, with `sessions` to the database at `url`. It keeps the URL's search path. */
export async function privatePooler(url: string, sessions: number) {
  const { hostname, port: serverPort, username, password, pathname, searchParams } = new URL(url);
  const port = await freePort();
  const directory = scratchDirectory();
  const server = [
    `host=${hostname} port=${serverPort || 5432} dbname=${pathname.slice(1)} user=${decodeURIComponent(username)}`,
    password && `password=${decodeURIComponent(password)}`,
    `connect_query='set ${searchParams.get("options")?.slice(2)}'`,
  ];
  const settings = ["pool_mode = transaction", `default_pool_size = ${sessions}`, "server_round_robin = 1"];
  const address = ["listen_addr = 127.0.0.1", `listen_port = ${port}`, "unix_socket_dir =", "auth_type = any"];
  const file = join(directory, "pgbouncer.ini");
  writeFileSync(
    file,
    ["[databases]", `pooled = ${server.join(" ")}`, "[pgbouncer]", ...settings, ...address].join("\n"),
  );
  giveToServers(directory);
  const child = spawn("pgbouncer", [file], { ...ACCOUNT, env: { PATH: searchPath() }, stdio: "ignore" });
  onTestFinished(() => void child.kill("SIGKILL"));
  await once(child, "spawn");
  const pooled = `postgres://anybody@127.0.0.1:${port}/pooled`;
  await vi.waitFor(() => SERVERS.postgres.query(pooled, "select 1"), { timeout: 50_000, interval: 50 });
  return pooled;
}

/** Debian keeps the servers' programs off a user's PATH. */
function searchPath() {
  const versions = existsSync(DEBIAN_POSTGRES) ? readdirSync(DEBIAN_POSTGRES).toReversed() : [];
  return [process.env.PATH, "/usr/sbin", ...versions.map((each) => join(DEBIAN_POSTGRES, each, "bin"))].join(delimiter);
}

/** From below the range that the system hands out, so that nobody is given it while the server is down. */
export async function freePort(): Promise<number> {
  const port = randomInt(20_000, 30_000);
  const probe = createServer().listen(port, "127.0.0.1");
  try {
    await once(probe, "listening");
  } catch {
    return freePort();
  }
  await once(probe.close(), "close");
  return port;
}
