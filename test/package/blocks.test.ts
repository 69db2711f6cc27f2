// Runs the manual's code blocks, and compares the output that it shows. Those in TypeScript compile in types.test.ts.
import { cpSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Cron } from "croner";
import { readMessage } from "openpgp";
import { describe, expect, test } from "vitest";
import { range } from "../support/batch.ts";
import { describeMysql, describePostgres, letSeeTransactions, testDatabase } from "../support/databases.ts";
import { PACKAGE_ROOT } from "../support/processes.ts";
import { BLOCKS, blockWith, captures, GUIDES, like, read } from "./blocks.ts";
import { adapt, HELD, lacks, shellProject } from "./shell.ts";

const checked = new Set<object>();

/** Declares a test of some blocks of a page. Each is named by words that only it holds. */
function check(page: string, behaviour: string, words: string[], run: (...blocks: string[]) => unknown) {
  const blocks = words.map((each) => blockWith(page, each));
  for (const block of blocks) checked.add(block);
  test(`${page}: ${behaviour}`, () => run(...blocks.map(({ code }) => code)));
}

test("each block in the manual is TypeScript, or is in a guide, or has a test here", () => {
  const others = BLOCKS.filter(({ page, language }) => language !== "ts" && !GUIDES.includes(page));
  expect(others.filter((block) => !checked.has(block))).toEqual([]);
});

const IMPORT_ORDERS = blockWith("README.md", 'job("import-orders"').code;
const ORDERS = "id,amount,day,note\n1,9.50,2026-01-15,a\n";
const importing = (file: string) => shellProject({ [file]: IMPORT_ORDERS, "orders.csv": ORDERS });

/** The module of a job with one step. */
const jobOf = (name: string, step: string) => `
  import { iterableReader, job, step, tasklet } from "batchwright";
  import { csvReader, field } from "batchwright/files";
  const orders = (file) => csvReader(file, { fields: { id: field.integer(), amount: field.decimal({ scale: 2 }) } });
  export default job("${name}", { steps: ({ file }) => [${step}] });`;

const loading = (options: string, writer = "() => {}") =>
  jobOf("import-orders", `step("load", ${options}).read(orders(file)).write(${writer})`);

const ordersWith = (count: number, bad: Record<number, string>) =>
  `id,amount,note\n${range(1, count)
    .map((id) => `${id},${bad[id] ?? "9.50"},express\n`)
    .join("")}`;

/** A project with a page's job that closes a day, and that job's table. */
async function closing(page: string, file: string) {
  const database = await testDatabase("sqlite");
  await database.query("create table days (day text, closed boolean)");
  const project = shellProject({ [file]: blockWith(page, 'job("close-day"').code });
  return { ...project, url: database.url, query: database.query };
}

function withExamples() {
  const project = shellProject();
  cpSync(join(PACKAGE_ROOT, "examples"), project.path("examples"), { recursive: true });
  return project;
}

describe("a first job", () => {
  check("README.md", "the job is killed, and resumes", ["kill -9"], async (commands) => {
    const database = await testDatabase("sqlite");
    const { sh } = shellProject({ "job.ts": IMPORT_ORDERS });

    // Here the kill waits for a commit. `npm run check-package` runs that line as it stands.
    const adapted = adapt(commands, { "file:///path/to": "", " 2000000": " 5000", "& sleep 1;": "#" });
    await sh(`export BATCHWRIGHT_DB=${database.url}\n${adapted}`);

    expect(await database.column("select exit_code from batch_job_execution")).toEqual(["CRASHED", "COMPLETED"]);
    expect(await database.column("select id from orders")).toEqual(range(1, 5000));
  });

  check("docs/cli.md", "run completes a job", ["run jobs/"], async (command) => {
    expect(await importing("jobs/import-orders.ts").sh(command)).toContain("execution 1: COMPLETED");
  });

  describeMysql("on MariaDB", () =>
    check("docs/mysql.md", "the job writes there", ["--db mysql"], async (commands) => {
      const { url, column } = await testDatabase("mysql");
      await importing("job.ts").sh(adapt(commands, { "mysql://USER@HOST/DATABASE": `'${url}'`, "mariadb://": "" }));
      expect(await column("select id from orders")).toEqual([1]);
    }),
  );
});

