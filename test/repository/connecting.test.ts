import { execFileSync } from "node:child_process";
import { EventEmitter } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { job, JobLauncher, openRepository, partitioned, step, tasklet } from "batchwright";
import { database, tableWriter } from "batchwright/sql";
import mysql from "mysql2/promise";
import pg from "pg";
import { expect, onTestFinished, test, vi } from "vitest";
import { numbers, range, testBatch } from "../support/batch.ts";
import { describePostgres, onEachServer, scratchDirectory, testDatabase } from "../support/databases.ts";
import { giveToServers, privateServer } from "../support/private-server.ts";
import { PACKAGE_ROOT, startProcess, testProject } from "../support/processes.ts";

function closedAfterwards<Pool extends { end(): Promise<void> }>(pool: Pool) {
  onTestFinished(() => pool.end());
  return pool;
}

const POOLS = {
  postgres: (connectionString: string, max: number) => closedAfterwards(new pg.Pool({ connectionString, max })),
  mysql: (uri: string, connectionLimit: number) => closedAfterwards(mysql.createPool({ uri, connectionLimit })),
};

onEachServer("a repository on the application's pool", (dialect) => {
  test("commits with a writer on that pool, resumes, and leaves the pool open", async () => {
    const { url, query, column } = await testDatabase(dialect);
    await query("create table items (n integer)");
    const pool = POOLS[dialect](url, 4);
    const load = async (failAt: number) => {
      await using repository = await openRepository(pool);
      const loading = step("load", { chunkSize: 2 })
        .read(numbers(9))
        .process((n) => (n === failAt ? Promise.reject(new Error("not today")) : { n }))
        .write(tableWriter("items", { database: database(pool) }));
      return await new JobLauncher(repository, { log() {} }).run(job("j", { steps: [loading] }));
    };

    await expect(load(5)).rejects.toThrow("not today");
    await load(0);

    expect(await column("select n from items order by n")).toEqual(range(1, 9));
    await expect(query("select 1 from batch_target_checkpoint")).rejects.toThrow(/exist/);
  });

  test("is refused if a step could use up the pool", async () => {
    const pool = POOLS[dialect]((await testDatabase(dialect)).url, 3);

    await expect(openRepository(pool)).rejects.toThrow(/needs a pool of 4 connections, and .* has 3/);
  });
});

onEachServer("a pool of our own", (dialect) => {
  test("gives way to a larger one, so that twelve partitions can each hold a transaction", async () => {
    const { launcher } = await testBatch(dialect);
    let holding = 0;
    const hold = tasklet("hold", async ({ tx }) => {
      await tx.sql`select 1`;
      holding++;
      await vi.waitUntil(() => holding >= 12, 30_000);
    });
    const by = () => Object.fromEntries(range(1, 12).map((n) => [`p${n}`, { n }]));

    await launcher.run(job("j", { steps: [partitioned("all", { by, step: () => hold, workers: 12 })] }));

    expect(holding).toBe(12);
  });
});

describePostgres("a repository on a pool", () => {
  test("says that partitions in threads need its URL", async () => {
    const { url } = await testDatabase("postgres");
    const project = testProject({
      "job.js": `
        import { job, partitioned, tasklet } from "batchwright";
        const all = partitioned("all", { by: () => ({ a: {} }), step: () => tasklet("t", () => {}), workers: { threads: 1 } });
        export default job("j", { module: import.meta.url, steps: [all] });`,
      "main.js": `
        import { JobLauncher, openRepository } from "batchwright";
        import pg from ${JSON.stringify(join(PACKAGE_ROOT, "node_modules/pg/lib/index.js"))};
        import job from "./job.js";
        const pool = new pg.Pool({ connectionString: ${JSON.stringify(url)} });
        await new JobLauncher(await openRepository(pool)).run(job);`,
    });

    const { stderr } = await startProcess(process.execPath, [project.path("main.js")]).ended;

    expect(stderr).toMatch(/cannot be handed to a thread.* Open it by its URL/);
  });
});

