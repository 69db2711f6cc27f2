import { existsSync, readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { range } from "../support/batch.ts";
import { onEachDatabase, testDatabase } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";
import { jobFile } from "./job-files.ts";

/** Loads each of the `files` in a step of its own. It prints what it writes, and rejects a negative `n`. */
const JOB = jobFile(`export default job("load", { steps: ({ files, encoding }) => files.split(" ").map((file) =>
  step(file, { skip: { limit: Infinity } })
    .read(csvReader(file, { encoding, fields: { n: field.integer(), name: field.text() } }))
    .process((item) => { if (item.n < 0) throw new ValidationError("Negative"); return item; })
    .write((items) => console.log(JSON.stringify(items)))) });`);

onEachDatabase("rejects", (dialect) => {
  it("lists an instance's skipped records, as text and as JSON", async () => {
    const { url } = await testDatabase(dialect);
    const { cli, json } = testProject(
      { "job.js": JOB, "in.csv": "n,name\n1,a\nx,\x1bb\n-3,c\n" },
      { BATCHWRIGHT_DB: url },
    );
    expect((await cli("run job.js files=in.csv")).stderr).toContain("batchwright rejects 1\n");
    const from = { step: "in.csv", source: "in.csv" };
    expect(await json("rejects 1")).toEqual([
      { ...from, phase: "read", error: expect.stringContaining('"x"'), line: 3, raw: "x,\x1bb", item: null },
      { ...from, phase: "process", error: "Negative", line: 4, raw: "-3,c", item: { n: -3, name: "c" } },
    ]);
    expect((await cli("rejects 1")).stdout).toMatch(
      /in\.csv:3: .*\n {2}x,\\u001bb\n.*in\.csv:4: Negative\n {2}-3,c\n$/,
    );
    expect(await json("rejects 1 --step other")).toEqual([]);
  });
});

describe("an export of rejects", () => {
  it.each([
    ["utf-8", "utf8", ""],
    ["windows-1252", "latin1", ""],
    ["utf-16le", "utf16le", "\uFEFF"],
  ] as const)("in %s can be mended and loaded by the same job", async (encoding, nodeName, bom) => {
    const input = Buffer.from(`${bom}name;n\r\nAl;1\r\nZoë;x\r\n"two\r\nlines";-3\r\n`, nodeName);
    const { cli, path, write } = testProject({ "job.js": JOB, "in.csv": input });
    await cli(`run job.js files=in.csv encoding=${encoding}`);
    expect(await cli("rejects 1 --export out.csv")).toMatchObject({ code: 0 });

    const exported = readFileSync(path("out.csv"), nodeName);
    expect(exported).toBe(`${bom}name;n\nZoë;x\n"two\r\nlines";-3\n`);
    write("out.csv", Buffer.from(exported.replace("x", "2").replace("-", ""), nodeName));
    const { stdout } = await cli(`run job.js files=out.csv encoding=${encoding}`);
    expect(JSON.parse(stdout.split("\n")[0])).toEqual([
      { n: 2, name: "Zoë" },
      { n: 3, name: "two\r\nlines" },
    ]);
  });

  it.each([
    ["a header", "id\tamount\n", {}],
    ["no header", "", { header: false, separator: "\t" }],
    ["lines to skip", "Title\nid\tamount\n", { skipLines: 1 }],
  ])("keeps the decimal comma that only the other rows showed, in a file with %s", async (_, above, options) => {
    const amounts = jobFile(`export default job("load", { steps: ({ file }) => [step("load", { skip: { limit: 9 } })
      .read(csvReader(file, { ...${JSON.stringify(options)}, fields: { id: field.integer(), amount: field.decimal() } }))
      .write((items) => console.log(JSON.stringify(items)))] });`);
    const file = (row) => `${above}0\t7,25\n1\t12,50\n${row}\n`;
    const { cli, path, write } = testProject({
      "job.js": amounts,
      "a.tsv": file("x\t1.234"),
      "b.tsv": file("2\t1.x34"),
    });
    for (const [at, name] of ["a", "b"].entries()) {
      await cli(`run job.js file=${name}.tsv`);
      await cli(`rejects ${at + 1} --export ${name}.out`);
    }

    for (const name of ["a.out", "b.out"]) {
      write(name, readFileSync(path(name), "utf8").replace("x", "2"));
      expect((await cli(`run job.js file=${name}`)).stdout).toContain('[{"id":2,"amount":"1234"}]');
    }
  });

  it("keeps apart the rejects of files that differ in their decimal mark", async () => {
    const amounts = jobFile(`export default job("load", { steps: ["a.tsv", "b.tsv"].map((file) =>
      step(file, { skip: { limit: 9 } })
        .read(csvReader(file, { fields: { id: field.integer(), amount: field.decimal() } })).write(() => {})) });`);
    const file = (amount) => `id\tamount\n1\t${amount}\n2\t1.x34\n`;
    const { cli } = testProject({ "job.js": amounts, "a.tsv": file("12,50"), "b.tsv": file("12.50") });
    await cli("run job.js");

    expect((await cli("rejects 1 --export out.tsv")).stderr).toContain(
      "differ in layout. Choose one step with --step.",
    );
  });

  it.each([
    ["a header", "Title\nSubtitle\nn\nx1\nx2\n3\n", true],
    ["no header", "Title\nSubtitle\nx1\nx2\n3\n", false],
  ])("loses no record to skipLines in a file with %s", async (_, input, header) => {
    const skipping = jobFile(`export default job("load", { steps: ({ file }) => [step("load", { skip: { limit: 9 } })
      .read(csvReader(file, { skipLines: 2, header: ${header}, fields: { n: field.integer() } }))
      .write((items) => console.log(JSON.stringify(items)))] });`);
    const { cli, path, write } = testProject({ "job.js": skipping, "in.csv": input });
    await cli("run job.js file=in.csv");
    await cli("rejects 1 --export out.csv");

    write("out.csv", readFileSync(path("out.csv"), "utf8").replaceAll("x", ""));

    expect((await cli("run job.js file=out.csv")).stdout).toContain('[{"n":1},{"n":2}]');
  });

  it("holds every record of several pages, as the JSON does", async () => {
    const input = `n,name\n${range(1, 2500)
      .map((n) => `-${n},${"long ".repeat(10)}name\n`)
      .join("")}`;
    const { cli, json, path } = testProject({ "job.js": JOB, "in.csv": input });
    await cli("run job.js files=in.csv");
    expect(await json("rejects 1 --export out.csv")).toMatchObject({ exported: 2500, format: "raw" });
    expect(readFileSync(path("out.csv"), "utf8")).toBe(input);
    expect((await json("rejects 1")).map(({ line }) => line)).toEqual(range(2, 2501));
  });

  it("is JSON Lines where the records have no text", async () => {
    const source = jobFile(`export default job("j", { steps: [step("s", { skip: { limit: 9 } })
      .read(iterableReader(() => [{ id: 1 }, { id: 2 }])).write(() => { throw new ValidationError("no"); })] });`);
    const { cli, path } = testProject({ "job.js": source });
    await cli("run job.js");
    expect((await cli("rejects 1 --export out.jsonl")).stdout).toContain("JSON Lines");
    expect(readFileSync(path("out.jsonl"), "utf8")).toBe('{"id":1}\n{"id":2}\n');
  });

  it("never replaces a file, and asks for a step where layouts differ", async () => {
    const { cli, path } = testProject({ "job.js": JOB, "a.csv": "n,name\n-1,a\n", "b.csv": "name,n\nb,-2\n" });
    await cli(["run", "job.js", "files=a.csv b.csv"]);
    expect(await cli("rejects 1 --export out.csv")).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("--step"),
    });
    expect(existsSync(path("out.csv"))).toBe(false);

    expect(await cli("rejects 1 --export out.csv --step b.csv")).toMatchObject({ code: 0 });
    expect(await cli("rejects 1 --export out.csv --step a.csv")).toMatchObject({ code: 2 });
    expect(readFileSync(path("out.csv"), "utf8")).toBe("name,n\nb,-2\n");
  });

  it("says how many records have lost a NUL", async () => {
    const input = `n,name\n${"1,Zoë\n".repeat(50)}-2,a\0b\n`;
    const { cli, json } = testProject({ "job.js": JOB, "in.csv": input });
    await cli("run job.js files=in.csv");
    expect(await json("rejects 1 --export out.csv")).toMatchObject({ exported: 1, damaged: 1 });
  });
});

describe("rejects without a header", () => {
  const job = `
    import { job, partitioned, step } from "batchwright";
    import { csvReader, field } from "batchwright/files";
    const load = (name, file) => step(name, { skip: { limit: 9 } })
      .read(csvReader(file, { header: false, fields: { n: field.integer() } })).write(() => {});
    export default job("load", { steps: ({ second }) => [
      partitioned("all", { by: () => ({ a: "a.csv", "b:1": "b.csv" }), workers: 1,
        step: (file) => load(file === "a.csv" ? "part" : second, file) }),
    ] });`;
  const files = { "job.js": job, "a.csv": "1\nx\n", "b.csv": "y\n2\n" };

  it("are exported together from the partitions of one step", async () => {
    const { cli, path } = testProject(files);
    await cli("run job.js second=part");
    expect(await cli("rejects 1 --export out.csv")).toMatchObject({ code: 0 });
    expect(readFileSync(path("out.csv"), "utf8")).toBe("x\ny\n");
  });

  it("are not, if the partitions run different steps", async () => {
    const { cli } = testProject(files);
    await cli("run job.js second=other");
    expect(await cli("rejects 1 --export out.csv")).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("--step"),
    });
  });
});
