// @module-tag slow
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { describe, expect, it } from "vitest";
import { range } from "../support/batch.ts";
import { PACKAGE_ROOT, startProcess, testProject } from "../support/processes.ts";
import { row, shared, workbookBytes } from "./xlsx-workbooks.ts";

// The built package, in processes of its own.

const MIB = 1024 * 1024;

const heap = (mebibytes, more = "") => ({ env: { NODE_OPTIONS: `--max-old-space-size=${mebibytes}${more}` } });

/** A job that copies from one reader to one writer, and is killed when it has processed DIE_AT items. */
const copying = (reader, writer = "() => undefined") => `
  import { iterableReader, job, step } from "batchwright";
  import * as files from "batchwright/files";
  let count = 0;
  const dying = (item) => (++count === Number(process.env.DIE_AT) ? process.kill(process.pid, "SIGKILL") : item);
  export default job("copy", { steps: ({ to }) => [step("copy").read(${reader}).process(dying).write(${writer})] });`;

it.each(["json", "jsonLines", "xml", "xlsx", "parquet"])(
  "%sWriter gives the same bytes after kills as without",
  async (format) => {
    const reader = "iterableReader(() => Array.from({ length: 9000 }, (_, id) => ({ id, text: `é${id}` })))";
    const { cli, path } = testProject({ "job.js": copying(reader, `files.${format}Writer(to)`) });
    for (const DIE_AT of ["3500", "4500"]) {
      expect((await cli("run job.js to=out/killed", { env: { DIE_AT } })).signal).toBe("SIGKILL");
      expect(existsSync(path("out/killed"))).toBe(false);
    }
    for (const name of ["killed", "whole"]) expect((await cli(`run job.js to=out/${name}`)).code).toBe(0);
    expect(readFileSync(path("out/killed")).equals(readFileSync(path("out/whole")))).toBe(true);
    expect(readdirSync(path("out"))).toEqual(["killed", "whole"]);
  },
);

it("reads 200,000 rows whose string table comes last and outgrows the heap, and resumes at the right sheet and row", async () => {
  const textOf = (n) => `${n} ${"語".repeat(150)}`;
  const ids = range(0, 199_999);
  // Rows that were sorted refer to the table in no order.
  const indexOf = (n) => (n * 7919) % ids.length;
  const sheet = (share) => row("n", "text") + share.map((n) => row(n, shared(indexOf(n)))).join("");
  const strings = ids.map((n) => `<si><t>${textOf(n)}</t></si>`).join("");
  const book = await workbookBytes({ A: sheet(ids.slice(0, 80_000)), B: sheet(ids.slice(80_000)) }, { strings });
  const job = copying('files.xlsxReader("in.xlsx", { sheet: "*" })', 'files.csvWriter("out.csv")');
  const { cli, json, path } = testProject({ "job.js": job, "in.xlsx": book }, heap(48, " --max-semi-space-size=2").env);

  expect((await cli("run job.js", { env: { DIE_AT: "120000" } })).signal).toBe("SIGKILL");
  const [resumed] = (await json("run job.js")).steps;
  expect(resumed.status).toBe("COMPLETED");
  expect(resumed.read).toBeLessThan(90_000);
  const lines = readFileSync(path("out.csv"), "utf8").trimEnd().split("\n").slice(1);
  expect(lines.length).toBe(ids.length);
  expect(lines.findIndex((line, n) => line !== `${n},${textOf(indexOf(n))}`)).toBe(-1);
});