describePostgres("a pool that pipelines cannot work through", () => {
  /** These two stand in for libraries that are not installed here, by the one trait that tells each. */
  const poolOf = (client: object) => ({
    idleCount: 0,
    connect: async () => Object.assign(new EventEmitter(), client, { release() {} }),
  });

  test.each([
    [
      "pipeline: true",
      (connectionString: string) => closedAfterwards(new pg.Pool({ connectionString, pipeline: true })),
    ],
    ["pg-native", () => poolOf({ native: {} })],
    ["Neon", () => poolOf({ connection: { stream: new EventEmitter() } })],
  ])("is refused by name: %s", async (name, create) => {
    const pool = create((await testDatabase("postgres")).url);

    await expect(openRepository(pool)).rejects.toThrow(new RegExp(`${name}.* Give it the URL, or a plain pg.Pool`));
  });
});

describePostgres("a password that expires during a run", () => {
  test.each(["a pool's function", "the password file"])("is taken anew from %s", async (way) => {
    const server = await privateServer("postgres");
    const [{ hba_file: rules } = {}] = await server.query("show hba_file");
    writeFileSync(String(rules), `host all job all scram-sha-256\n${readFileSync(String(rules), "utf8")}`);
    await server.query("create role job superuser login; create table items (n integer); select pg_reload_conf()");
    const file = join(scratchDirectory(), "pgpass");
    let token = "";
    async function expire() {
      await server.query(`alter role job password '${(token += "x")}'`);
      writeFileSync(file, `*:*:*:job:${token}\n`, { mode: 0o600 });
      await server.query("select pg_terminate_backend(pid) from pg_stat_activity where usename = 'job'");
    }
    await expire();
    const url = server.url.replace("batch@", "job@");
    await expect(openRepository(url.replace("@", ":wrong@"))).rejects.toThrow(/password authentication failed/);
    vi.stubEnv("PGPASSFILE", file);
    onTestFinished(() => void vi.unstubAllEnvs());
    const address = { host: "127.0.0.1", port: Number(new URL(url).port), user: "job", database: "postgres" };
    const pool = closedAfterwards(new pg.Pool({ ...address, password: () => token }).on("error", () => undefined));

    await using repository = await openRepository(way === "the password file" ? url : pool);
    const load = step("load", { chunkSize: 2 })
      .read(numbers(6))
      .process(async (n) => (n === 3 && (await expire()), { n }))
      .write(tableWriter("items"));
    await new JobLauncher(repository, { log() {} }).run(job("j", { steps: [load] }));

    expect(token).toBe("xx");
    expect(await server.query("select n from items order by n")).toEqual(range(1, 6).map((n) => ({ n })));
  });
});

onEachServer("a server whose certificate authority is not known", (dialect) => {
  test("is refused with the way to name it", async () => {
    const directory = scratchDirectory();
    const [key, certificate] = [join(directory, "key.pem"), join(directory, "ca.pem")];
    const request = "req -x509 -nodes -newkey rsa:2048 -subj /CN=localhost".split(" ");
    execFileSync("openssl", [...request, "-keyout", key, "-out", certificate], { stdio: "ignore" });
    giveToServers(directory, key);
    const { flags, option, advice } = {
      postgres: {
        flags: ["-cssl=on", `-cssl_key_file=${key}`, `-cssl_cert_file=${certificate}`],
        option: "sslmode=require",
        advice: /self.signed certificate.*sslrootcert=/,
      },
      mysql: {
        flags: [`--ssl-key=${key}`, `--ssl-cert=${certificate}`],
        option: "ssl={}",
        advice: /self.signed certificate.*NODE_EXTRA_CA_CERTS/,
      },
    }[dialect];
    const url = (await privateServer(dialect, flags)).url.replace("127.0.0.1", "localhost");
    const status = (query: string, env = {}) =>
      testProject({}, { BATCHWRIGHT_DB: `${url}?${query}`, ...env }).cli("status");

    expect((await status(option)).stderr).toMatch(advice);
    const trusting = await (dialect === "postgres"
      ? status(`sslmode=verify-full&sslrootcert=${certificate}`)
      : status(option, { NODE_EXTRA_CA_CERTS: certificate }));
    expect(trusting.stderr).toMatch(/No job has run there/);
  });
});
