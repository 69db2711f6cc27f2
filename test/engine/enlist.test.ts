import { DatabaseError, job, step, ValidationError, type ItemReader } from "batchwright";
import { expect, it } from "vitest";
import { failureOf, insertItems, testBatch } from "../support/batch.ts";
import { onEachDatabase } from "../support/databases.ts";

/** Gives 1 to 6 in batches of two, each of which notes its first number in the table `receipts`. */
function enlisting(events: string[], before = (_first: number) => {}): ItemReader<number, number> {
  return {
    open: (last = 0) => ({
      position: () => last,
      read() {
        if (last === 6) return null;
        const first = (last += 2) - 1;
        return {
          records: [first, first + 1],
          async enlist({ tx }) {
            await tx.sql`insert into receipts values (${first})`;
            before(first);
            tx.onCommit(() => void events.push(`acknowledged ${first}`));
          },
        };
      },
    }),
  };
}

onEachDatabase("a batch that enlists in its chunk's transaction", (dialect) => {
  async function setUp() {
    const batch = await testBatch(dialect);
    await batch.query("create table receipts (n integer)");
    return { ...batch, events: [] as string[], receipts: () => batch.column("select n from receipts order by n") };
  }

  it("ends its chunk, commits with it even if all is filtered or bisected, and rolls back with it", async () => {
    const { launcher, events, receipts, items } = await setUp();
    const load = step("load", { skip: { limit: 1 } })
      .read(enlisting(events))
      .process((n) => (n <= 2 ? null : n))
      .write(async (numbers, scope) => {
        if (numbers.includes(3)) throw new ValidationError("Not three.");
        if (numbers.includes(5)) throw new Error("Not now.");
        await insertItems(numbers, scope);
      });
    await failureOf(launcher.run(job("enlisting", { steps: [load] })));
    expect([await items(), await receipts(), events]).toEqual([[4], [1, 3], ["acknowledged 1", "acknowledged 3"]]);
  });

  it("takes the step back to its last commit by a conflict", async () => {
    const { launcher, events, receipts, items } = await setUp();
    const conflicts = new Set([3]);
    const reader = enlisting(events, (first) => {
      if (conflicts.delete(first)) throw new DatabaseError("conflict", undefined, "Another was first.");
    });
    await launcher.run(job("enlisting", { steps: [step("load").read(reader).write(insertItems)] }));
    expect([await items(), await receipts(), events.length]).toEqual([[1, 2, 3, 4, 5, 6], [1, 3, 5], 3]);
  });

  it("is refused by an atomic step, and by groupBy", async () => {
    const { launcher, events, items } = await setUp();
    const atomic = step("load", { atomic: true }).read(enlisting(events)).write(insertItems);
    const grouped = step("load")
      .read(enlisting(events))
      .groupBy(String)
      .flatMap((group) => group)
      .write(insertItems);
    expect((await failureOf(launcher.run(job("a", { steps: [atomic] })))).message).toContain("cannot be atomic");
    expect((await failureOf(launcher.run(job("b", { steps: [grouped] })))).message).toContain("groupBy cannot");
    expect(await items()).toEqual([]);
  });
});