describe("the command line", () => {
  check(
    "docs/dry-run.md",
    "a dry run shows old and new values",
    ["--dry-run", "Nothing was"],
    async (command, shown) => {
      const { url, query, column } = await testDatabase("sqlite");
      await query("create table prices (id integer primary key, cents integer)");
      await query("insert into prices values (1, 200)");
      // The address is left out, so that a fault here could not reach it.
      const job = adapt(blockWith("docs/dry-run.md", 'job("prices"').code, { "https://shop.example.com/refresh": "" });
      const { sh } = shellProject({ "prices.ts": job, "prices.csv": "id,cents\n1,250\n2,990\n3,free\n" });
      expect(await sh(`export BATCHWRIGHT_DB=${url}\n${command}`)).toMatch(like(shown));
      expect(await column("select cents from prices")).toEqual([200]);
    },
  );

  check("docs/cli.md", "a step has a bar", ["█"], async (bar) => {
    const stall = "async ([{ id }]) => { if (id > 84_000) await new Promise(() => setInterval(() => {}, 1000)); }";
    const { start } = shellProject({
      "job.ts": loading("{ skip: { limit: 6 } }", stall),
      "orders.csv": ordersWith(100_000, Object.fromEntries(range(1, 6).map((id) => [id, "seven"]))),
      "terminal.cjs": "Object.assign(process.stderr, { isTTY: true, columns: 100 });",
    });

    const env = { NODE_OPTIONS: "--require ./terminal.cjs", NO_COLOR: "1" };
    await expect.poll(start("batchwright run job.ts file=orders.csv", env).output).toMatch(like(bar));
  });

  check(
    "docs/cli.md",
    "a job fails, is mended and resumes, and its reject is loaded again",
    ["To resume", '"executionId"', "--export"],
    async (failure, result, rejects) => {
      const { sh, write } = shellProject({
        "import-orders.ts": loading("{ skip: { limit: 1 } }"),
        "orders.csv": ordersWith(167_000, { 7: "seven", 100_007: "seven" }),
      });
      const run = "batchwright run import-orders.ts file=orders.csv";

      expect(await sh(`${run} 2>&1 >/dev/null`, 1)).toMatch(like(failure));
      write("orders.csv", ordersWith(167_000, { 7: "seven" }));
      expect(JSON.parse(await sh(`${run} --json 2>/dev/null`))).toEqual(JSON.parse(result));
      const mended = adapt(rejects, { "# Mend rejects.csv": "sed -i.bak s,seven,1.00, rejects.csv #" });
      expect(await sh(mended)).toMatch(/^load +COMPLETED +1 +1 /m);
    },
  );

  check("docs/replay.md", "a corrected reject is posted once", ["--from"], async (commands) => {
    const { sh } = shellProject({
      "job.ts": loading("{ skip: { limit: 1 } }"),
      "orders.csv": ordersWith(2, { 2: "seven" }),
    });
    await sh("batchwright run job.ts file=orders.csv");
    const corrected = adapt(commands, { "# Correct rejects.csv": "sed -i.bak s,seven,7.00, rejects.csv #" });
    expect(await sh(corrected)).toMatch(/^load +COMPLETED +1 +1 /m);
    await sh("batchwright replay 1", 3);
  });

  check(
    "docs/backfill.md",
    "a day that has run is skipped",
    ["backfill close", "Backfill:"],
    async (command, shown) => {
      const { sh, url } = await closing("docs/schedules.md", "close-day.ts");
      const earlier = `export BATCHWRIGHT_DB=${url}\nbatchwright run close-day.ts day=2025-03-02`;
      expect(await sh(`${earlier}\n${command}`)).toMatch(like(shown));
    },
  );

  check("docs/cli.md", "start gives the id that status takes", ["id=$("], async (commands) => {
    const { sh } = importing("import-orders.ts");
    expect(await sh(commands)).toContain("import-orders");
    await expect.poll(() => sh("batchwright list")).toContain("COMPLETED");
  });

  check("docs/cli.md", "status shows what is running", ["$ npx batchwright status"], async (session) => {
    const { start, sh } = importing("job.ts");
    const { output } = start("batchwright run job.ts file=orders.csv", { NODE_OPTIONS: HELD });
    await expect.poll(output).toContain("xecution 1");

    const [command = "", ...shown] = session.slice(2).split("\n");
    expect(await sh(command)).toMatch(like(shown.join("\n")));
  });

  check("docs/job-locks.md", "locks shows who holds and who waits", ["$ npx batchwright locks"], async (session) => {
    const { start, sh } = shellProject({ "jobs.ts": blockWith("docs/job-locks.md", 'job("posting"').code });
    const [command = "", ...shown] = session.slice(2).split("\n");

    const { output } = start("batchwright run jobs.ts --job posting branch=7", { NODE_OPTIONS: HELD });
    await expect.poll(output).toContain("xecution 1");
    await expect.poll(() => sh(command)).toContain("held");
    start("batchwright run jobs.ts --job rates");

    await expect.poll(() => sh(command)).toMatch(like(shown.join("\n")));
  });

  describePostgres("on PostgreSQL", () =>
    describe.skipIf(lacks("psql"))("with psql", () =>
      check("docs/cli.md", "schema makes a repository", ["| psql"], async (command) => {
        const { url, column } = await testDatabase("postgres");
        const [schema] = await column("select current_schema()");

        await shellProject().sh(`ADMIN_URL='${url}'\n${adapt(command, { "ops.": `${String(schema)}.` })}`);

        expect(await column("select count(*) from batch_job_execution")).toEqual([0]);
      }),
    ),
  );

  check(
    "docs/undo.md",
    "a run is undone and done again",
    ["undo 1 --yes", "Restore  Insert"],
    async (commands, preview) => {
      const { url, query, column } = await testDatabase("sqlite");
      await query("create table fees (id integer primary key, cents integer)");
      await query("create table loads (file text)");
      await query("insert into fees values (1, 5)");
      const { sh, write } = shellProject({
        "job.ts": blockWith("docs/undo.md", 'job("post-fees"').code,
        "fees.csv": "id,cents\n1,1\n2,2\n3,3\n",
      });
      await sh(`batchwright run job.ts file=fees.csv --db ${url}`);
      write("fees.csv", "id,cents\n4,4\n");

      expect(await sh(`export BATCHWRIGHT_DB=${url}\n${commands}`)).toMatch(like(preview));
      expect([await column("select cents from fees order by id"), await column("select file from loads")]).toEqual([
        [5, 4],
        ["fees.csv"],
      ]);
    },
  );

  check("docs/retention.md", "purge archives an old instance", ["--preview", '"table"'], async (commands, row) => {
    const { url, query } = await testDatabase("sqlite");
    const { sh } = shellProject({ "job.ts": jobOf("post", 'tasklet("post", () => {})') });
    await sh(`batchwright run job.ts --db ${url}`);
    await query("update batch_job_execution set end_time = '2020-01-01 00:00:00'");

    await sh(`export BATCHWRIGHT_DB=${url}\n${adapt(commands, { "/var/archive/batch": "archive" })}`);

    expect(await sh("cat archive/*.jsonl")).toMatch(like(row));
  });

  check("docs/schedules.md", "a tick runs by hand", ["schedule.time="], async (command) => {
    const { sh, url } = await closing("docs/schedules.md", "close-day.ts");
    expect(await sh(`export BATCHWRIGHT_DB=${url}\n${command}`)).toContain("COMPLETED");
  });

  check("docs/telemetry.md", "a run sends spans, and logs JSON", ["Exporter", '"level"'], async (sdk, entry) => {
    const warn = 'tasklet("convert", ({ log }) => log.warn("No rate", { currency: "ISK" }))';
    const { sh } = shellProject({ "sdk.js": sdk, "job.ts": jobOf("close-day", warn) });

    const output = await sh("batchwright run job.ts --telemetry sdk.js --log-format json");

    expect(output).toContain("name: 'job close-day'");
    expect(output).toMatch(like(entry));
  });
});

