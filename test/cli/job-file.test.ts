import { cpSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { PACKAGE_ROOT, testProject } from "../support/processes.ts";
import { jobFile, taskletFile } from "./job-files.ts";

const SKIPPING = jobFile(`export default job("skip", { steps: [
  step("load", { skip: { limit: 1 } }).read(iterableReader(() => [1, 2]))
    .process((n) => { if (n === 1) throw new ValidationError("no"); return n; }).write(() => {}) ] });`);

describe("a TypeScript job file", () => {
  it.each(['{ "type": "module" }', "{}"])("imports as Node would, under the package.json %s", async (manifest) => {
    const { cli } = testProject({
      "package.json": manifest,
      "rates.json": '{ "rate": 2 }',
      "lib/kind.ts": "export enum Kind { Sale = 'sale' }\nexport default function twice(n: number) { return 2 * n; }",
      "lib/old.cjs": "module.exports = { old: true };",
      "job.ts": `
        import { job, tasklet, type StepScope } from "batchwright";
        import Big from "big.js";
        import Sqlite from "better-sqlite3";
        import util from "node:util";
        import twice, { Kind } from "./lib/kind.js";
        import { Kind as Same } from "./lib/kind.ts";
        import legacy from "./lib/old.cjs";
        import rates from "./rates.json" with { type: "json" };
        const native = await import("big.js");
        const facts = [new Big("0.1").plus("0.2").toFixed(), util.types.isProxy(Big), Big === native.default, Sqlite.name,
          twice(rates.rate), Kind === Same, legacy.old, import.meta.url.endsWith("/job.ts")];
        export default job("ts", { steps: [tasklet("t", (_: StepScope) => console.log(JSON.stringify(facts)))] });`,
    });
    const { stdout, stderr } = await cli("run job.ts");
    expect(stdout + stderr).toContain('["0.3",false,true,"Database",4,true,true,true]');
  });

  it("shares its error classes with the engine, and is compiled anew when it changes", async () => {
    const { json, write } = testProject({ "job.ts": SKIPPING });
    expect(await json("run job.ts")).toMatchObject({ status: "COMPLETED", steps: [{ skipped: { process: 1 } }] });
    write("job.ts", taskletFile(""));
    expect(await json("run job.ts")).toMatchObject({ job: "one" });
  });

  it("can import more TypeScript while it runs", async () => {
    const source = taskletFile('console.log((await import("./late.ts")).word);');
    const { cli } = testProject({ "job.ts": source, "late.ts": 'export const word: string = "belated";' });
    expect(await cli("run job.ts")).toMatchObject({ code: 0, stdout: expect.stringContaining("belated") });
  });

  it("is refused with the line of a syntax error", async () => {
    const result = await testProject({ "job.ts": "const a = 1;\nconst b: = 2;" }).cli("run job.ts");
    expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining("job.ts:2:") });
  });
});

describe("a job file", () => {
  it("may export several jobs, of which --job picks one and the default is the default", async () => {
    const source = `${taskletFile("")} export const other = job("two", { steps: [tasklet("t", () => {})] });`;
    const { json } = testProject({ "job.js": source });
    expect(await json("run job.js")).toMatchObject({ job: "one" });
    expect(await json("run job.js --job two")).toMatchObject({ job: "two" });
  });

  it("is run by the copy of Batchwright that it imports", async () => {
    const { cli, json, path } = testProject({ "job.js": SKIPPING });
    rmSync(path("node_modules/batchwright"));
    for (const name of ["dist", "package.json"]) {
      cpSync(join(PACKAGE_ROOT, name), path(`node_modules/batchwright/${name}`), { recursive: true });
    }
    symlinkSync(join(PACKAGE_ROOT, "node_modules"), path("node_modules/batchwright/node_modules"), "junction");

    expect(await json("run job.js")).toMatchObject({ status: "COMPLETED", steps: [{ skipped: { process: 1 } }] });
    expect(await cli("restart 1")).toMatchObject({ code: 2, stderr: expect.stringContaining("another copy") });
  });
});
