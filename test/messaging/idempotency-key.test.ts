import {
  idempotencyKey,
  iterableReader,
  job,
  ParseError,
  routingWriter,
  step,
  tasklet,
  Unreadable,
  ValidationError,
  type StepScope,
} from "batchwright";
import { describe, expect, it } from "vitest";
import { failureOf, numbers, range, testBatch } from "../support/batch.ts";

/** The keys that each name has been given. */
function ledger() {
  const keys = new Map<string, Set<string>>();
  return {
    keys,
    note: (name: string, scope: StepScope, item: unknown, purpose?: string) => {
      keys.set(name, (keys.get(name) ?? new Set()).add(idempotencyKey(scope, item, purpose)));
    },
    expectOneEach: (count: number) => {
      const all = [...keys.values()].flatMap((each) => [...each]);
      expect([keys.size, all.length, new Set(all).size]).toEqual([count, count, count]);
    },
  };
}

describe("an idempotency key", () => {
  it("stays the same through retries, skips, filters, restarts and changes of chunk size", async () => {
    const { launcher } = await testBatch("sqlite");
    const { note, expectOneEach } = ledger();
    const records = range(1, 40).map((n) => (n % 9 === 0 ? new Unreadable(new ParseError("Bad.")) : n));
    const flaky = new Set([4, 22]);
    const run = (chunkSize: number, failAt?: number) => {
      const send = (items: readonly { n: number }[], scope: StepScope) => {
        for (const item of items) note(`${item.n}`, scope, item);
        if (items.some(({ n }) => n === 13)) throw new ValidationError("Unlucky.");
        if (items.some(({ n }) => n === failAt)) throw new TypeError("Down.");
      };
      const call = step("call", { chunkSize, skip: { limit: 10 }, retry: { attempts: 2, backoff: "1ms" } })
        .read(iterableReader(() => records))
        .process(async (n, scope) => {
          note(`${n}`, scope, n);
          if (flaky.delete(n)) throw new Error("Try again.");
          return n % 5 === 0 ? null : { n };
        })
        .processChunk((items, scope) => items.map((item) => (note(`${item.n}`, scope, item), { ...item })))
        .write(routingWriter(({ n }) => (n % 2 ? "odd" : "even"), { odd: send, even: send }));
      return launcher.run(job("calls", { steps: [call] }));
    };
    await failureOf(run(7, 17));
    await failureOf(run(3, 31));
    await run(11);
    expectOneEach(36);
  });

  it("differs between the items that one record becomes", async () => {
    const { launcher } = await testBatch("sqlite");
    const { note, expectOneEach } = ledger();
    const run = (chunkSize: number, failAt?: string) => {
      const call = step("call", { chunkSize })
        .read(numbers(5))
        .flatMap((n, scope) => (note(`${n}`, scope, n), [`${n}a`, `${n}b`]))
        .process(async (part, scope) => (note(part, scope, part), part))
        .write((parts, scope) => {
          for (const part of parts) note(part, scope, part);
          if (parts.includes(failAt ?? "")) throw new Error("Down.");
        });
      return launcher.run(job("calls", { steps: [call] }));
    };
    await failureOf(run(2, "4b"));
    await run(3);
    expectOneEach(15);
  });

  it("is a UUID that differs between repositories, instances, steps and purposes", async () => {
    const { keys, note, expectOneEach } = ledger();
    for (const repository of [1, 2]) {
      const { launcher } = await testBatch("sqlite");
      for (const day of [1, 2]) {
        const call = (name: string) =>
          step(name)
            .read(numbers(1))
            .write(([n], scope) => {
              for (const purpose of ["charge", "mail"])
                note(`${repository} ${day} ${name} ${purpose}`, scope, n, purpose);
            });
        await launcher.run(job("calls", { steps: [call("one"), call("two")] }), { day });
      }
    }
    expectOneEach(16);
    for (const [key] of keys.values())
      expect(key).toMatch(/^[\da-f]{8}-[\da-f]{4}-8[\da-f]{3}-a[\da-f]{3}-[\da-f]{12}$/);
  });

  it("is refused where the item's place cannot be told", async () => {
    const { launcher } = await testBatch("sqlite");
    const writing = <Item>(items: Item[], choose: (item: Item) => unknown) =>
      step("call")
        .read(iterableReader(() => items))
        .write((given, scope) => given.map((item) => idempotencyKey(scope, choose(item))));
    const cases = [
      [writing([7, 7], (n) => n), "which of several items 7"],
      [writing([{ n: 1 }], (item) => ({ ...item })), "not a copy"],
      [tasklet("call", (scope) => idempotencyKey(scope, 1)), "scope.step.key"],
    ] as const;
    for (const [index, [call, message]] of cases.entries()) {
      expect((await failureOf(launcher.run(job(`calls ${index}`, { steps: [call] })))).message).toContain(message);
    }
  });
});
