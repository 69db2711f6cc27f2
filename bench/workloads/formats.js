import { existsSync } from "node:fs";

/** Each format's share of the benchmark's rows, so that each run takes a few seconds. */
const SHARES = { csv: 1, gz: 1, types: 1, fixed: 1, lines: 1, json: 1, jsonl: 1, xml: 1, xlsx: 0.5, parquet: 1 };

function command(bench, job, file, rows) {
  const db = `sqlite:${bench.path("formats.db")}`;
  return bench.batchwright("formats.ts", "--job", job, "--db", db, `file=${file}`, `rows=${rows}`, "--next");
}

/** Those with a library beneath them have a target. The bare loops for the others check next to nothing. */
const targetOf = (format) => (["json", "jsonl", "xml", "xlsx", "parquet"].includes(format) ? 1.5 : undefined);

/** Has the job write the orders in a format, unless an earlier workload has. */
function inputIn(bench, format, rows) {
  const file = bench.path(`in.${format}`);
  if (!existsSync(file)) bench.run(command(bench, "write", file, rows));
  return file;
}

/** @type {import("../run.js").Workload} */
const packedAgainstCsv = {
  name: "format-ebcdic-read",
  target: 1,
  async setUp(bench) {
    const reading = (format) => ({ command: command(bench, "read", inputIn(bench, format, bench.rows), bench.rows) });
    return { job: reading("ebcdic"), floor: reading("csv") };
  },
};

/** @type {import("../run.js").Workload[]} */
const againstBareLoops = Object.entries(SHARES).flatMap(([format, share]) => [
  {
    name: `format-${format}-read`,
    target: targetOf(format),
    async setUp(bench) {
      const rows = Math.ceil(bench.rows * share);
      const file = inputIn(bench, format, rows);
      return {
        job: { command: command(bench, "read", file, rows) },
        floor: { command: bench.script("read-format.js", file, String(rows)) },
      };
    },
  },
  {
    name: `format-${format}-write`,
    target: targetOf(format),
    memory: format === "parquet" ? 224 : undefined,
    async setUp(bench) {
      const [file, rows] = [bench.path(`out.${format}`), Math.ceil(bench.rows * share)];
      const before = () => bench.remove(`out.${format}`);
      let isChecked = false;
      // The library alone reads the job's first file back.
      const check = () => (isChecked ||= bench.run(bench.script("read-format.js", file, String(rows))) === "");
      return {
        job: { command: command(bench, "write", file, rows), before, check },
        floor: { command: bench.script("write-format.js", file, String(rows)), before },
      };
    },
  },
]);

export default [...againstBareLoops, packedAgainstCsv];
