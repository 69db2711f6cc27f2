import { listOwed, type Owed } from "batchwright/operations";
import { expect, onTestFailed, test } from "vitest";
import { range } from "../../support/batch.ts";
import { SERVER_URLS } from "../../support/databases.ts";
import { describeWith } from "../../support/servers.ts";
import { operatorAt, PATIENCE, SCHEDULES, TICK_MS } from "./operator.ts";
import { testSite, type Site } from "./site.ts";

const SEED = Number(process.env.BATCHWRIGHT_TEST_SEED ?? 1);
const ROUNDS = Number(process.env.BATCHWRIGHT_TEST_RUNS ?? 1);
const DIALECT = SEED % 2 === 1 ? "postgres" : "mysql";

/** The reasons for which work may wait for a person after what this operator does. Any other has to pass by itself. */
const LASTING = /pool "unserved" has the job|lost 5 workers|removed that schedule|No server (resumes it|tries such)/;

function ticksBetween(from: number, to: number) {
  return range(Math.ceil(from / TICK_MS), Math.floor(to / TICK_MS)).map((n) => new Date(n * TICK_MS).toISOString());
}

/** The work that an entry of the account stands for. */
async function workOf(site: Site, { kind, what, executionId, since }: Owed): Promise<unknown[]> {
  if (executionId !== null) return site.workOf(executionId);
  if (kind === "launch") {
    const { queued } = await site.project.json("workers");
    return [queued.find(({ createTime }) => createTime === since.toISOString())?.parameters.work];
  }
  const times = what.match(/\d{4}-[\d-]+T[\d:.]+Z/g)!.map(Date.parse);
  return ticksBetween(times[0]!, times.at(-1)!);
}

describeWith(process.env.BATCHWRIGHT_TEST_REDIS, SERVER_URLS[DIALECT])("two servers and three workers", () => {
  const timeout = 3 * ROUNDS * PATIENCE.timeout;

  test("leave all that they accept done once, stopped or visibly waiting", { timeout }, async () => {
    const site = await testSite(DIALECT, SCHEDULES[0]!);
    const replay = `BATCHWRIGHT_TEST_SEED=${SEED} BATCHWRIGHT_TEST_RUNS=${ROUNDS}`;
    onTestFailed(() => console.error([replay, ...site.story].join("\n")));
    const operator = operatorAt(site, SEED);
    const { launches, stopped } = operator;

    const from = Date.now();
    await operator.play(ROUNDS);
    const accepted = [...ticksBetween(from, Date.now()), ...launches.keys()];
    await operator.endTicks();

    const unsettled = async () => {
      const owed = await listOwed(site.repository);
      const passing = [...(await site.runs()), ...owed.filter(({ reason }) => !LASTING.test(reason))];
      if (passing.length > 0) return passing;
      const waiting: unknown[] = [];
      for (const each of owed) waiting.push(...(await workOf(site, each)));
      const written = await site.column("select work from written");
      const isDone = (work: unknown) => written.filter((each) => each === work).length >= 8;
      // Whatever has been begun counts too, such as the ticks that only one of the schedules has.
      const all = new Set([...accepted, ...written]);
      return [...all].filter((work) => !isDone(work) && !stopped.has(String(work)) && !waiting.includes(work));
    };
    await expect.poll(unsettled, { timeout: ROUNDS * PATIENCE.timeout, interval: 250 }).toEqual([]);

    expect(await site.query("select work, n from written group by work, n having count(*) > 1")).toEqual([]);
    for (const [work, last] of stopped) expect(await site.executionsAfter(work, last), work).toEqual([]);
    expect(await site.query("select exit_message from batch_job_execution where exit_code = 'FAILED'")).toEqual([]);
    const shown: Owed[] = await site.project.json("status --owed");
    expect(shown.filter(({ reason }) => reason.includes('pool "unserved"'))).toHaveLength(ROUNDS);
    expect([...site.servers, ...site.workers].filter((each) => !each.isUp())).toEqual([]);
  });
});
