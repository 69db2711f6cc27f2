import Sqlite from "better-sqlite3";
import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { testProject } from "../support/processes.ts";
import { jobFile } from "./job-files.ts";

/** Runs a job, exports its rejects, puts 7 for each `bad`, and gives the items that the export then loads as. */
async function reloaded(project: ReturnType<typeof testProject>, before?: () => void) {
  const { cli, path, write } = project;
  await cli("run job.js --db sqlite:b.db");
  before?.();
  expect(await cli("rejects 1 --export out --db sqlite:b.db")).toMatchObject({ code: 0 });
  write("mended", readFileSync(path("out"), "utf8").replaceAll("bad", "7"));
  const { stdout } = await cli("run job.js file=mended --db sqlite:b.db");
  return JSON.parse(/^\[.*/m.exec(stdout)?.[0] ?? "[]");
}

const PRINT = ".write((items) => console.log(JSON.stringify(items)))";

const loading = (value: string, options = "") =>
  jobFile(`export default job("load", { ${options} steps: ({ file = "in.csv" }) => [step("load", { skip: { limit: 9 } })
    .read(csvReader(file, { fields: { n: field.integer(), value: field.${value} } }))${PRINT}] });`);

describe("a mended export of rejects", () => {
  it.each([
    ["a decimal point", "decimal()", 'n,value\n1,12.50\n2,7.25\nbad,"1,234"\n', "1234"],
    ["a decimal point between semicolons", "decimal()", "n;value\n1;12.50\n2;7.25\nbad;1.234\n", "1.234"],
    ["the day first", "date()", "n,value\n1,25/03/2026\n2,26/03/2026\nbad,03/04/2026\n", "2026-04-03"],
    ["the month first", "date()", "n,value\n1,03/25/2026\n2,03/26/2026\nbad,03/04/2026\n", "2026-03-04"],
    ["a separator at the end of each row", "text()", "n,value\n1,a,\n2,b,\nbad,c,\n", "c"],
  ])("is read as its source was, where the other rows showed %s", async (_, type, input, value) => {
    expect(await reloaded(testProject({ "job.js": loading(type), "in.csv": input }))).toEqual([{ n: 7, value }]);
  });

  it("keeps the decimal comma of a reject that release 0.1.0 stored", async () => {
    const project = testProject({ "job.js": loading("decimal()"), "in.csv": "n\tvalue\nbad\t1.234\n" });
    const asReleased = () => {
      const database = new Sqlite(project.path("b.db"));
      database.exec(
        "update batch_reject set spelling = null, header = 'Decimal comma in columns 2' || char(10) || header",
      );
      database.close();
    };
    expect(await reloaded(project, asReleased)).toEqual([{ n: 7, value: "1234" }]);
  });

  it("keeps a value that has a secret in it by chance, which only the list hides", async () => {
    const files = { "job.js": loading("text()", 'secrets: { pin: "PIN" },'), "in.csv": "n,value\nbad,INV-2026\n" };
    const project = testProject(files, { PIN: "2026" });
    await reloaded(project);
    expect(readFileSync(project.path("out"), "utf8")).toBe(files["in.csv"]);
    expect(await project.json("rejects 1 --db sqlite:b.db")).toMatchObject([{ raw: "bad,INV-***" }]);
  });

  const withoutText = (items: string, stages: string) =>
    jobFile(`import { jsonLinesReader } from "batchwright/files";
    export default job("load", { secrets: { key: "KEY" }, steps: ({ file, key }) => [step("load", { skip: { limit: 9 } })
      .read(file ? jsonLinesReader(file) : iterableReader(() => ${items}))${stages}
      .write((items) => {
        if (JSON.stringify(items).includes("bad")) throw new ValidationError("Refused");
        console.log(JSON.stringify(items).replaceAll(key, "the key"));
      })] });`);

  it.each([
    [
      "changed in place, replaced, or refused by a later processor",
      '[{ id: "bad", fee: { due: 1 } }, { id: "bad2", fee: { due: 2 } }]',
      `.process((item) => (item.fee.due++, { ...item, seen: (item.seen ?? 0) + 1 }))
       .processChunk((items) => { if (items.some(({ id }) => id === "bad2")) throw new ValidationError("No"); return items; })`,
      [
        { id: "7", fee: { due: 2 }, seen: 1 },
        { id: "72", fee: { due: 3 }, seen: 1 },
      ],
    ],
    [
      "grouped",
      '[{ id: "bad", n: 1 }, { id: "bad", n: 2 }]',
      ".groupBy(({ id }) => id).process((rows) => ({ id: rows[0].id, sum: rows[0].n + rows[1].n }))",
      [{ id: "7", sum: 3 }],
    ],
    ["given a secret", '[{ id: "bad", key }]', "", [{ id: "7", key: "the key" }]],
  ])("holds items as they were read, although they were %s", async (_, items, stages, expected) => {
    const project = testProject({ "job.js": withoutText(items, stages) }, { KEY: "a-long-secret" });
    expect(await reloaded(project)).toEqual(expected);
  });

  it("keeps the spelling of a workbook's text, and the value of its true numbers", async () => {
    const text = jobFile(`import { xlsxReader, xlsxWriter } from "batchwright/files";
    const fields = { n: field.integer(), value: field.decimal() };
    const rows = [[1, "12,50"], [2, "7,25"], ["bad", "1.234"], ["bad", 1.234]].map(([n, value]) => ({ n, value }));
    export default job("load", { steps: ({ file }) => [
      step("make").read(iterableReader(() => rows)).write(xlsxWriter("in.xlsx", { overwrite: true })),
      step("load", { skip: { limit: 9 } }).read(file ? csvReader(file, { fields }) : xlsxReader("in.xlsx", { fields }))${PRINT},
    ] });`);
    expect(await reloaded(testProject({ "job.js": text }))).toEqual([
      { n: 7, value: "1234" },
      { n: 7, value: "1.234" },
    ]);
  });
});
