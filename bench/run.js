// Times workloads beside their floors: the core ones, or those whose names start with a NAME.
// With --against, times the bulk workloads, or the named ones, beside the same jobs in another built checkout.
// Usage: npm run bench -- [NAME… | --all] [--against DIR] [--list] [--library] [--rows N] [--rounds N] [--no-targets]
import { readdirSync, readFileSync } from "node:fs";
import { cpus } from "node:os";
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { Bench } from "./bench.js";

/**
 * @typedef {object} Side
 * @property {string[]} [command] The program and its arguments, timed as a whole process.
 * @property {() => unknown} [call] In its place, for what is too brief for a process: timed in this one.
 * @property {() => unknown} [before] Prepares each run, untimed.
 * @property {() => unknown} [check] Throws if a run's result is wrong.
 * @property {number} [status] Its exit status, if that is not 0.
 * @property {boolean} [resumesFloor] It goes on from what the floor's run has left.
 *
 * @typedef {object} Workload
 * @property {string} name
 * @property {number} [target] The most that the job may take, as a multiple of the floor.
 * @property {{ count: (bench: Bench) => number, ms?: number }} [each] In place of `target`: the job does `count` things more than the floor,
 *   and each may take `ms`.
 * @property {number} [memory] The most that the job may hold, in MiB.
 * @property {number} [memoryRatio] The same, as a multiple of what the floor holds.
 * @property {number} [rounds] Fewer rounds than usual, for a long workload.
 * @property {(bench: Bench) => Promise<{ job: Side, floor: Side, tearDown?: () => unknown }>} setUp
 */

const FROM_CSV = ["csv-to-postgres", "csv-to-sqlite", "csv-to-csv"];
const CORE = [
  ...FROM_CSV,
  "postgres-to-csv",
  "step-merge",
  "step-match",
  "step-split",
  "small-chunks",
  "empty-tasklet",
];
const BULK = [...FROM_CSV, "table-to-csv", "csv-to-mariadb", "upsert-postgres", "tolerant-load", "skipping-duplicates"];

/** The most that a job may take, as a multiple of its time in the other checkout. */
const AGAINST_TARGET = 1.05;

const [text, flag] = [{ type: "string" }, { type: "boolean" }];
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { rows: text, rounds: text, against: text, all: flag, list: flag, library: flag, "no-targets": flag },
});

const folder = new URL("workloads/", import.meta.url);
const modules = await Promise.all(readdirSync(folder).map((file) => import(new URL(file, folder).href)));
/** @type {Workload[]} */
const all = modules.flatMap((module) => module.default);
const unknown = positionals.find((start) => !all.some(({ name }) => name.startsWith(start)));
if (unknown) throw new Error(`No workload's name starts with "${unknown}". See --list.`);
const usual = values.against ? BULK : values.list ? [""] : CORE;
const starts = positionals.length > 0 ? positionals : values.all ? [""] : usual;
const chosen = all.filter(({ name }) => starts.some((start) => name.startsWith(start)));

if (values.list) console.log(chosen.map(({ name }) => name).join("\n"));
else await reportAll();
// A workload that failed may have left workers running. They are killed on exit.
process.exit();

async function reportAll() {
  console.log(`Node ${process.version}, ${cpus().length} ${process.arch} cores. Medians of whole processes.`);
  console.log("CPU time and memory leave out servers. Stolen time is what the host of a virtual machine withheld.\n");
  if (values.against) console.log(`Each floor is the same job in ${String(values.against)}.\n`);
  print("workload", "job", "floor", "ratio", "target", "job CPU", "floor CPU", "memory", "floor's", "stolen");
  const benchOf = (checkout) => new Bench(values.rows && Number(values.rows), values.library, checkout);
  const bench = benchOf();
  // npm runs a script in the package's root, and says where it was called from.
  const other = values.against && benchOf(resolve(process.env.INIT_CWD ?? ".", values.against));
  const workloads = other ? chosen.map((workload) => against(other, workload)) : chosen;
  const gaps = [];
  try {
    for (const workload of workloads) gaps.push(await report(bench, workload).catch((error) => fail(workload, error)));
  } finally {
    bench.cleanUp();
    other?.cleanUp();
  }
  const ranked = gaps.filter((gap) => gap?.ratio > 1).sort((a, b) => b.ratio - a.ratio);
  if (ranked.length > 1) console.log("\nThe gaps, widest first:");
  if (ranked.length > 1) for (const { name, ratio } of ranked) print(name, ratio.toFixed(2));
}

