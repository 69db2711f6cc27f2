import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { sql } from "../../src/domain/sql.ts";
import { dataOf, differences, recordOf, type Outcome } from "../../src/testing/outcome.ts";
import { sandboxIn } from "../../src/testing/sandbox.ts";
import { throwawayQueue } from "./brokers.ts";
import type { Disk } from "./disk.ts";
import { FAULTS, faultsFor, type FaultName, type Setting } from "./faults.ts";
import { needsWorkers, ordersOf, randomFrom, scenarioOf, SERVERS, SET_UP, type Scenario } from "./scenario.ts";
import { Stage, type Ending } from "./stage.ts";
import { Wire } from "./wire.ts";

const MAX_FAULTS = 40;
/** How long the job gets to complete once the faults have ceased. */
const FINISH_MS = 120_000;

/** The exit codes of a launch that has found the job complete, or has completed it. */
const DONE: Ending[] = [0, 3];
/** Those of one that has failed, found another at work, been stopped, or been killed. */
const UNFINISHED: Ending[] = [1, 4, 5, "SIGKILL", "SIGTERM"];

export interface Verdict {
  readonly scenario: Scenario;
  /** Those that landed. */
  readonly faults: readonly FaultName[];
  readonly missed: number;
  readonly problems: readonly string[];
  readonly story: readonly string[];
}

/** Runs a seed's scenario cleanly, then under faults, and compares the two. */
export async function trial(seed: number, disk: Disk): Promise<Verdict> {
  const scenario = scenarioOf(randomFrom(seed));
  const clean = await play(seed, scenario, disk, 0);
  if (clean.problems.length > 0) return { ...clean, scenario };
  const { outcome, ...tortured } = await play(seed, scenario, disk, MAX_FAULTS);
  return { ...tortured, scenario, problems: [...tortured.problems, ...differences(clean.outcome, outcome)] };
}

async function play(seed: number, scenario: Scenario, disk: Disk, maxFaults: number) {
  const server = (name: string) => SERVERS[name.replace("its own ", "") as keyof typeof SERVERS];
  const random = randomFrom(seed);
  const { csv, loaded } = ordersOf(random);
  const files = { "in/orders.csv": csv };
  await using box = await sandboxIn(join(disk.path, "job"), { server: server(scenario.repository), files });
  await using own =
    scenario.target === "the repository"
      ? undefined
      : await sandboxIn(join(disk.path, "target"), { server: server(scenario.target) });
  await using broker = await throwawayQueue(scenario.extra, `torture-${randomUUID()}`);
  const target = own ?? box;
  for (const statement of SET_UP) await target.sql`${sql.raw(statement)}`;

  const wire = new Wire();
  const stage = new Stage(box.directory, {
    SCENARIO: JSON.stringify(scenario),
    BATCHWRIGHT_DB: await wire.before(box.url),
    BATCHWRIGHT_QUEUE: needsWorkers(scenario) ? await wire.before(String(server(scenario.queue))) : "",
    TARGET_URL: own ? await wire.before(own.url) : "",
    BROKER_URL: broker ? await wire.before(broker.url) : "",
    BROKER_QUEUE: broker?.name,
  });
  try {
    const ran = await runToTheEnd({ stage, wire, disk, random }, needsWorkers(scenario) ? 2 : 0, maxFaults);
    await stage.clear();
    // What goes wrong in both runs alike would pass their comparison.
    if (!isDeepStrictEqual([...(await target.sql`select id, cents from orders order by id`)], loaded))
      ran.problems.push("The table of orders does not hold the input's good records, once each.");
    const outcomeOf = async (each: typeof box) => [...(await dataOf(each, [])), ...(await recordOf(each, []))];
    const outcome: Outcome = new Map([...(own ? await outcomeOf(own) : []), ...(await outcomeOf(box))]);
    return { ...ran, outcome, story: stage.story };
  } finally {
    await stage.clear();
    wire.close();
  }
}

/** Does what a scheduler and a process supervisor would: runs the same commands again, and nothing else. */
async function runToTheEnd(given: Omit<Setting, "launch">, workers: number, maxFaults: number) {
  const { stage, random } = given;
  const faults: { name: FaultName; stepsEnded: number; landed: boolean }[] = [];
  const problems: string[] = [];
  let [isDone, failuresInPeace] = [false, 0];
  const launch = () => {
    const faultsBefore = faults.length;
    return stage.start("run").ended.then((code) => {
      isDone ||= DONE.includes(code);
      if (![...DONE, ...UNFINISHED].includes(code)) problems.push(`A launch exited with ${code}.`);
      // One that began after the last fault may still meet its effects, but not again and again.
      if (code === 1 && faults.length === faultsBefore && ++failuresInPeace > (maxFaults > 0 ? 2 : 0))
        problems.push("The job fails without a fault.");
    });
  };
  const setting = { ...given, launch };
  let giveUpAt = performance.now() + FINISH_MS;

  while (!isDone && problems.length === 0) {
    while (stage.living("worker").length < workers) stage.start("worker");
    if (stage.living("run").length === 0) void launch();
    if (performance.now() > giveUpAt) problems.push("The job hangs.");
    // A third of the faults come at once, which for a new launch is in the middle of its recovery.
    const passed = await stage.progress(random.below(3) === 0 ? 1 : 2 + random.below(25), 2000);
    await sleep(random.below(passed === 1 ? 30 : 4));
    if (isDone || passed === 0 || faults.length >= maxFaults || stage.living("run").length === 0) continue;
    const fault = { name: random.pick(faultsFor(setting)), stepsEnded: stage.stepsEnded, landed: false };
    stage.tell(`fault: ${fault.name}`);
    faults.push(fault);
    fault.landed = await FAULTS[fault.name](setting);
    [giveUpAt, failuresInPeace] = [performance.now() + FINISH_MS, 0];
  }
  // A former owner that is still alive gets its chance to do harm.
  await Promise.race([Promise.all(stage.living("run").map(({ ended }) => ended)), sleep(FINISH_MS, 0, { ref: false })]);
  if (problems.length === 0 && stage.living("run").length > 0) problems.push("A launch does not end.");
  // One that came after the last step had no record left to harm.
  const counted = faults.filter(({ landed, stepsEnded }) => landed && stepsEnded < stage.stepsEnded);
  return { faults: counted.map(({ name }) => name), missed: faults.length - counted.length, problems };
}