describe("the server", () => {
  check("docs/dashboard.md", "it has the page", ["serve"], async (command) => {
    const { url } = await importing("jobs.ts").serve(command);
    expect(await (await fetch(url)).text()).toContain("<script");
  });

  describe.skipIf(lacks("curl"))("with curl", () =>
    check("docs/server.md", "it launches and searches", ["serve jobs/*.ts\n", "curl"], async (command, requests) => {
      const { serve, sh } = importing("jobs/import-orders.ts");
      const { url } = await serve(command);

      const answers = await sh(adapt(requests, { "http://127.0.0.1:4680": url, curl: "curl -sS --fail" }));

      expect(answers).toMatch(/"executionId":1.*"items":\[\]/s);
      await expect.poll(() => sh("batchwright list")).toContain("COMPLETED");
    }),
  );

  check("docs/server.md", "it asks for its token", ["--allow-host"], async (commands) => {
    const { url } = await importing("jobs/import-orders.ts").serve(commands);
    expect((await fetch(`${url}/api/jobs`)).status).toBe(401);
  });

  check("docs/retention.md", "it purges as it starts", ["--purge-older-than"], async (command) => {
    const { url, query, column } = await testDatabase("sqlite");
    const { sh, serve } = importing("jobs/import-orders.ts");
    await sh(`batchwright run jobs/import-orders.ts file=orders.csv --db ${url}`);
    await query("update batch_job_execution set end_time = '2020-01-01 00:00:00'");

    await serve(`export BATCHWRIGHT_DB=${url}\n${adapt(command, { "/var/archive/batch": "archive" })}`);

    await expect.poll(() => column("select count(*) from batch_job_execution")).toEqual([0]);
    expect(await sh("ls archive")).toMatch(/^instances-1-1-\w+\.jsonl/);
  });

  check("docs/schedules.md", "it gives up a job that keeps dying", ["is not resumed"], async (message) => {
    const deadly = `step("load", { chunkSize: 10 }).read(iterableReader(() => Array(30).keys()))
      .process((n) => (n === 25 ? process.kill(process.pid, "SIGKILL") : n)).write(() => {})`;
    const { sh, serve } = shellProject({ "job.ts": jobOf("deadly", deadly) });
    await sh("batchwright run job.ts", 137);

    await expect.poll((await serve("batchwright serve job.ts")).output).toMatch(like(message));
  });

  describe.skipIf(lacks("promtool"))("with promtool", () =>
    check("docs/telemetry.md", "its metrics set the alerts off", ["- alert:"], async (rules) => {
      const { sh, serve, write, query, url: db } = await closing("docs/schedules.md", "job.ts");
      await sh(`batchwright run job.ts day=2025-03-03 --db ${db}`);
      await query("drop table days");
      await sh(`batchwright run job.ts day=2025-03-04 --db ${db}`, 1);
      const { url } = await serve(`batchwright serve job.ts --db ${db}`);
      const scrape = async () => (await fetch(`${url}/metrics`)).text();
      await expect.poll(scrape).toMatch(/^batchwright_schedule_overdue_seconds/m);
      for (const outcome of captures(rules, /outcome=~"(.*)"/g).flatMap((each) => each.split("|")))
        expect(await scrape()).toMatch(RegExp(`^batchwright_job_last_outcome{.*outcome="${outcome}"`, "m"));

      // Prometheus' clock starts at the scrape. From then on nothing runs, so the next tick is ever more overdue.
      const series = [...(await scrape()).matchAll(/^(batchwright_.*) (\S+)$/gm)].map(([, series = "", value]) => {
        const start = Math.round(Number(value) - (series.includes("timestamp") ? Date.now() / 1000 : 0));
        return { series, values: `${start}+${series.includes("overdue") ? 60 : 0}x${27 * 60}` };
      });
      const firing = (eval_time: string, ...names: string[]) => ({
        expr: 'group by (alertname) (ALERTS{alertstate="firing"})',
        eval_time,
        exp_samples: names.map((name) => ({ labels: `{alertname="Batch${name}"}`, value: 1 })),
      });
      const expected = [
        firing("0m"),
        firing("2m", "JobFailed"),
        firing("25h", "JobFailed", "ScheduleStuck"),
        firing("27h", "JobFailed", "ScheduleStuck", "JobLate"),
      ];
      const tests = [{ interval: "1m", input_series: series, promql_expr_test: expected }];
      write("rules.yml", `groups:\n- name: batch\n  rules:\n${rules.replace(/^/gm, "  ")}`);
      write("test.yml", JSON.stringify({ rule_files: ["rules.yml"], tests }));

      expect(await sh("promtool test rules test.yml")).toContain("SUCCESS");
    }),
  );
});