describe("under a heap of 256 MB", () => {
  const endless = (start, filler) => {
    const member = gzipSync(Buffer.alloc(MIB - (MIB % Buffer.byteLength(filler)), filler));
    return Buffer.concat([gzipSync(start), ...Array(500).fill(member)]);
  };
  const READERS = {
    json: 'jsonReader("in")',
    lines: 'jsonLinesReader("in")',
    xml: 'xmlReader("in", { element: "o" })',
    xlsx: 'xlsxReader("in")',
  };
  const sheet = (rows, level = 0) => workbookBytes({ S: rows }, { level });

  it.each([
    ["json", "an endless string", () => endless('["', "x"), "`maxRecordSize`"],
    ["json", "an endless item", () => endless("[[", "{},"), "`maxRecordSize`"],
    ["json", "endless nesting", () => endless("", "["), "`maxDepth`"],
    ["lines", "an endless line", () => endless("[", "1,"), "`maxRecordSize`"],
    ["lines", "deep nesting", () => "[".repeat(15 * MIB), "`maxDepth`"],
    ["xml", "endless text", () => endless("<r><o>", "&amp;"), "`maxRecordSize`"],
    ["xml", "endless children", () => endless("<r><o>", '<a b=""/>'), "`maxRecordSize`"],
    ["xml", "endless attributes", () => endless("<r><o", ' a=""'), "`maxRecordSize`"],
    ["xml", "an endless comment", () => endless("<r><!--", "-\r"), "`maxRecordSize`"],
    ["xml", "endless zeros", () => endless("<r><o>", "\0"), "does not allow"],
    ["xml", "endless nesting", () => endless("", "<a>"), "`maxDepth`"],
    ["xlsx", "a part that expands a thousandfold", () => sheet(" ".repeat(64 * MIB), 6), "`maxExpansion`"],
    ["xlsx", "a huge row", () => sheet(`<row>${"<a/>".repeat(5 * MIB)}</row>`), "`maxRecordSize`"],
    ["xlsx", "a huge text", () => sheet(row("\r".repeat(20 * MIB))), "`maxRecordSize`"],
    [
      "xlsx",
      "a row that repeats one long text",
      () =>
        workbookBytes({ S: row(...Array(16_000).fill(shared(0))) }, { strings: `<si><t>${"x".repeat(MIB)}</t></si>` }),
      "`maxRecordSize`",
    ],
    ["xlsx", "deep nesting", () => sheet("<a>".repeat(MIB)), "nested deeper"],
  ])("the %s reader refuses %s", async (format, _, content, message) => {
    const { cli } = testProject({ "job.js": copying(`files.${READERS[format]}`), in: await content() });
    expect(await cli("run job.js", heap(256))).toMatchObject({ code: 1, stderr: expect.stringContaining(message) });
  });
});

it("works without the optional libraries, and names the one that a format needs", async () => {
  const script = `
    import * as files from "batchwright/files";
    const scope = { step: { key: "1", epoch: 1 }, jobContext: new Map(), signal: new AbortController().signal };
    const readers = ["csv", "json", "xml", "xlsx", "parquet"].map((format) => files[format + "Reader"]("in", format === "xml" ? { element: "o" } : {}));
    for (const each of [...readers, files.xlsxWriter("out"), files.parquetWriter("out")]) {
      console.log(await each.open(undefined, scope).then((open) => open.close(), (error) => error.message.split("Run: ")[1]));
    }`;
  const { directory, path } = testProject({ "main.js": script, in: "[]" });
  const manifest = JSON.parse(readFileSync(join(PACKAGE_ROOT, "package.json"), "utf8"));
  rmSync(path("node_modules"), { recursive: true });
  for (const name of ["dist", "package.json"])
    cpSync(join(PACKAGE_ROOT, name), path(`node_modules/batchwright/${name}`), { recursive: true });
  for (const name of Object.keys(manifest.dependencies)) {
    mkdirSync(path(`node_modules/${name}/..`), { recursive: true });
    symlinkSync(join(PACKAGE_ROOT, "node_modules", name), path(`node_modules/${name}`), "junction");
  }
  const { stdout } = await startProcess(process.execPath, ["main.js"], { cwd: directory }).ended;
  const commands = ["saxes", "yauzl saxes", "hyparquet", "yazl", "hyparquet-writer"].map(
    (names) => `npm install ${names}`,
  );
  expect(stdout.trim().split("\n")).toEqual(["undefined", "undefined", ...commands]);
});
