import { readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { describeMysql, describePostgres, testDatabase } from "../support/databases.ts";
import { PACKAGE_ROOT, startProcess } from "../support/processes.ts";
import { expectSameAfterKills, installExample, runExample, SIZE, SMALL_HEAP, TIMEOUT } from "./real-jobs-rig.ts";

vi.setConfig({ testTimeout: TIMEOUT });

const scaled = (full) => Math.round((full * SIZE) / 100) * 100;
const rowsOf = (csv) => csv.trimEnd().split("\n").slice(1);
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

async function settle(dialect, killsOver) {
  const records = scaled(2_000_000);
  const example = await installExample("settlement", dialect);
  const { posted, cents, rejectedLines } = await example.generate(`day=2026-01-30 records=${records}`);
  const input = readFileSync(join(example.cwd, "in/2026-01-30.dat"));

  const { commits } = await runExample(example, "run job.ts day=2026-01-30", { killsOver });

  expect([posted, rejectedLines.length]).toEqual([records - 37, 37]);
  expect(await example.query("select count(*) as posted, cast(sum(cents) as bigint) as cents from ledger")).toEqual([
    { posted, cents },
  ]);
  expect(await example.column("select distinct payee from ledger")).toEqual(
    expect.arrayContaining(["株式会社ソフト表示", "ｽｽﾞｷ ｲﾁﾛｳ"]),
  );
  expect(rowsOf(example.read("out/2026-01-30.rejects.csv")).map((row) => parseInt(row))).toEqual(rejectedLines);
  expect(example.read("out/2026-01-30.ack")).toMatch(new RegExp(`^202601300*${posted}0*${cents}0*37\n$`));
  expect(readFileSync(join(example.cwd, "archive/2026-01-30.dat")).equals(input)).toBe(true);
  expect(readdirSync(join(example.cwd, "in"))).toEqual([]);

  const outcome = await example.outcome({ ledger: "reference" });
  expect(new Set(outcome.rejects.map(({ phase }) => phase))).toEqual(new Set(["read", "process", "write"]));
  return { commits, outcome };
}

async function bill(killsOver) {
  const example = await installExample("billing", "postgres");
  const { invoices, billed, net, tax } = await example.generate(`month=2026-01 accounts=${scaled(500_000)}`);
  const jiti = join(PACKAGE_ROOT, "node_modules/jiti/lib/jiti-cli.mjs");
  const service = startProcess(process.execPath, [SMALL_HEAP, jiti, "tax-service.ts", "0"], example);
  const [url] = await service.printed(/http:\S+(?=\n)/);

  const { commits, killed, steps } = await runExample(example, `run job.ts month=2026-01 taxService=${url}`, {
    workers: 2,
    killsOver,
  });

  if (killsOver) expect(killed).toEqual(["worker", "manager", "worker"]);
  else expect(steps.filter(({ name }) => name.startsWith("invoice:"))).toHaveLength(16);
  expect(
    await example.query("select count(*) as invoices, sum(net)::bigint as net, sum(tax)::bigint as tax from invoices"),
  ).toEqual([{ invoices, net, tax }]);
  expect(await example.query("select month, count(*) from usage where billed group by month")).toEqual([
    { month: "2026-01", count: billed },
  ]);
  const payments = rowsOf(example.read("out/payments-2026-01.csv"));
  expect(payments.pop()).toBe(`TOTAL,${invoices},${net + tax}`);
  expect(sum(payments.map((row) => Number(row.split(",")[1])))).toBe(net + tax);

  const books = await (await fetch(url)).json();
  expect(books).toMatchObject({ sales: invoices, tax });
  expect(Math.min(books.faults, books.repeats)).toBeGreaterThan(0);
  await service.end("SIGTERM");
  return { commits, outcome: await example.outcome({ invoices: "account", usage: "id" }) };
}

async function sync(killsOver) {
  const orders = scaled(500_000);
  const rowsPerFile = scaled(150_000);
  const example = await installExample("warehouse-sync", "postgres", { SHOP_DB: (await testDatabase("mysql")).url });
  const command = (day) => `run job.ts day=${day} rowsPerFile=${rowsPerFile}`;
  const watermark = () => example.column(`select to_char(updated_at, 'YYYY-MM-DD"T"HH24:MI:SS.US') from watermark`);
  const expectSynced = async (day, expected) => {
    expect(await watermark()).toEqual([expected.watermark]);
    expect(await example.column("select count(*) from orders")).toEqual([expected.orders]);
    expect(
      await example.query(
        "select count(*) filter (where status = 'SETTLED') as settled, (sum(owing) * 100)::bigint as cents from balances",
      ),
    ).toEqual([{ settled: expected.settled, cents: expected.owingCents }]);
    const files = readdirSync(join(example.cwd, "out", day)).map((file) => rowsOf(example.read(`out/${day}/${file}`)));
    expect(files).toHaveLength(Math.ceil(expected.changed / rowsPerFile));
    expect(new Set(files.flat().map((row) => row.split(",")[0])).size).toBe(expected.changed);
  };

  const first = await example.generate(`day=2026-01-30 orders=${orders}`);
  const { commits } = await runExample(example, command("2026-01-30"), {
    killsOver,
    afterKill: async () => expect(await watermark()).toEqual(["1970-01-01T00:00:00.000000"]),
  });
  await expectSynced("2026-01-30", first);

  // The next day has new and changed orders in the watermark's own microsecond, and its workbook comes late.
  const second = await example.generate(`day=2026-01-31 orders=${orders}`);
  const workbook = join(example.cwd, "in/2026-01-31/refunds.xlsx");
  renameSync(workbook, `${workbook}.late`);
  const failed = await example.start(`${command("2026-01-31")} --json`).ended;
  expect(JSON.parse(failed.stdout)).toMatchObject({
    status: "FAILED",
    steps: expect.arrayContaining([expect.objectContaining({ name: "orders", written: second.changed })]),
  });
  expect(JSON.parse(failed.stdout).steps.find(({ name }) => name === "orders").filtered).toBeLessThanOrEqual(7);
  expect(await watermark()).toEqual([first.watermark]);
  renameSync(`${workbook}.late`, workbook);
  expect(await example.start(command("2026-01-31")).ended).toMatchObject({ code: 0 });
  await expectSynced("2026-01-31", second);

  return {
    commits,
    outcome: await example.outcome({ orders: "id", payments: "id", refunds: "id", balances: "order_id" }),
  };
}

describe("after three kills, an example has the result of its clean run and the totals of its generator", () => {
  test("settlement on SQLite", () => expectSameAfterKills((killsOver) => settle("sqlite", killsOver)));

  describePostgres("with PostgreSQL", () => {
    test("settlement on PostgreSQL", () => expectSameAfterKills((killsOver) => settle("postgres", killsOver)));
    test("billing", () => expectSameAfterKills(bill));
    describeMysql("and MariaDB", () => test("warehouse-sync", () => expectSameAfterKills(sync)));
  });
});

describePostgres("warehouse-sync", () => {
  describeMysql("with its shop", () => {
    test("reconciles a day that is resumed after the next has completed, and keeps the watermark", async () => {
      const shop = await testDatabase("mysql");
      const example = await installExample("warehouse-sync", "postgres", { SHOP_DB: shop.url });
      const run = async (day) => (await example.start(`run job.ts day=${day}`).ended).code;
      const workbook = join(example.cwd, "in/2026-01-30/refunds.xlsx");
      await example.generate("day=2026-01-30 orders=1000");
      renameSync(workbook, `${workbook}.late`);
      expect(await run("2026-01-30")).toBe(1);
      const { owingCents } = await example.generate("day=2026-01-31 orders=1000");
      expect(await run("2026-01-31")).toBe(0);
      renameSync(`${workbook}.late`, workbook);

      expect(await run("2026-01-30")).toBe(0);

      expect(await example.column("select (sum(owing) * 100)::bigint from balances")).toEqual([owingCents]);
      expect(await example.column("select day::text from watermark")).toEqual(["2026-01-31"]);
      expect(rowsOf(example.read("out/2026-01-30/balances-001.csv")).length).toBeGreaterThan(0);
    });
  });
});

test("settlement posts nothing from a file that has lost a record", async () => {
  const example = await installExample("settlement", "sqlite");
  await example.generate("day=2026-01-30 records=2000");
  const path = join(example.cwd, "in/2026-01-30.dat");
  writeFileSync(path, readFileSync(path, "latin1").split("\n").toSpliced(1500, 1).join("\n"), "latin1");

  const { code, stderr } = await example.start("run job.ts day=2026-01-30").ended;

  expect([code, stderr]).toEqual([1, expect.stringContaining("count is 2000 in the trailer and 1999 in the records")]);
  expect(await example.column("select count(*) from ledger")).toEqual([0]);
});