describe("a supervisor's command completes the job, and exits 0 when it is repeated", () => {
  async function runTwice(block: string, commandOf: (block: string) => string) {
    const { sh, url, directory } = await closing("docs/jobs.md", "settle.ts");
    const command = commandOf(block.replaceAll("/srv/batch", directory));
    const output = await sh(`export BATCHWRIGHT_DB=${url}\n${command}\n${command}`);
    expect(output).toMatch(/COMPLETED[^]*already/);
  }

  check("docs/deployment.md", "cron's", ["* * *"], async (crontab) => {
    const [, times = "", command = ""] = /^(\d\S*(?: \S+){4}) (.*)/m.exec(crontab) ?? [];
    const hours = new Cron(times).nextRuns(3, "2026-01-31T00:00").map((time) => time.toTimeString().slice(0, 5));
    expect(hours).toEqual(["02:15", "03:15", "04:15"]);
    // To cron, a percent sign ends the command unless it is escaped.
    await runTwice(command, (line) => line.replace(/(?<!\\)%.*/, "").replaceAll("\\%", "%"));
  });

  check("docs/deployment.md", "systemd's", ["[Service]"], (unit) =>
    runTwice(unit, (text) =>
      captures(text, /^ExecStart=(.*)/gm)
        .join()
        .replace("%i", "2026-01-31"),
    ),
  );
});

