// Follows the tutorial and the task guides from start to end, and does what their prose asks of the reader.
import { readFileSync } from "node:fs";
import { format } from "prettier";
import { describe, expect, test } from "vitest";
import { describePostgres, testDatabase, type TestDatabase } from "../support/databases.ts";
import { blockWith, captures, GUIDES } from "./blocks.ts";
import { follow } from "./follow.ts";
import { adapt, lacks } from "./shell.ts";

type Reader = ReturnType<typeof follow>;

const followed = new Set<string>();

/** Declares a test of a page. What `act` leaves of the page is followed after it. */
function guide(page: string, behaviour: string, act: (reader: Reader, database: TestDatabase) => Promise<unknown>) {
  followed.add(page);
  test(`${page}: ${behaviour}`, async () => {
    const database = await testDatabase("postgres");
    const reader = follow(page, database.url);
    await act(reader, database);
    await reader.upTo();
  });
}

const get = async (url: string, headers = {}) => (await fetch(url, { headers })).text();

async function tutorial(reader: Reader, { column }: Pick<TestDatabase, "column">) {
  const dashboard = await reader.upToServer();
  expect(await get(dashboard.url)).toContain("<script");
  expect(await get(`${dashboard.url}/api/executions/2`)).toMatch(/"FAILED".*thursday\.csv/);
  await reader.next();
  // This is the request of the Restart button, which the dashboard's own tests click.
  const headers = { "content-type": "application/json" };
  await fetch(`${dashboard.url}/api/executions/2/restart`, { method: "POST", headers, body: "{}" });
  const statuses = () => column("select status from batch_job_execution order by job_execution_id");
  await expect.poll(statuses).toEqual(["COMPLETED", "FAILED", "COMPLETED"]);
  await dashboard.stop("SIGINT");

  const scheduler = await reader.upToServer();
  await expect.poll(async () => (await statuses())[3], { interval: 100 }).toBe("COMPLETED");
  await reader.upTo("dryRun");
  await scheduler.stop("SIGINT");
}

test("docs/tutorial.md: it can be followed without a database server", async () => {
  const database = await testDatabase("sqlite");
  const reader = follow("docs/tutorial.md", database.url);
  await tutorial(reader, database);
  await reader.upTo();
});

describePostgres("on PostgreSQL", () => {
  guide("docs/tutorial.md", "it can be followed", tutorial);

  guide("docs/guide-kubernetes.md", "the manifests' commands work outside a cluster", async (reader, database) => {
    await database.query("create table payments (id integer primary key, day date, settled boolean default false)");
    await database.query("insert into payments select generate_series(1, 20000), '2026-01-31'");
    const settled = async () => (await database.column("select count(*) from payments where settled"))[0];
    await reader.upTo("docker build");
    reader.take("kubectl create secret generic batch --from-env-file=batch.env");
    await reader.upTo();

    async function commandOf(file: string) {
      const manifest = readFileSync(reader.path(file), "utf8");
      expect(await format(manifest, { parser: "yaml", printWidth: 120 })).toBe(manifest);
      const [command = ""] = captures(manifest, /command: \[(.*)\]/g);
      return `while read -r variable; do export "$variable"; done < batch.env\n${command.replaceAll(",", "")}`;
    }

    const run = await commandOf("job.yaml");
    await reader.sh(`${run} # kill -9`);
    expect(await settled()).toBeGreaterThan(0);
    expect(await settled()).toBeLessThan(20_000);
    await reader.sh(run);
    expect(await settled()).toBe(20_000);
    expect(await reader.sh(run)).toContain("already");

    const { url } = await reader.serve(
      adapt(await commandOf("server.yaml"), { "0.0.0.0": "127.0.0.1", '--port "4680"': "" }),
    );
    const [probe] = captures(blockWith("docs/guide-kubernetes.md", "readinessProbe").code, /path: (\S+),/g);
    const [token] = captures(readFileSync(reader.path("batch.env"), "utf8"), /TOKEN=(.*)/g);
    expect((await fetch(`${url}${probe}`)).status).toBe(200);
    expect((await fetch(`${url}/api/schedules`)).status).toBe(401);
    await expect.poll(() => get(`${url}/api/schedules`, { authorization: `Bearer ${token}` })).toContain("30 22 * * *");
  });

  describe.skipIf(lacks("psql"))("with psql", () => {
    guide("docs/guide-partner-files.md", "each whole file is loaded once", (reader) => reader.upTo());

    guide("docs/guide-backfill-table.md", "a user's changes are kept", async (reader, { query, column }) => {
      await reader.upTo("run fill-domain.ts\n");
      await query("begin");
      await query("update customers set email = 'ada@Moved.example', version = version + 1 where id = 7");
      await query("delete from customers where id = 8");

      // The job reads both rows as they were, and then waits for their locks.
      const running = reader.next();
      const waiting =
        "select count(*) from pg_locks where not granted and pg_backend_pid() = any(pg_blocking_pids(pid))";
      await expect.poll(() => column(waiting)).toEqual([1]);
      await query("commit");
      await running;

      expect(await query("select domain, count(*), max(email) as email from customers group by 1 order by 1")).toEqual([
        { domain: "example.com", count: 4998, email: expect.any(String) },
        { domain: "moved.example", count: 1, email: "ada@Moved.example" },
      ]);
    });

    guide("docs/guide-nightly-export.md", "the schedule exports the day before", async (reader) => {
      const { url } = await reader.upToServer();
      await expect.poll(() => get(`${url}/api/schedules`)).toContain("0 4 * * *");
      reader.write(
        "tick.ts",
        'import job from "./export-orders.ts"; console.log(job.schedules[0].params({ day: "2025-03-01" }).day);',
      );
      expect(await reader.sh("jiti tick.ts")).toBe("2025-02-28\n");
    });
  });
});

test("each guide has a test here", () => {
  expect([...followed].sort()).toEqual(GUIDES.toSorted());
});
