import type { Api } from "batchwright/server";
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { range } from "../support/batch.ts";
import { onEachDatabase, testDatabase } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";
import { testHandler } from "./support.ts";

/** With 3, kills on SQLite leave counts behind those of the business database. */
const FIRST_SEED = Number(process.env.BATCHWRIGHT_TEST_SEED ?? 3);
const RUNS = Number(process.env.BATCHWRIGHT_TEST_RUNS ?? 1);
/** After so many attempts nothing fails or is killed, and only a `stop()` ends one early. */
const TROUBLED = 6;

const JOB = readFileSync(new URL("random-flow.js", import.meta.url), "utf8");

interface Shown extends Api.ExecutionDetail {
  readonly partitions: readonly Api.Partition[];
}

/** What holds from the moment that its process is gone, although a crash is stored only by the next launch. */
function figuresOf({ duration, steps, decisions, partitions, way }: Shown) {
  return {
    duration,
    decisions,
    edges: way.edges,
    steps: steps.map((each) => {
      const { name, counts, time, samples, nestedExecutionId } = each;
      return { name, counts, time, samples, nestedExecutionId, ms: each.duration, done: each.partitions?.COMPLETED };
    }),
    partitions: partitions.map(({ name, totals, run }) => ({ name, totals, ms: run?.duration })),
  };
}

/** All but what is said of the instance: its other attempts, and its rejects. */
function withoutInstance({ attempts: _a, rejects: _r, isLatest: _l, actions: _c, ...own }: Shown) {
  return own;
}

const sum = (numbers: readonly number[]) => numbers.reduce((total, each) => total + each, 0);

onEachDatabase("The attempts at a random flow", (dialect) => {
  const first = FIRST_SEED + 1000 * ["sqlite", "postgres", "mysql"].indexOf(dialect);
  test.each(range(first, first + RUNS - 1))(
    "keep their figures, and add up to the instance (seed %i)",
    async (seed) => {
      const { api, url, query, column, explorer } = await testHandler(dialect);
      const business = await testDatabase(dialect);
      for (const each of [query, business.query]) await each("create table written (execution integer, n integer)");
      const writers = async () =>
        (await Promise.all([column, business.column].map((each) => each("select execution from written")))).flat();
      const project = testProject(
        { "job.js": JOB },
        { BATCHWRIGHT_DB: url, BUSINESS_DB: business.url, SEED: String(seed) },
      );
      const figures = new Map<number, unknown>();
      const ended = new Map<number, unknown>();
      let all: Shown[] = [];

      for (let attempt = 1; all[0]?.attempts[0]?.state !== "COMPLETED"; attempt++) {
        const env = { ATTEMPT: String(attempt), CALM: attempt > TROUBLED ? "yes" : "no" };
        const { stderr } = await project.cli("run job.js", { env });
        expect(attempt, stderr).toBeLessThan(TROUBLED + 20);
        all = [];
        for (const id of (await api.ids("limit=1000")).toReversed()) {
          const { items: partitions } = await api.get(`/api/executions/${id}/partitions`);
          const shown: Shown = { ...(await api.get(`/api/executions/${id}`)), partitions };
          all.push(shown);
          // Until its end is stored, a killed attempt's counts from a business database are marked, and never too high.
          const written = sum(shown.steps.map(({ counts }) => counts.written));
          expect(written).toBeLessThanOrEqual((await writers()).filter((each) => Number(each) === id).length);
          if (shown.endTime === null && shown.provisional.length > 0) continue;
          // A server may still be at the last commit of a killed process. The launch that stores the crash waits for that.
          if (shown.endTime === null && dialect !== "sqlite") continue;
          expect(figuresOf(shown), `execution ${id}`).toEqual(figures.get(id) ?? figuresOf(shown));
          figures.set(id, figuresOf(shown));
          if (shown.endTime === null) continue;
          expect(shown.provisional, `execution ${id}`).toEqual([]);
          expect(withoutInstance(shown), `execution ${id}`).toEqual(ended.get(id) ?? withoutInstance(shown));
          ended.set(id, withoutInstance(shown));
        }
      }

      for (const { id, state, steps, flow, way, mainFailures, provisional } of all) {
        expect(provisional, `execution ${id}`).toEqual([]);
        const written = sum(steps.map(({ counts }) => counts.written));
        expect(written, `execution ${id}`).toBe((await writers()).filter((each) => Number(each) === id).length);
        const names = way.nodes.map((lit) => flow?.nodes.find((node) => node.id === lit.id)?.name);
        expect(names, `execution ${id}`).toEqual(expect.arrayContaining(steps.map(({ name }) => name)));
        expect(mainFailures.length > 0, `execution ${id}`).toBe(state === "FAILED");
        if (state !== "COMPLETED") continue;
        const isOutermost = (lit: { id: string }) => flow?.nodes.find((node) => node.id === lit.id)?.parent === null;
        const endings = way.nodes.filter((lit) => isOutermost(lit) && names[way.nodes.indexOf(lit)] === "");
        expect(endings, `execution ${id}`).toMatchObject([{ state: "COMPLETED" }]);
      }
      for (const last of all.filter(({ isLatest }) => isLatest)) {
        const counts = all
          .flatMap((each) => (each.instanceId === last.instanceId ? each.steps : []))
          .map((s) => s.counts);
        const states = await column(`select state from batch_checkpoint where job_instance_id = ${last.instanceId}
        and state is not null and step_name not in (select parent_name from batch_step_partition)`);
        const totals: Api.Counts[] = states.map((state) => JSON.parse(String(state)).totals);
        for (const key of ["read", "written", "filtered", "commits"] as const) {
          expect(sum(counts.map((each) => each[key])), key).toBe(sum(totals.map((each) => each[key])));
        }
        expect(sum(counts.map(({ skipped }) => skipped.process))).toBe(last.rejects);
        const read = (partitions: readonly Pick<Api.Partition, "step" | "name" | "totals">[]) =>
          new Map(partitions.map((each) => [`${each.step} ${each.name}`, each.totals.read]));
        expect(read(last.partitions)).toEqual(read(await explorer.partitions(last.instanceId)));
      }
    },
  );
});
