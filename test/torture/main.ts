// npm run torture -- [--faults N] [--minutes N] [--seed N] [--only] [--lanes N]
import { writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { Disk } from "./disk.ts";
import { CHOICES, needsWorkers, SERVERS } from "./scenario.ts";
import { trial, type Verdict } from "./trial.ts";

const number = (fallback: number) => ({ type: "string", default: String(fallback) }) as const;
const { values } = parseArgs({
  options: { faults: number(2000), minutes: number(60), seed: number(1), lanes: number(3), only: { type: "boolean" } },
});

const startedAt = performance.now();
const minutes = () => (performance.now() - startedAt) / 60_000;
const verdicts: Verdict[] = [];
const landed = () => verdicts.flatMap(({ faults }) => faults);
const disks = Array.from({ length: values.only ? 1 : Number(values.lanes) }, () => new Disk());
let next = Number(values.seed);

process.on("exit", () => disks.forEach((disk) => disk.remove()));
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));
for (const [name, url] of Object.entries(SERVERS)) if (!url) console.log(`Left out, for want of its URL: ${name}.`);
if (!disks[0]?.canFill) console.log("Left out, for want of the right to mount a file system: a full disk.");

async function work(disk: Disk) {
  do {
    const seed = next++;
    const verdict = await trial(seed, disk).catch((cause: unknown) => {
      throw new Error(`Seed ${seed} could not be played.`, { cause });
    });
    const { scenario, faults, problems, story } = verdict;
    verdicts.push(verdict);
    console.log(
      `${problems.length > 0 ? "FAILED" : "ok    "} seed ${seed}, ${faults.length} faults: ${Object.values(scenario).join(", ")}`,
    );
    if (problems.length === 0) continue;
    const log = join(tmpdir(), `batchwright-torture-${seed}.log`);
    writeFileSync(log, story.join("\n"));
    console.log(
      [...problems, `Its log is ${log}. Again: npm run torture -- --seed ${seed} --only`]
        .join("\n")
        .replace(/^/gm, "       "),
    );
  } while (!values.only && landed().length < Number(values.faults) && minutes() < Number(values.minutes));
}

function tally(all: readonly unknown[], known: readonly unknown[] = [...new Set(all)]) {
  return known.map((each) => `${String(each)} ${all.filter((one) => one === each).length}`).join(", ");
}

await Promise.all(disks.map(work));
const failed = verdicts.filter(({ problems }) => problems.length > 0).length;
const missed = verdicts.reduce((sum, verdict) => sum + verdict.missed, 0);
console.log(`\n${landed().length} faults landed in ${minutes().toFixed(1)} minutes: ${tally(landed().sort())}.`);
console.log(`${missed} more were injected and are not counted, for want of a sign that they met work.`);
for (const [name, choices] of Object.entries(CHOICES)) {
  const scenarios = verdicts.map(({ scenario }) => scenario).filter((each) => name !== "queue" || needsWorkers(each));
  console.log(
    `  ${name}: ${tally(
      scenarios.map((each) => each[name as keyof typeof CHOICES]),
      [...new Set<unknown>(choices)],
    )}`,
  );
}
console.log(`${verdicts.length - failed} passed, ${failed} failed`);
process.exit(failed === 0 ? 0 : 1);
