// @module-tag slow
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { JobFailedError, JobInstanceAlreadyCompleteError, JobLauncher, openRepository } from "batchwright";
import Database from "better-sqlite3";
import fc from "fast-check";
import { expect, test } from "vitest";
import { range } from "../../support/batch.ts";
import { scratchDirectory } from "../../support/databases.ts";
import { testProject } from "../../support/processes.ts";
import posting, { ACTS, deliveries, HEADER, play, send, SHAPES } from "./sender-job.js";

const DEFAULT_ROUNDS = 8;
const ROUNDS = Number(process.env.SENDER_ROUNDS ?? DEFAULT_ROUNDS);
const SEED = Number(process.env.SENDER_SEED ?? 1);

/** One instance, in a directory of its own, with a first delivery that waits. */
async function instanceIn(directory, shape) {
  const [url, params] = [`sqlite:${join(directory, "batch.db")}`, { directory, shape }];
  const repository = await openRepository(url);
  const ledger = new Database(join(directory, shape === "another database" ? "ledger.db" : "batch.db"));
  ledger.exec("create table debits (id text, amount integer); create table credits (id text, amount integer)");
  mkdirSync(join(directory, "in"));
  send(directory, "replace");
  const text = (name) => (existsSync(join(directory, name)) ? readFileSync(join(directory, name), "utf8") : undefined);
  const rows = (table) =>
    ledger.prepare(`select id || ',' || amount || char(10) from ${table}`).pluck().all().map(String);

  /** Resolves to the message of a failure, or to nothing once the instance is complete. */
  async function launch() {
    try {
      await new JobLauncher(repository, { log() {} }).run(posting, params);
    } catch (error) {
      if (error instanceof JobFailedError) return error.message;
      if (!(error instanceof JobInstanceAlreadyCompleteError)) throw error;
    }
    return undefined;
  }

  /** Runs the same command until it completes or stays refused, and holds the outcome against all that was sent. */
  async function judge(acts) {
    const refusal = (await launch()) && (await launch());
    const sent = deliveries(directory);
    const good = sent.filter((content) => !content.includes("xx"));
    const [waiting, archived] = [text("in/day.csv"), text("archive/day.csv")];
    const [debits, credits] = [rows("debits"), rows("credits")];
    for (const posted of [debits, credits]) {
      expect(new Set(posted).size).toBe(posted.length);
      expect(good.some((content) => posted.every((row) => content.includes(`\n${row}`)))).toBe(true);
    }
    if (refusal) {
      expect(refusal).toContain("day.csv");
      expect([waiting, archived]).toEqual([sent.at(-1), undefined]);
      expect(acts.filter((act) => act !== "resend" && act !== "kill")).not.toEqual([]);
      return "refused";
    }
    const loaded = HEADER + credits.join("");
    expect(good).toContain(loaded);
    expect(debits.toSorted()).toEqual(credits.toSorted());
    expect([loaded, undefined]).toContain(archived);
    if (sent.at(-1) !== loaded) expect(waiting).toBe(sent.at(-1));
    // Another instance would post all that waits.
    else if (waiting !== undefined) expect([archived, acts]).toEqual([loaded, expect.arrayContaining(["resend"])]);
    if (waiting !== undefined && waiting !== loaded) expect(waiting.startsWith(loaded) && !archived).toBe(false);
    return waiting === undefined ? "archived" : "waiting";
  }

  return { url, launch, judge, [Symbol.asyncDispose]: () => (ledger.close(), repository.close()) };
}

async function pointsOf(shape) {
  const directory = scratchDirectory();
  await using instance = await instanceIn(directory, shape);
  const end = play(directory, []);
  await instance.launch();
  return end();
}

test("whatever a sender does at any one point, each file is loaded whole and once, waits, or is refused by name", async () => {
  const outcomes = new Set();
  for (const point of range(0, (await pointsOf("one file")) - 1)) {
    // By default each point has one act, in turn.
    for (const act of Object.keys(ACTS).filter((_, at, all) => ROUNDS > DEFAULT_ROUNDS || at === point % all.length)) {
      const directory = scratchDirectory();
      await using instance = await instanceIn(directory, "one file");
      const end = play(directory, [[point, act]]);
      await instance.launch().finally(end);
      const judged = instance.judge([act]);
      outcomes.add(await judged.catch((cause) => Promise.reject(new Error(`${act} at point ${point}`, { cause }))));
    }
  }
  expect(outcomes).toEqual(new Set(["archived", "waiting", "refused"]));
}, 240_000);

test(
  "the same holds when the sender acts several times, with kills between",
  async () => {
    const project = testProject({ "job.js": readFileSync(new URL("sender-job.js", import.meta.url)) });
    const points = Math.max(await pointsOf("parts"), await pointsOf("one file"));
    const [point, act] = [fc.noBias(fc.nat(points - 1)), fc.constantFrom(...Object.keys(ACTS))];
    const launch = fc.record({
      during: fc.array(fc.tuple(point, act), { maxLength: 1 }),
      killedAt: point,
      after: fc.array(act, { maxLength: 1 }),
    });
    const story = fc.tuple(fc.constantFrom(...SHAPES), fc.array(launch, { minLength: 1, maxLength: 3 }));
    const holds = fc.asyncProperty(story, async ([shape, launches]) => {
      const directory = scratchDirectory();
      await using instance = await instanceIn(directory, shape);
      for (const { during, killedAt, after } of launches) {
        const env = { SENDER: JSON.stringify([directory, [...during, [killedAt, "kill"]]]) };
        const command = ["run", "job.js", `directory=${directory}`, `shape=${shape}`, "--db", instance.url];
        const { code, signal } = await project.cli(command, { env });
        expect([0, 1, 3, "SIGKILL"]).toContain(signal ?? code);
        for (const each of after) send(directory, each);
      }
      await instance.judge(launches.flatMap(({ during, after }) => [...during.map(([, each]) => each), ...after]));
    });
    await fc.assert(holds, { seed: SEED, numRuns: ROUNDS, endOnFailure: true });
  },
  20_000 * ROUNDS,
);
