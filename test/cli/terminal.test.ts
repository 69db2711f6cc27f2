import { expect, it } from "vitest";
import { range } from "../support/batch.ts";
import { testProject } from "../support/processes.ts";
import { jobFile } from "./job-files.ts";

/** Node has no way to open a pseudo-terminal, so the process is told that its standard error is one. */
const AS_TERMINAL = "Object.assign(process.stderr, { isTTY: true, columns: 100 });";

const TWO_LOADS = jobFile(`
  const load = (name, pause) => [step(name, { chunkSize: 100 }).read(csvReader("in.csv"))
    .process(async (row) => { if (row.n === pause) await waitFor("go"); return row; }).write(() => {})];
  export default job("two", { steps: [split("both", [load("first", "301"), load("second", "601")])] });`);

it("draws a bar for each running step on a terminal, and takes them away at the end", async () => {
  const input = ["nnnn,n", ...range(1, 1000).map((n) => `${"x".repeat(20 - String(n).length)},${n}`), ""].join("\n");
  const { start, write } = testProject({ "job.js": TWO_LOADS, "in.csv": input, "terminal.cjs": AS_TERMINAL });
  const { printed, ended } = start("run job.js", { env: { NODE_OPTIONS: "--require ./terminal.cjs", TERM: "xterm" } });
  await printed(/first +█{9}░{21} +30% +300 read +[\d,.]+\/s +\S+ left/);
  await printed(/second +█{18}░{12} +60% +600 read/);
  write("go", "");

  const { code, stderr } = await ended;
  expect(code).toBe(0);
  expect(stderr.slice(stderr.lastIndexOf("░"))).toContain("\x1b[2K");
});
