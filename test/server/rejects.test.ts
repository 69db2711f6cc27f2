import { job, partitioned, step, ValidationError } from "batchwright";
import type { Api } from "batchwright/server";
import { expect, test } from "vitest";
import { numbers } from "../support/batch.ts";
import { onEachDatabase } from "../support/databases.ts";
import { testHandler } from "./support.ts";

/** Set it to a million to see the routes answer at that size. */
const REJECTS = Number(process.env.BATCHWRIGHT_TEST_REJECTS ?? 120);

const ERRORS = [
  (n: number) => `Column "line1": "x${n}" is not an integer.`,
  (n: number) => `Column "line1": "${"-".repeat(n % 2)}" is not an integer.`,
  (n: number) => `Column "line1": "it's ${n}" is not an integer.`,
  (n: number) => `Order ORD-${n} isn't due before 2024-02-${n % 28}, at ${n}.50.`,
  (n: number) => `Order A${n} isn't due before 2025-01-01, at 1,${n}.`,
  (n: number) => `Column "line2": "x${n}" is not an integer.`,
];

const rejecting = (name: string, count: number) =>
  step(name, { skip: { limit: 2 * count } })
    .read(numbers(count))
    .process((n) => {
      throw new ValidationError(ERRORS[n % 6]!(n));
    })
    .write(() => {});

onEachDatabase("Rejects", (dialect) => {
  test("are counted by reason, and paged in both directions with their position", async () => {
    const { launcher, api, query } = await testHandler(dialect);
    const parts = partitioned("parts", { by: () => ({ a: 1, b: 2 }), step: () => rejecting("part", 6) });
    const [sixth, total] = [Math.ceil(REJECTS / 6) + 2, 6 * Math.ceil(REJECTS / 6) + 12];
    await launcher.run(job("dirty", { steps: [rejecting("load", total - 12), parts] }));
    const reasons = (search = ""): Promise<Api.RejectReasons> => api.get(`/api/executions/1/reject-reasons?${search}`);
    const page = (search: string): Promise<Api.RejectPage> => api.get(`/api/executions/1/rejects?limit=10&${search}`);

    const all = await reasons();
    expect(all).toMatchObject({
      hasMore: false,
      items: [
        { reason: 'Column "line1": "…" is not an integer.', count: 3 * sixth },
        { reason: "Order … isn't due before …, at ….", count: 2 * sixth },
        { reason: 'Column "line2": "…" is not an integer.', count: sixth },
      ],
    });
    expect(await reasons("step=parts&limit=2")).toMatchObject({ hasMore: true, items: [{ count: 6 }, { count: 4 }] });

    const reason = `reason=${all.items[2]?.key}`;
    const first = await page(reason);
    const second = await page(`${reason}&cursor=${first.next}`);
    const third = await page(`${reason}&cursor=${second.next}`);
    expect([first, second, third]).toMatchObject([
      { offset: 0, total: sixth, previous: null },
      { offset: 10, total: sixth, previous: null },
      { offset: 20, total: sixth, previous: first.next },
    ]);
    expect(second.items.every(({ error }) => error.includes("line2"))).toBe(true);
    expect(await page("step=parts")).toMatchObject({ total: 12 });
    expect((await api.get(`/api/executions/1/rejects.csv?step=parts&${reason}`)).trim().split("\n")).toHaveLength(3);

    // As release 0.1.0 left them.
    await query("update batch_reject set reason_key = null where step_name <> 'load'");
    expect((await reasons("step=parts")).items).toEqual([{ key: "none", reason: null, count: 12 }]);
    expect(await page("reason=none")).toMatchObject({ total: 12 });
  });
});
