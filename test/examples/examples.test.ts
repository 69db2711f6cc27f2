import { cpSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { range } from "../support/batch.ts";
import { onEachDatabase, testDatabase } from "../support/databases.ts";
import { PACKAGE_ROOT, startProcess, testProject } from "../support/processes.ts";

const EXAMPLES = join(PACKAGE_ROOT, "examples");

/** Copies an example into a project of its own, and runs it there with the parameters that the README gives. */
async function example(name, dialect = "sqlite") {
  const database = await testDatabase(dialect);
  const project = testProject({}, { BATCHWRIGHT_DB: database.url });
  cpSync(join(EXAMPLES, name), project.directory, { recursive: true });
  const [, usual] = new RegExp(`^\\| \\[${name}\\].*\`(.+)\``, "m").exec(
    readFileSync(join(EXAMPLES, "README.md"), "utf8"),
  );
  return {
    ...project,
    ...database,
    run: (params = usual) => project.cli(`run job.ts ${params}`),
    read: (file) => readFileSync(project.path(file), "utf8"),
    has: (file) => existsSync(project.path(file)),
  };
}

const lines = (...all) => `${all.join("\n")}\n`;

test("the examples pass the type check, with no annotation but their own", async () => {
  const tsc = join(PACKAGE_ROOT, "node_modules/typescript/bin/tsc");
  expect(await startProcess(process.execPath, [tsc, "-p", EXAMPLES]).ended).toMatchObject({ code: 0, stdout: "" });
});

test("convert gives typed values for a spreadsheet's spellings", async () => {
  const { run, read } = await example("convert");
  expect(await run()).toMatchObject({ code: 0 });
  expect(read("invoices.jsonl")).toBe(
    lines(
      '{"id":1001,"customer":"Bäckerei Nord","amount":"1234.50","due":"2026-02-01"}',
      '{"id":1002,"customer":"Kiosk \\"Am Markt\\"","amount":"99.00","due":null}',
      '{"id":1003,"customer":"Werft Süd","amount":"-12.05","due":"2026-02-28"}',
    ),
  );
});

test("validate passes the good records on, and says what is wrong with each other one", async () => {
  const { run, read, json } = await example("validate");
  expect(await run()).toMatchObject({ code: 10 });
  expect(read("valid.csv")).toBe(
    lines("id,email,joined,left", "1,member1@example.com,2024-03-01,", "5,member5@example.com,2025-07-01,2026-06-30"),
  );
  expect(await json("rejects 1")).toMatchObject([
    { line: 3, error: expect.stringContaining("email") },
    { line: 4, error: expect.stringContaining("2024-02-30") },
    { line: 5, error: expect.stringContaining("left before joining") },
  ]);
});

test("report prints subtotals and an exact grand total", async () => {
  const { run, read, has } = await example("report");
  expect(await run()).toMatchObject({ code: 0 });
  expect(read("report.txt").replace(/ +$/gm, "")).toBe(
    lines(
      "REGION    PRODUCT               AMOUNT    SUBTOTAL",
      "East      Charts                 35.00",
      "                                             35.00",
      "North     Paint                1075.50",
      "North     Anchors               950.00",
      "                                           2025.50",
      "South     Sails                1200.20",
      "South     Rope                    0.10",
      "                                           1200.30",
      "GRAND TOTAL                                3260.80",
    ),
  );
  expect(has("report.txt.sorted")).toBe(false);
});

onEachDatabase("the examples with a table", (dialect) => {
  test("extract writes the day's rows, and only the titles for a day with none", async () => {
    const { run, read } = await example("extract", dialect);
    expect(await run()).toMatchObject({ code: 0 });
    expect(read("shipments.csv")).toBe(lines("Shipment,City,Parcels", "2,Zürich,1", '3,"Austin, TX",12'));
    expect(await run("day=2026-02-01 to=none.csv")).toMatchObject({ code: 0 });
    expect(read("none.csv")).toBe(lines("Shipment,City,Parcels"));
  });

  test("extract-and-update sends each payment once", async () => {
    const { run, read, column } = await example("extract-and-update", dialect);
    expect(await run()).toMatchObject({ code: 0 });
    expect(read("payments.csv")).toBe(lines("id,account,cents", "2,A-200,1999", "3,A-300,50000", "TOTAL,2,51999"));
    expect(await run("to=next.csv")).toMatchObject({ code: 0 });
    expect(read("next.csv")).toBe(lines("id,account,cents", "TOTAL,0,0"));
    expect(await column("select sent_in from payments order by id")).toEqual([
      "earlier.csv",
      "payments.csv",
      "payments.csv",
    ]);
  });

  test("extract-and-split gives each account one row, in order, and leaves no extract", async () => {
    const { run, read, has } = await example("extract-and-split", dialect);
    expect(await run()).toMatchObject({ code: 0 });
    const rows = range(1, 100).map((id) => `${id},"${id} Quay Street\nPort",${((id * 15) / 100).toFixed(2)}`);
    expect(read("interest.csv")).toBe(lines("id,address,interest", ...rows));
    expect(has("interest.csv.extract")).toBe(false);
  });

  test("process-and-update posts to known accounts, rejects the rest and archives the file", async () => {
    const { run, read, has, column, json } = await example("process-and-update", dialect);
    const transactions = read("transactions.csv");
    expect(await run()).toMatchObject({ code: 0 });
    expect(await run()).toMatchObject({ code: 3 });
    expect(await column("select cents from accounts order by account")).toEqual([4100, 0, 1000]);
    expect(await json("rejects 1")).toMatchObject([{ raw: "250,999\n250,1", error: "There is no account 250." }]);
    expect(read("archive/transactions.csv")).toBe(transactions);
    expect([has("transactions.csv"), has("transactions.csv.sorted")]).toEqual([false, false]);
  });
});

describe("nacha", () => {
  const BATCHES = lines(
    "company,entries,hash,debit,credit",
    "EXAMPLE PAYROLL,3,111111110,0,437550",
    "EXAMPLE BILLING,1,12345678,4999,0",
  );

  test.each([
    [
      "an amount that was changed",
      "0000004999 ",
      "0000005999 ",
      "debit is 4999 in the trailer and 5999 in the records",
    ],
    ["a wrong batch control", "8225000001", "8225000002", "entries is 2 in the batch control and 1.*payments.ach:7"],
    ["a missing batch control", /^8220.*\n/m, "", "does not end with its control record.*payments.ach:2"],
    ["a missing trailer", /^9.*\n/m, "", 'the trailer, which starts with "9", is missing'],
  ])("writes nothing for %s, and lists the batches once the file is sent again", async (_, from, to, message) => {
    const { run, read, write, has } = await example("nacha");
    const sound = read("payments.ach");
    write("payments.ach", sound.replace(from, to));
    expect(await run()).toMatchObject({ code: 1, stderr: expect.stringMatching(new RegExp(message, "s")) });
    expect(has("batches.csv")).toBe(false);
    write("payments.ach", sound);
    expect(await run()).toMatchObject({ code: 0 });
    expect(read("batches.csv")).toBe(BATCHES);
  });
});

test("camt-053 lists nothing while a statement does not balance, and then each entry with its account", async () => {
  const { run, read, write, has } = await example("camt-053");
  const sound = read("statement.xml");
  write("statement.xml", sound.replace("1234.50", "1234.51"));
  const message = "Statement S-21 closes at -234.40, and its entries lead to -234.41.";
  expect(await run()).toMatchObject({ code: 1, stderr: expect.stringContaining(message) });
  expect(has("entries.csv")).toBe(false);
  write("statement.xml", sound);
  expect(await run()).toMatchObject({ code: 0 });
  expect(read("entries.csv")).toBe(
    lines(
      "account,booked,amount,currency,reference",
      "DE89370400440532013000,2026-01-30,-1234.50,EUR,R-1",
      "DE89370400440532013000,2026-01-30,0.10,EUR,R-2",
      "DE02120300000000202051,2026-01-30,0.10,EUR,R-3",
    ),
  );
});

describe("pain-001", () => {
  const totalsIn = (xml) => [...xml.matchAll(/<(?:NbOfTxs|CtrlSum)>(.*?)</g)].map(([, figure]) => figure);

  test("has its count and control sum in both headers, before the payments", async () => {
    const { run, read } = await example("pain-001");
    expect(await run()).toMatchObject({ code: 0 });
    const [headers, ...payments] = read("pain.xml").split("<CdtTrfTxInf>");
    expect(totalsIn(headers)).toEqual(["3", "1333.60", "3", "1333.60"]);
    expect(headers).toMatch(/<\/GrpHdr>\n {4}<PmtInf>\n {6}<PmtInfId>M-1</);
    expect(payments.map((each) => /<Nm>(.*)</.exec(each)[1])).toEqual([
      "Bäckerei Nord",
      "Müller &amp; Söhne",
      "Werft Süd",
    ]);
  });

  test("is the same, byte for byte, after kills among its payments and while its header is made", async () => {
    const { cli, read, write, has } = await example("pain-001");
    const rows = range(1, 4500).map((id) => `P-${id},Payee ${id},DE02120300000000202051,${id}.01,Invoice ${id}`);
    write("payments.csv", lines("id,name,iban,amount,reference", ...rows));
    const dying = read("job.ts")
      .replace(".process(transferOf)", ".process((payment) => (dieAt(payment.id), transferOf(payment)))")
      .replace("MsgId: id", 'MsgId: (dieAt("header"), id)');
    write(
      "job.ts",
      `${dying}\nconst dieAt = (at) => at === process.env.DIE_AT && process.kill(process.pid, "SIGKILL");`,
    );
    const run = (to, DIE_AT = "") =>
      cli(`run job.ts from=payments.csv to=${to} id=M-1 created=2026-01-30T09:00:00 due=2026-02-02`, {
        env: { DIE_AT },
      });
    for (const at of ["P-2500", "P-4200", "header"]) {
      expect((await run("killed.xml", at)).signal).toBe("SIGKILL");
      expect(has("killed.xml")).toBe(false);
    }
    for (const to of ["killed.xml", "whole.xml"]) expect(await run(to)).toMatchObject({ code: 0 });
    expect(read("killed.xml") === read("whole.xml")).toBe(true);
    expect(totalsIn(read("killed.xml"))).toEqual(["4500", "10127295.00", "4500", "10127295.00"]);
  });
});
