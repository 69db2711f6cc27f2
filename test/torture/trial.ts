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
import { openFolder } from "./folder.ts";
import {
  hasLedger,
  ledgerOf,
  needsWorkers,
  ordersOf,
  randomFrom,
  scenarioOf,
  SERVERS,
  SET_UP,
  type Scenario,
} from "./scenario.ts";
import { Sender } from "./sender.ts";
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
  const ledger = hasLedger(scenario) ? ledgerOf(random) : undefined;
  await using box = await sandboxIn(join(disk.path, "job"), { server: server(scenario.repository) });
  await using folder = await openFolder(scenario.store, box.directory);
  const { files, remote } = folder;
  await files.put("in/orders.csv", csv);
  if (ledger) await files.put("in/ledger.csv", ledger.csv);
  await using own =
    scenario.target === "the repository"
      ? undefined
      : await sandboxIn(join(disk.path, "target"), { server: server(scenario.target) });
  await using broker = await throwawayQueue(scenario.extra, `torture-${randomUUID()}`);
  const target = own ?? box;
  for (const statement of SET_UP) await target.sql`${sql.raw(statement)}`;

  const wire = new Wire();
  const env = {
    ...remote?.env,
    SCENARIO: JSON.stringify(scenario),
    BATCHWRIGHT_DB: await wire.before(box.url),
    BATCHWRIGHT_QUEUE: needsWorkers(scenario) ? await wire.before(String(server(scenario.queue))) : "",
    TARGET_URL: own ? await wire.before(own.url) : "",
    BROKER_URL: broker ? await wire.before(broker.url) : "",
    BROKER_QUEUE: broker?.name,
  };
  const stage = new Stage(box.directory, env, remote !== undefined);
  try {
    const isLoaded = async () => (await box.sql`select place from BATCH_FLOW_TRAIL where place = 'load#1'`).length > 0;
    const sender = new Sender(files, csv, isLoaded);
    const ran = await runToTheEnd({ stage, wire, disk, remote, sender, random }, scenario, maxFaults);
    await stage.clear();
    // The remedy for the last kill, too, is the same command. Its victim may have woken after the job was complete.
    if (remote && maxFaults > 0 && ran.problems.length === 0) await stage.start("run").ended;
    ran.problems.push(...(await sender.settle()));
    await remote?.fetch();
    // What goes wrong in both runs alike would pass their comparison.
    if (!isDeepStrictEqual([...(await target.sql`select id, cents from orders order by id`)], loaded))
      ran.problems.push("The table of orders does not hold the input's good records, once each.");
    const [sums = {}] = await target.sql`
      select count(*) as entries, sum(id) as ids, sum(round(amount * 100)) as cents
      from (select * from ledger union all select * from keyed_ledger) as booked`;
    if (ledger && Object.entries(ledger.booked).some(([name, sum]) => Number(sums[name]) !== sum))
      ran.problems.push("The ledger does not add up to the input's good entries.");
    const outcomeOf = async (each: typeof box) => [...(await dataOf(each, [])), ...(await recordOf(each, []))];
    let parts = [...(own ? await outcomeOf(own) : []), ...(await outcomeOf(box))];
    if (remote) {
      // Rejects name their file, and each run has a server of its own.
      parts = parts.map(([title, lines]) => [title, lines.map((line) => line.replaceAll(remote.env.ROOT, ""))]);
      if ((await box.sql`select 1 from BATCH_OUTPUT_SEGMENT limit 1`).length > 0)
        ran.problems.push("The repository still holds segments of an output.");
    }
    const outcome: Outcome = new Map(parts);
    return { ...ran, outcome, story: stage.story };
  } finally {
    await stage.clear();
    wire.close();
  }
}

/** Does what a scheduler and a process supervisor would: runs the same commands again, and nothing else. */
async function runToTheEnd(given: Omit<Setting, "launch">, scenario: Scenario, maxFaults: number) {
  const { stage, random } = given;
  const workers = needsWorkers(scenario) ? 2 : 0;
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
    // A process moves its writes to SQLite's thread only after many chunks, so it is left for longer with a ledger.
    const longest = hasLedger(scenario) && stage.stepsEnded === 0 ? 100 : 25;
    // A third of the faults come at once, which for a new launch is in the middle of its recovery.
    const passed = await stage.progress(random.below(3) === 0 ? 1 : 2 + random.below(longest), 2000);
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
