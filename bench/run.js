// Times each workload beside its floor. Usage: npm run bench -- [NAME…] [--rows N] [--rounds N]
import { readdirSync } from "node:fs";
import { cpus } from "node:os";
import { parseArgs } from "node:util";
import { Bench } from "./bench.js";

/**
 * @typedef {object} Side
 * @property {string[]} command The program and its arguments, timed as a whole process.
 * @property {() => unknown} [before] Prepares each run, untimed.
 * @property {() => unknown} [check] Throws if a run's result is wrong.
 *
 * @typedef {object} Workload
 * @property {string} name
 * @property {number} [target] The most that the job may take, as a multiple of the floor.
 * @property {{ count: number, ms?: number }} [each] In place of `target`: the job does `count` things more than the floor,
 *   and each may take `ms`.
 * @property {number} [memory] The most that the job may hold, in MiB.
 * @property {number} [rounds] Fewer rounds than usual, for a long workload.
 * @property {(bench: Bench) => Promise<{ job: Side, floor: Side }>} setUp
 */

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { rows: { type: "string" }, rounds: { type: "string" } },
});

const folder = new URL("workloads/", import.meta.url);
const modules = await Promise.all(readdirSync(folder).map((file) => import(new URL(file, folder).href)));
/** @type {Workload[]} */
const all = modules.flatMap((module) => module.default);
const chosen = all.filter(
  ({ name }) => positionals.length === 0 || positionals.some((start) => name.startsWith(start)),
);
if (chosen.length === 0) throw new Error(`No such workload. There are: ${all.map(({ name }) => name).join(", ")}`);

console.log(`Node ${process.version}, ${cpus().length} ${process.arch} cores. Medians of whole processes.\n`);
print("workload", "job", "floor", "ratio", "target", "memory", "");
const bench = new Bench(values.rows === undefined ? undefined : Number(values.rows));
try {
  for (const workload of chosen) await report(workload);
} finally {
  bench.cleanUp();
}

/** @param {Workload} workload */
async function report({ name, each, target = each?.ms, memory = Infinity, rounds = 5, setUp }) {
  const { job, floor } = await setUp(bench);
  const [jobs, floors] = [[], []];
  for (let round = 0; round < Number(values.rounds ?? rounds); round++) {
    floors.push(await bench.time(floor));
    jobs.push(await bench.time(job));
  }
  const score = each ? (1000 * (median(jobs) - median(floors))) / each.count : median(jobs) / median(floors);
  const peak = Math.max(...jobs.map(({ mebibytes }) => mebibytes));
  const isMet = score <= (target ?? Infinity) && peak <= memory;
  const verdict = !isMet ? "MISSED" : target === undefined ? "" : "met";
  if (!isMet) process.exitCode = 1;
  const times = [jobs, floors].map((runs) => `${median(runs).toFixed(2)} s`);
  const show = (value) => value.toFixed(value < 1 ? 3 : 2) + (each ? " ms" : "");
  print(name, ...times, show(score), target === undefined ? "none" : show(target), `${Math.round(peak)} MiB`, verdict);
}

function median(runs) {
  return runs.map(({ seconds }) => seconds).sort((a, b) => a - b)[runs.length >> 1];
}

function print(name, ...cells) {
  console.log(name.padEnd(28) + cells.map((cell) => cell.padStart(10)).join(""));
}
