import { mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { dump, listing } from "../dry-run/support.ts";
import { describeWithPeers, keyring } from "../files/packaging/peers.ts";
import {
  describeMysql,
  describePostgres,
  letSeeTransactions,
  scratchDirectory,
  testDatabase,
} from "../support/databases.ts";
import { describeSftp, testBucket, testSftp } from "../support/file-servers.ts";
import { PACKAGE_ROOT, startProcess } from "../support/processes.ts";
import {
  dryRunExample,
  expectSameAfterKills,
  installExample,
  runExample,
  SIZE,
  SMALL_HEAP,
  TIMEOUT,
} from "./real-jobs-rig.ts";

vi.setConfig({ testTimeout: TIMEOUT });

const scaled = (full) => Math.round((full * SIZE) / 100) * 100;
const rowsOf = (csv) => csv.trimEnd().split("\n").slice(1);
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

const DELIVERY = "2026-01-30.dat.pgp";
const ring = keyring();

const filesIn = (folder) => new Map(readdirSync(folder).map((name) => [name, readFileSync(join(folder, name))]));

function putFiles(folder, files) {
  mkdirSync(folder, { recursive: true });
  for (const [name, content] of files) writeFileSync(join(folder, name), content);
}

/** Gives gpg the private keys of an example, and returns the fingerprints of ours and the bank's. */
const importKeys = (example) =>
  ["ours", "bank"].map(
    (name) => /IMPORT_OK \d+ (\w+)/.exec(ring.run("--import", example.read(`keys/${name}.private.asc`)).status)[1],
  );

async function generateDelivery(records) {
  const example = await installExample("settlement", "sqlite");
  const expected = await example.generate(`day=2026-01-30 records=${records}`);
  const [keys, download] = ["keys", "bank/download"].map((folder) => filesIn(join(example.cwd, folder)));
  return { ...expected, keys, download, ours: importKeys(example)[0] };
}

/** All runs share it, since it takes as long to make as to post. */
let delivery;

async function inFolders() {
  const [bank, archive] = [scratchDirectory(), scratchDirectory()];
  return { bank, env: { BANK_URL: bank, ARCHIVE_URL: archive }, archived: async () => filesIn(archive) };
}

async function onServers() {
  const [server, bucket] = await Promise.all([testSftp(), testBucket()]);
  const archived = async () => {
    expect(await bucket.uploads()).toEqual([]);
    return new Map(await Promise.all((await bucket.keys()).map(async (key) => [key, await bucket.get(key)] as const)));
  };
  const env = { ...server.env, ...bucket.env(), BANK_URL: server.url, ARCHIVE_URL: bucket.url };
  return { bank: server.directory, env, archived };
}

async function settle(dialect, stores, killsOver) {
  const records = scaled(2_000_000);
  const { posted, cents, rejectedLines, keys, download, ours } = (delivery ??= await generateDelivery(records));
  const { bank, env, archived } = await stores();
  const example = await installExample("settlement", dialect, env);
  putFiles(join(example.cwd, "keys"), keys);
  putFiles(join(bank, "download"), download);

  const elsewhere = async () => [listing(bank), await archived()];
  const compare =
    !killsOver && (await dryRunExample(example, `run job.ts file=${env.BANK_URL}/download/${DELIVERY}`, elsewhere));

  const { commits } = await runExample(example, "poll job.ts", { killsOver });

  if (compare) await compare();
  expect([posted, rejectedLines.length]).toEqual([records - 37, 37]);
  expect(await example.query("select count(*) as posted, cast(sum(cents) as bigint) as cents from ledger")).toEqual([
    { posted, cents },
  ]);
  expect(await example.column("select distinct payee from ledger")).toEqual(
    expect.arrayContaining(["株式会社ソフト表示", "ｽｽﾞｷ ｲﾁﾛｳ"]),
  );

  const answers = filesIn(join(bank, "upload"));
  expect([...answers.keys()]).toEqual(["2026-01-30.ack.asc", "2026-01-30.rejects.csv.pgp"]);
  const [ack, rejects] = [...answers.values()].map((answer) => ring.run("--decrypt", answer));
  for (const { status } of [ack, rejects]) expect(status).toContain(`VALIDSIG ${ours}`);
  expect(rejects.status).toContain("DECRYPTION_OKAY");
  expect(rowsOf(String(rejects.output)).map((row) => parseInt(row))).toEqual(rejectedLines);
  expect(String(ack.output)).toMatch(new RegExp(`^202601300*${posted}0*${cents}0*37\n$`));

  const archive = await archived();
  expect([...archive.keys()]).toEqual([DELIVERY, `${DELIVERY}.done`]);
  expect(archive.get(DELIVERY).equals(download.get(DELIVERY))).toBe(true);
  expect(readdirSync(join(bank, "download"))).toEqual([]);

  const outcome = await example.outcome({ ledger: "reference" });
  expect(new Set(outcome.rejects.map(({ phase }) => phase))).toEqual(new Set(["read", "process", "write"]));
  // Each run has a bank of its own, whose address is in the rejects.
  const whole = JSON.stringify({ ...outcome, answers: [String(ack.output), String(rejects.output)] });
  return { commits, outcome: JSON.parse(whole.replaceAll(env.BANK_URL, "")) };
}

async function bill(killsOver) {
  const example = await installExample("billing", "postgres");
  const { invoices, billed, net, tax } = await example.generate(`month=2026-01 accounts=${scaled(500_000)}`);
  const jiti = join(PACKAGE_ROOT, "node_modules/jiti/lib/jiti-cli.mjs");
  const service = startProcess(process.execPath, [SMALL_HEAP, jiti, "tax-service.ts", "0"], example);
  const [url] = await service.printed(/http:\S+(?=\n)/);
  const command = `run job.ts month=2026-01 taxService=${url}`;
  const compare =
    !killsOver && (await dryRunExample(example, command, async () => (await (await fetch(url)).json()).sales));

  const { commits, killed, steps } = await runExample(example, command, { workers: 2, killsOver });

  if (compare) await compare();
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

async function marksOf(example) {
  return JSON.parse((await example.start("watermarks --json").ended).stdout).map(({ value }) => value);
}

/** As a reader spells a time, without zeros at the end. */
async function lastChangeIn(shop) {
  const times = await shop.column("select date_format(max(updated_at), '%Y-%m-%dT%H:%i:%s.%f') from orders");
  return times.map((time) => time.replace(/\.?0*$/, "Z"));
}

async function sync(killsOver) {
  const orders = scaled(500_000);
  const rowsPerFile = scaled(150_000);
  const shop = await letSeeTransactions(await testDatabase("mysql"));
  const example = await installExample("warehouse-sync", "postgres", { SHOP_DB: shop.url });
  const command = (day) => `run job.ts day=${day} rowsPerFile=${rowsPerFile}`;
  const [watermark, lastChange] = [() => marksOf(example), () => lastChangeIn(shop)];
  const expectSynced = async (day, expected) => {
    expect(await watermark()).toEqual(await lastChange());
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
  const compare = !killsOver && (await dryRunExample(example, command("2026-01-30"), () => dump(shop)));
  const { commits } = await runExample(example, command("2026-01-30"), {
    killsOver,
    afterKill: async () => expect(await watermark()).toEqual([]),
  });
  if (compare) await compare();
  await expectSynced("2026-01-30", first);

  // The next day has new and changed orders, and its workbook comes late.
  const mark = await lastChange();
  const second = await example.generate(`day=2026-01-31 orders=${orders}`);
  const workbook = join(example.cwd, "in/2026-01-31/refunds.xlsx");
  renameSync(workbook, `${workbook}.late`);
  const failed = await example.start(`${command("2026-01-31")} --json`).ended;
  expect(JSON.parse(failed.stdout)).toMatchObject({
    status: "FAILED",
    steps: expect.arrayContaining([
      expect.objectContaining({ name: "orders", read: second.changed, written: second.changed }),
    ]),
  });
  expect(await watermark()).toEqual(mark);
  renameSync(`${workbook}.late`, workbook);
  expect(await example.start(command("2026-01-31")).ended).toMatchObject({ code: 0 });
  await expectSynced("2026-01-31", second);

  return {
    commits,
    outcome: await example.outcome({ orders: "id", payments: "id", refunds: "id", balances: "order_id" }),
  };
}

describe("after three kills, an example has the result of its clean run and the totals of its generator", () => {
  describeWithPeers("with gpg", () => {
    test("settlement on SQLite and folders", () =>
      expectSameAfterKills((killsOver) => settle("sqlite", inFolders, killsOver)));
  });

  describePostgres("with PostgreSQL", () => {
    describeSftp("SFTP and S3", () => {
      test("settlement on PostgreSQL", () =>
        expectSameAfterKills((killsOver) => settle("postgres", onServers, killsOver)));
    });
    test("billing", () => expectSameAfterKills(bill));
    describeMysql("and MariaDB", () => test("warehouse-sync", () => expectSameAfterKills(sync)));
  });
});

describePostgres("warehouse-sync", () => {
  describeMysql("with its shop", () => {
    test("reconciles a day that is resumed after the next has completed, and keeps the watermark", async () => {
      const shop = await letSeeTransactions(await testDatabase("mysql"));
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
      expect(await example.column("select day::text from synced")).toEqual(["2026-01-31"]);
      expect(await marksOf(example)).toEqual(await lastChangeIn(shop));
      expect(rowsOf(example.read("out/2026-01-30/balances-001.csv")).length).toBeGreaterThan(0);
    });
  });
});

describeWithPeers("settlement", () => {
  test("posts nothing from a file that has lost a record", async () => {
    const example = await installExample("settlement", "sqlite");
    await example.generate("day=2026-01-30 records=2000");
    const file = `bank/download/${DELIVERY}`;
    const [path, [ours, bank]] = [join(example.cwd, file), importKeys(example)];
    const lines = ring.gpg("--decrypt", readFileSync(path)).toString("latin1").split("\n");
    const short = Buffer.from(lines.toSpliced(1500, 1).join("\n"), "latin1");
    writeFileSync(path, ring.gpg(`--trust-model always --sign -u ${bank} --encrypt -r ${ours}`, short));

    const { code, stderr } = await example.start(`run job.ts file=${file}`).ended;

    expect([code, stderr]).toEqual([
      1,
      expect.stringContaining("count is 2000 in the trailer and 1999 in the records"),
    ]);
    expect(await example.column("select count(*) from ledger")).toEqual([0]);
  });
});