describe.skipIf(lacks("systemd-analyze"))("with systemd-analyze", () =>
  check("docs/deployment.md", "the unit is sound", ["[Service]"], async (unit) => {
    const { sh, write, directory } = shellProject();
    write("settle@.service", adapt(unit, { "/srv/batch": directory }));
    // A setting that it does not know is only a warning.
    expect(await sh("systemd-analyze verify --recursive-errors=no ./settle@2026-01-31.service")).toBe("");
  }),
);

describe("jobs", () => {
  check("docs/files.md", "a bad record is named", ["orders.csv:12"], async (message) => {
    const { sh } = shellProject({ "job.ts": loading("{}"), "orders.csv": ordersWith(20, { 11: "seven" }) });
    expect(await sh("batchwright run job.ts file=orders.csv", 1)).toMatch(like(message));
  });

  check("docs/partitioning-tables.md", "a partition table gives its ranges", ["create table"], async (statements) => {
    const { url, query } = await testDatabase("sqlite");
    for (const statement of statements.trim().split("\n")) await query(statement);
    await query("create table accounts (id integer primary key)");
    await query("insert into accounts values (1), (499999), (500000)");
    const { sh } = shellProject({
      "job.ts": `${blockWith("docs/partitioning-tables.md", 'program: "BILL01"').code}
        import { job, partitioned, step } from "batchwright";
        import { tableReader } from "batchwright/sql";
        const each = (partition) => step("bill").read(tableReader("accounts", { partition })).write(() => {});
        export default job("bill", { steps: [partitioned("bill", { by, step: each })] });`,
    });

    const { steps } = JSON.parse(await sh(`batchwright run job.ts --db ${url} --json 2>/dev/null`));

    expect(steps.map(({ name, read }) => `${name} ${read}`)).toEqual(["bill 3", "bill:1 2", "bill:2 1"]);
  });

  check("docs/testing.md", "crashTest finds a write outside the transaction", ["After a crash at"], async (report) => {
    const careless = `step("load", { skip: { limit: 1 } }).read(orders(file)).process((order) => {
      const db = new Sqlite(process.env.BATCHWRIGHT_DB.slice("sqlite:".length));
      return db.prepare("insert into orders values (:id, :amount)").run(order);
    }).write(() => {})`;
    const { sh } = shellProject({
      "jobs/import-orders.ts": `import Sqlite from "better-sqlite3"; ${jobOf("import-orders", careless)}`,
      "crash-test.js": blockWith("docs/testing.md", "await crashTest(").code,
    });

    expect(await sh("node crash-test.js", 1)).toMatch(like(report));
  });

  describePostgres("on PostgreSQL", () =>
    check("docs/workers.md", "a worker does the job's work", ["batchwright worker"], async (commands) => {
      const { url, query, column } = await testDatabase("postgres");
      await query("create table accounts (id integer primary key); create table invoices (id integer)");
      await query("insert into accounts select generate_series(1, 100)");
      const { sh } = shellProject({ "jobs.ts": blockWith("docs/workers.md", 'job("bill"').code });

      await sh(adapt(commands, { "postgres://batch@db/batch": `'${url}'`, "worker jobs.ts": "worker jobs.ts &" }));

      expect(await column("select id from invoices order by id")).toEqual(range(1, 100));
    }),
  );
});