/** The workload with the other checkout's job as its floor. Each has its own files and tables, so their schemas may differ. */
function against(other, /** @type {Workload} */ { name, setUp }) {
  async function warmedUp(bench) {
    const { job, floor, tearDown } = await setUp(bench);
    if (job.call || job.resumesFloor) {
      await tearDown?.();
      throw new Error(`${name} cannot be compared between checkouts, since its job is no process that stands alone.`);
    }
    // This compiles the job file, and some jobs' results are checked against the floor's.
    for (const side of [floor, job]) await bench.time(side);
    return { job, tearDown };
  }
  return {
    name,
    target: AGAINST_TARGET,
    async setUp(bench) {
      const [own, others] = [await warmedUp(bench), await warmedUp(other)];
      return { job: own.job, floor: others.job, tearDown: () => Promise.all([own.tearDown?.(), others.tearDown?.()]) };
    },
  };
}

/** Resolves to the gap, unless the floor does less of the work than the job. */
async function report(bench, /** @type {Workload} */ workload) {
  const { name, each, target = each?.ms, memory = Infinity, memoryRatio, rounds = 5 } = workload;
  const { job, floor, tearDown } = await workload.setUp(bench);
  const [jobs, floors, stolen] = [[], [], watchStolenShare()];
  for (let round = 0; round < Number(values.rounds ?? rounds); round++) {
    floors.push(await bench.time(floor));
    jobs.push(await bench.time(job));
  }
  await tearDown?.();
  const ratio = median(jobs) / median(floors);
  const score = each ? (1000 * (median(jobs) - median(floors))) / each.count(bench) : ratio;
  const isMet = score <= (target ?? Infinity) && peak(jobs) <= (memoryRatio ? memoryRatio * peak(floors) : memory);
  const isJudged = !values["no-targets"] && (target !== undefined || !isMet);
  if (isJudged && !isMet) process.exitCode = 1;
  const both = (show) => [jobs, floors].map(show);
  const show = (value) => value.toFixed(value < 1 ? 3 : 2) + (each ? " ms" : "");
  print(
    name,
    ...both((runs) => `${median(runs).toFixed(2)} s`),
    show(score),
    target === undefined ? "none" : show(target),
    ...both((runs) => `${median(runs, "cpu").toFixed(2)} s`),
    ...both((runs) => `${Math.round(peak(runs))} MiB`),
    `${Math.round(100 * stolen())}%`,
    !isJudged ? "" : isMet ? "met" : "MISSED",
  );
  return each || memoryRatio ? undefined : { name, ratio };
}

/** A function that gives the share of all cores' time that has been stolen since this call. */
function watchStolenShare() {
  // The first eight numbers are the ticks spent in each state, and the last of those is "steal".
  const ticks = () => readFileSync("/proc/stat", "utf8").split(/\s+/, 9).slice(1).map(Number);
  const start = ticks();
  return () => {
    const spent = ticks().map((count, state) => count - start[state]);
    return spent[7] / (spent.reduce((sum, count) => sum + count) || 1);
  };
}

function fail({ name }, error) {
  process.exitCode = 1;
  print(name, "FAILED");
  console.error(error);
}

function median(runs, measure = "seconds") {
  return runs.map((run) => run[measure]).sort((a, b) => a - b)[runs.length >> 1];
}

function peak(runs) {
  return Math.max(...runs.map(({ mebibytes }) => mebibytes));
}

function print(name, ...cells) {
  console.log((name.padEnd(34) + cells.map((cell) => cell.padStart(10)).join("")).trimEnd());
}