describe("packaging", () => {
  check("docs/packaging.md", "a job gets the variables of a file", ["--env-file"], async (command) => {
    const job = jobOf("billing", 'tasklet("t", () => console.log("rate", process.env.RATE))');
    expect(await shellProject({ "src/jobs/billing.ts": job, ".env": "RATE=19" }).sh(command)).toContain("rate 19");
  });

  check("docs/packaging.md", "a bundle runs", ["npx esbuild"], async (commands) => {
    const main = `${blockWith("docs/packaging.md", "POST").code}\nconsole.log(await (await POST()).text());`;
    const { sh } = shellProject({ "main.ts": main.replace('tableWriter("orders")', "() => {}"), "orders.csv": ORDERS });
    const esbuild = `${join(PACKAGE_ROOT, "node_modules/.bin/esbuild")} --target=node20`;
    expect(await sh(adapt(commands, { esbuild }))).toContain('{"id":1,"status":"COMPLETED"}');
  });
});

describe("the examples", () => {
  check("examples/README.md", "one runs from its folder", ["cd examples/"], async (commands) => {
    const { sh, path } = withExamples();
    await sh(commands);
    expect(existsSync(path("examples/convert/invoices.jsonl"))).toBe(true);
  });

  check("examples/settlement/README.md", "it is killed, and resumes", ["generate.ts"], async (commands) => {
    const { sh, path } = withExamples();
    await sh(`cd examples/settlement\n${adapt(commands, { "generate.ts": "generate.ts records=20000" })}`);
    const armoredMessage = readFileSync(path("examples/settlement/bank/upload/2026-01-30.ack.asc"), "utf8");
    expect((await readMessage({ armoredMessage })).getText()).toContain("19963");
  });

  describePostgres("on PostgreSQL", () => {
    check("examples/billing/README.md", "it bills on a worker", ["generate.ts"], async (commands) => {
      const { url, column } = await testDatabase("postgres");
      const { sh, path } = withExamples();

      const adapted = adapt(commands, {
        "postgres://USER@HOST/DATABASE": `'${url}'`,
        "generate.ts": "generate.ts accounts=500",
        "tax-service.ts": "tax-service.ts 0 > tax.log",
        "run job.ts": "run job.ts taxService=$(until grep -so 'http:.*' tax.log; do sleep 0.1; done)",
      });
      await sh(`cd examples/billing\n${adapted}`);

      const { invoices } = JSON.parse(readFileSync(path("examples/billing/expected.json"), "utf8"));
      expect(await column("select count(*) from invoices")).toEqual([invoices]);
    });

    describeMysql("and MariaDB", () =>
      check("examples/warehouse-sync/README.md", "it syncs two days", ["generate.ts"], async (commands) => {
        const [warehouse, shop] = [
          await testDatabase("postgres"),
          await letSeeTransactions(await testDatabase("mysql")),
        ];
        const { sh, path } = withExamples();

        const adapted = adapt(commands, {
          "postgres://USER@HOST/WAREHOUSE": `'${warehouse.url}'`,
          "mysql://USER@HOST/SHOP": `'${shop.url}'`,
          "generate.ts": "generate.ts orders=5000",
        });
        await sh(`cd examples/warehouse-sync\n${adapted}`);

        const { orders } = JSON.parse(readFileSync(path("examples/warehouse-sync/expected.json"), "utf8"));
        expect(await warehouse.column("select count(*) from orders")).toEqual([orders]);
      }),
    );
  });
});

// These take many minutes, and one of them is the test suite itself.
describe("the repository's scripts", () => {
  const CI = read(".ci/run");

  /** CI has each command as a stage of its own, where it may add options. The variables are those that it sets too. */
  function expectRunByCi(block: string) {
    for (const line of block.replace(/ *#.*/g, "").trim().split("\n")) {
      if (!line.startsWith("export ")) expect(CI).toMatch(new RegExp(`^ *stage (env )?${line}( --.*)?$`, "m"));
      else for (const name of captures(line, / (\w+)=/g)) expect(CI).toContain(`export ${name}=`);
    }
  }

  check("README.md", "CI runs the demo and the tests", ["npm start"], expectRunByCi);
  check("docs/guarantees.md", "CI runs the torture", ["npm run torture"], expectRunByCi);
  check("docs/performance.md", "CI runs the benchmark", ["npm run bench"], expectRunByCi);
  check("examples/README.md", "CI runs the examples at full size", ["npm run test:all"], expectRunByCi);
});
