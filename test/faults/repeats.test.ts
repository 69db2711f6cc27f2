import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import {
  compositeWriter,
  DatabaseError,
  iterableReader,
  job,
  JobLauncher,
  openRepository,
  routingWriter,
  step,
  tasklet,
  ValidationError,
} from "batchwright";
import { jsonLinesWriter } from "batchwright/files";
import { atLeastOnce, database, tableWriter } from "batchwright/sql";
import { describe, expect, test } from "vitest";
import { failureOf, insertItems, numbers, range, testBatch } from "../support/batch.ts";
import { onEachServer, scratchDirectory } from "../support/databases.ts";
import { faultyProxy, textOf } from "../support/faulty-proxy.ts";

const retry = { attempts: 2, backoff: "0ms" };
const only = (one) => job("j", { steps: [one] });
const deadlock = () => new DatabaseError("conflict", undefined, "Deadlock.");

/** True the first time that it is asked about each key. */
function firstTimes() {
  const seen = new Set();
  return (key = "") => seen.size < seen.add(key).size;
}

class Vault {
  #cents = 1;
  get cents() {
    return this.#cents;
  }
}

onEachServer("a processor is called once", (dialect) => {
  test.each(["dropped", "unanswered"])("when a commit is %s with later chunks already in a file", async (mishap) => {
    const { url } = await testBatch(dialect);
    const isFirst = firstTimes();
    const proxy = await faultyProxy(url, (sent) => (/"read":20,/.test(textOf(sent)) && isFirst() ? mishap : undefined));
    await using repository = await openRepository(proxy.url);
    const path = join(scratchDirectory(), "out.jsonl");
    const isNew = firstTimes();
    const distinct = step("distinct", { chunkSize: 10 })
      .read(numbers(90))
      .process((n) => (isNew(n) ? n : null))
      .write(jsonLinesWriter(path));

    await new JobLauncher(repository, { log() {} }).run(only(distinct));

    expect([isFirst(), readFileSync(path, "utf8")]).toEqual([false, `${range(1, 90).join("\n")}\n`]);
  });

  test("and sees earlier chunks' rows through scope.database when its first promise comes late", async () => {
    const { launcher } = await testBatch(dialect);
    const counts = [];
    const lookUp = async (database) => counts.push(Number((await database.sql`select count(*) as n from items`)[0].n));
    const load = step("load", { chunkSize: 100 })
      .read(numbers(500))
      .process((n, { database }) => (n === 301 || n === 401 ? lookUp(database).then(() => ({ n })) : { n }))
      .write(tableWriter("items"));

    await launcher.run(only(load));

    expect(counts).toEqual([300, 400]);
  });
});

describe("a repeat", () => {
  test("in an atomic step is left to a new execution", async () => {
    const { launcher, items } = await testBatch("sqlite");
    const isFirst = firstTimes();
    const load = step("load", { atomic: true, chunkSize: 2 })
      .read(numbers(6))
      .write(async (chunk, scope) => {
        await insertItems(chunk, scope);
        if (chunk.includes(5) && isFirst()) throw deadlock();
      });

    expect((await failureOf(launcher.run(only(load)))).message).toMatch(
      /atomic step was lost: Deadlock.*run the job again/,
    );
    expect(await items()).toEqual([]);
    await launcher.run(only(load));
    expect(await items()).toEqual(range(1, 6));
  });

  test("keeps the order of an item's keys, and drops what an error hook did to it", async () => {
    const { launcher } = await testBatch("sqlite");
    const [isFirst, seen] = [firstTimes(), []];
    const listeners = [{ onWriteError: (_, [item]) => (item.card = "***") }];
    const load = step("load", { retry, listeners })
      .read(iterableReader(() => [{ id: 1, card: "4111", link: new URL("https://a.example/") }]))
      .write(([item]) => {
        seen.push(JSON.stringify(item));
        delete item.id;
        item.link.pathname += "more";
        if (isFirst()) throw new Error("Not yet.");
      });

    await launcher.run(only(load));

    expect(seen).toEqual(Array(2).fill('{"id":1,"card":"4111","link":"https://a.example/"}'));
  });

  test.each([
    ["private fields", () => new Vault(), /instance of Vault has private state/],
    ["an iterator", () => [1].values(), /has private state/],
    ["a chain past the limit", () => range(1, 1100).reduce((next) => ({ next }), {}), /more than 1000 deep/],
  ])("is refused for an item with %s, which without one is written", async (_, make, message) => {
    const { launcher } = await testBatch("sqlite");
    let calls = 0;
    const load = step("load")
      .read(numbers(1))
      .process(() => ({ value: make() }))
      .write(() => ++calls === 1 && Promise.reject(deadlock()));

    const { execution } = await failureOf(launcher.run(only(load)));

    expect(execution.steps[0].failures).toMatchObject([
      { code: "CANNOT_REPEAT", message: expect.stringMatching(message) },
    ]);
    expect([calls, (await launcher.run(only(load))).status]).toEqual([1, "COMPLETED"]);
  });

  test("takes a frozen instance for a value that never changes", async () => {
    const { launcher } = await testBatch("sqlite");
    const [isFirst, written] = [firstTimes(), []];
    const load = step("load")
      .read(numbers(1))
      .process(() => ({ vault: Object.freeze(new Vault()) }))
      .write(([{ vault }]) => (isFirst() ? Promise.reject(deadlock()) : written.push(vault.cents)));

    await launcher.run(only(load));

    expect(written).toEqual([1]);
  });

  test("is refused if an object that concurrent calls share has changed", async () => {
    const { launcher } = await testBatch("sqlite");
    const [order, isFirst] = [{ total: 0 }, firstTimes()];
    const load = step("load", { concurrency: 3, retry })
      .read(iterableReader(() => range(1, 3).map((id) => ({ id, order }))))
      .process(async (line) => {
        line.order.total++;
        await nextTurn();
        if (line.id === 2 && isFirst()) throw new Error("Not yet.");
        return line;
      })
      .write(() => {});

    expect((await failureOf(launcher.run(only(load)))).message).toMatch(/shares with work running at the same time/);
  });

  test("records a large table that never changes only at first, and refuses if it then does change", async () => {
    const { launcher } = await testBatch("sqlite");
    let looks = 0;
    const table = {
      rates: range(1, 100_000),
      get size() {
        return (looks++, 1);
      },
    };
    const isFirst = firstTimes();
    const load = step("load", { retry })
      .read({
        open: (at = 0) => ({
          position: () => at,
          read: () => (at++ ? null : { bytes: 1, records: range(1, 900).map((id) => ({ id, table })) }),
        }),
      })
      .process(({ id }) => {
        if (id === 900) table.rates[0]++;
        if (id >= 899 && isFirst(id)) throw new Error("Not yet.");
        return id;
      })
      .write(() => {});

    const { execution } = await failureOf(launcher.run(only(load)));

    expect(execution.steps[0].failures).toMatchObject([{ message: expect.stringContaining("a large object") }]);
    expect([isFirst(899), looks < 100]).toEqual([false, true]);
  });

  test("undoes a change to a large object of the context, however often that changes", async () => {
    const { launcher } = await testBatch("sqlite");
    const listeners = [{ beforeStep: ({ context }) => context.set("sums", Array(30_000).fill(0)) }];
    const load = step("load", { skip: { limit: 1 }, listeners })
      .read(numbers(400))
      .process((n, { context }) => {
        context.get("sums")[0]++;
        if (n === 399) throw new ValidationError("Bad.");
        return n;
      })
      .write(() => {});

    expect((await launcher.run(only(load))).steps[0].context.get("sums")[0]).toBe(399);
  });

  test("of a tasklet keeps references into the contexts good", async () => {
    const { launcher } = await testBatch("sqlite");
    const [totals, isFirst] = [{ sum: 0 }, firstTimes()];
    const listeners = [{ beforeStep: ({ jobContext }) => jobContext.set("totals", totals) }];
    const adding = tasklet("add", () => ((totals.sum += 5), isFirst() && Promise.reject(deadlock())), { listeners });

    expect((await launcher.run(only(adding))).context.get("totals")).toEqual({ sum: 5 });
  });
});

describe("the contexts", () => {
  test.each([
    ["a generator that holds one of their objects", (stats) => stats.read++],
    ["a reader that changes one in place", (_, { context }) => context.get("stats").read++],
  ])("commit with their own chunk what is counted by %s", async (_, count) => {
    const { launcher } = await testBatch("sqlite");
    const stats = { read: 0 };
    const reader = {
      open: (at = 0, scope) => ({ position: () => at, read: () => (count(stats, scope), { records: [++at] }) }),
    };
    const load = step("load", {
      chunkSize: 2,
      listeners: [{ beforeStep: ({ context }) => context.set("stats", stats) }],
    })
      .read(reader)
      .write(async ([first]) => {
        await sleep(5);
        if (first === 7) throw new Error("Enough.");
      });

    const { execution } = await failureOf(launcher.run(only(load)));

    expect(execution.steps[0].context.get("stats")).toEqual({ read: 6 });
  });

  test("cannot be changed by a concurrent processor through a reference that it was left", async () => {
    const { launcher, items } = await testBatch("sqlite");
    const totals = { sum: 0 };
    const load = step("load", {
      concurrency: 2,
      listeners: [{ beforeStep: ({ context }) => context.set("totals", totals) }],
    })
      .read(numbers(4))
      .process(async (n) => ((totals.sum += n), n))
      .write(insertItems);

    expect((await failureOf(launcher.run(only(load)))).message).toMatch(/changed "totals" in context/);
    expect(await items()).toEqual([]);
  });
});

describe("an object that items share", () => {
  const writers = {
    "a deadlock": (write) => {
      const isFirst = firstTimes();
      return (items) =>
        sleep(5).then(() => (items[0].id === 21 && isFirst() ? Promise.reject(deadlock()) : write(items)));
    },
    "a composite writer": (write) => compositeWriter([() => sleep(5), write]),
  };

  test.each(Object.keys(writers))("keeps what the reader does to it, through %s", async (way) => {
    const { launcher } = await testBatch("sqlite");
    const [account, written] = [{ lines: 0 }, []];
    function* lines() {
      for (const id of range(1, 50)) yield { id, line: ++account.lines, account };
    }
    const load = step("load", { chunkSize: 10 })
      .read(iterableReader(lines))
      .write(writers[way]((items) => written.push(...items.map(({ line }) => line))));

    await launcher.run(only(load));

    expect(written).toEqual(range(1, 50));
  });

  test.each(Object.keys(writers))("keeps what concurrent processors do to it, through %s", async (way) => {
    const { launcher } = await testBatch("sqlite");
    const [merchant, written] = [{ invoices: 0 }, []];
    const load = step("load", { chunkSize: 10, concurrency: 4 })
      .read(numbers(100))
      .process(async (id) => ({ id: await sleep(1, id), invoice: ++merchant.invoices, merchant }))
      .write(writers[way]((items) => written.push(...items.map(({ invoice }) => invoice))));

    await launcher.run(only(load));

    expect(written.toSorted((a, b) => a - b)).toEqual(range(1, 100));
  });

  test("is written again by a built-in writer as it was, whatever later chunks would make of it", async () => {
    const { launcher } = await testBatch("sqlite");
    const [account, isFirst, committed] = [{ balance: 0 }, firstTimes(), []];
    let balance;
    const writer = {
      pipelined: true,
      write: (items, { tx }) => {
        const seen = (balance = items[0].account.balance);
        tx.onCommit(() => void committed.push(seen));
      },
      flush: () => sleep(5, balance).then((seen) => (seen === 20 && isFirst() ? Promise.reject(deadlock()) : seen)),
    };
    const load = step("load", { chunkSize: 10 })
      .read(numbers(40))
      .process(() => (account.balance++, { account }))
      .write({ open: () => writer });

    await launcher.run(only(load));

    expect(committed).toEqual([10, 20, 30, 40]);
  });

  test("keeps the changes of one of several writers, and cannot be changed by two", async () => {
    const { launcher } = await testBatch("sqlite");
    const book = { total: 0 };
    const post = (items) => items.forEach((item) => item.book.total++);
    const jobOf = (name, writers) =>
      job(name, {
        steps: [
          step("s", { chunkSize: 2 })
            .read(numbers(6))
            .process(() => ({ book }))
            .write(compositeWriter(writers)),
        ],
      });

    await launcher.run(jobOf("one", [post, () => {}]));

    expect(book.total).toBe(6);
    expect((await failureOf(launcher.run(jobOf("two", [post, post])))).message).toMatch(/two of them change an object/);
  });
});

test("a reader keeps its count in the context when a read outlasts commitAfter and a write is repeated", async () => {
  const { launcher } = await testBatch("sqlite");
  const isFirst = firstTimes();
  const reader = {
    open(at = 0, { context }) {
      const stats = { read: 0 };
      context.set("stats", stats);
      const read = () => sleep(8).then(() => (at < 6 ? (stats.read++, { records: [++at] }) : null));
      return { position: () => at, read };
    },
  };
  const load = step("load", { commitAfter: "2ms", retry })
    .read(reader)
    .write(([n]) => sleep(20).then(() => n > 1 && isFirst() && Promise.reject(new Error("Not yet."))));

  expect((await launcher.run(only(load))).steps[0].context.get("stats")).toEqual({ read: 6 });
});

describe("writers side by side", () => {
  test("are each given the items and their list as the processor left them", async () => {
    const { launcher } = await testBatch("sqlite");
    const seen = [];
    const greedy = (orders) => {
      seen.push(JSON.stringify(orders));
      for (const order of orders.splice(0)) order.lines.push("fee");
    };
    const load = step("load")
      .read(iterableReader(() => [{ lines: [1] }, { lines: [2] }]))
      .write(compositeWriter([greedy, greedy, routingWriter(() => "all", { all: greedy })]));

    await launcher.run(only(load));

    expect(seen).toEqual(Array(3).fill('[{"lines":[1]},{"lines":[2]}]'));
  });
});

describe("an async callback on a chunk's items", () => {
  const ways = {
    forEach: (items, send) => items.forEach(send),
    map: (items, send) => void items.map(send),
    "forEach after filter and map": (items, send) => items.filter(Boolean).map(Number).forEach(send),
  };

  test.each(Object.keys(ways))("is waited for before the commit: %s", async (way) => {
    const { launcher } = await testBatch("sqlite");
    const [sent, atCommits] = [[], []];
    const load = step("load", { chunkSize: 2, listeners: [{ afterChunk: () => atCommits.push(sent.length) }] })
      .read(numbers(6))
      .write((items) => ways[way](items, async (n) => sent.push(await sleep(10, n))));

    await launcher.run(only(load));

    expect(atCommits).toEqual([2, 4, 6]);
  });

  test.each(Object.keys(ways))("fails its chunk if it fails: %s", async (way) => {
    const { launcher } = await testBatch("sqlite");
    const send = async (n) => (await sleep(5, n)) === 3 && Promise.reject(new Error("Three."));
    const load = step("load", { chunkSize: 2 })
      .read(numbers(6))
      .write(compositeWriter([(items) => ways[way](items, send), () => {}]));

    const { execution } = await failureOf(launcher.run(only(load)));

    expect(execution.steps).toMatchObject([{ written: 2, failures: [{ message: "Three." }] }]);
  });

  test("is refused if it comes to tx, in any chunk", async () => {
    const { launcher, items } = await testBatch("sqlite");
    const load = step("load", { chunkSize: 2 })
      .read(numbers(6))
      .write((chunk, scope) => {
        if (chunk[0] < 5) return insertItems(chunk, scope);
        // oxlint-disable-next-line typescript/no-misused-promises -- This is the mistake under test.
        return chunk.forEach(async (n) => insertItems([await sleep(20, n)], scope));
      });

    expect((await failureOf(launcher.run(only(load)))).message).toMatch(/was not awaited/);
    expect(await items()).toEqual(range(1, 4));
  });

  test("may fail where the writer has handled that", async () => {
    const { launcher } = await testBatch("sqlite");
    const load = step("load")
      .read(numbers(3))
      .write((items) => Promise.allSettled(items.map(async () => Promise.reject(new Error("Optional.")))));

    expect((await launcher.run(only(load))).steps).toMatchObject([{ written: 3 }]);
  });

  test("ends before its items are restored for a repeat", async () => {
    const { launcher } = await testBatch("sqlite");
    const [isFirst, orders] = [firstTimes(), [{ fee: 0 }, { fee: 0 }]];
    const charge = async (order, at) => {
      if (at === 0 && isFirst()) throw new Error("Not yet.");
      await sleep(20);
      order.fee += 5;
    };
    const load = step("load", { retry })
      .read(iterableReader(() => orders))
      .write((items) => Promise.all(items.map(charge)));

    await launcher.run(only(load));

    expect(orders).toEqual([{ fee: 5 }, { fee: 5 }]);
  });

  test.each([
    ["is left running", (all) => (all.forEach(async (item) => (item.n = await sleep(10, 7))), all), /still running/],
    ["gives the results", (all) => all.map(async (item) => item), /Promise.all/],
  ])("is refused in processChunk if it %s", async (_, process, message) => {
    const { launcher, items } = await testBatch("sqlite");
    const load = step("load")
      .read(iterableReader(() => [{ n: 1 }]))
      .processChunk(process)
      .write(tableWriter("items"));

    expect((await failureOf(launcher.run(only(load)))).message).toMatch(message);
    expect(await items()).toEqual([]);
  });

  test("is waited for inside atLeastOnce", async () => {
    const [{ launcher }, other] = [await testBatch("sqlite"), await testBatch("sqlite")];
    const write = (chunk, scope) => ways.forEach(chunk, async (n) => insertItems([await sleep(5, n)], scope));

    await launcher.run(
      only(
        step("load")
          .read(numbers(3))
          .write(atLeastOnce(write, { database: database(other.url) })),
      ),
    );

    expect(await other.items()).toEqual(range(1, 3));
  });
});

test("a chunk ends at its size in bytes, whatever reader it comes from", async () => {
  const { launcher } = await testBatch("sqlite");
  const [body, sizes] = [Buffer.alloc(2 ** 20), []];
  const reader = {
    open: (at = 0) => ({ position: () => at, read: () => (at++ < 70 ? { records: [body.subarray()] } : null) }),
  };

  await launcher.run(
    only(
      step("load")
        .read(reader)
        .write((items) => sizes.push(items.length)),
    ),
  );

  expect(sizes).toEqual([32, 32, 6]);
});

describe("a rate limit", () => {
  const rateLimit = { calls: 1, per: "1h" };

  test("is refused where no call would count towards it", async () => {
    const { launcher } = await testBatch("sqlite");
    const load = step("load", { rateLimit }).read(numbers(3)).write(insertItems);

    await expect(launcher.run(only(load))).rejects.toThrow(/rateLimit counts the calls of process/);
  });

  test.each([1, 3])("does not hold up a stop, with concurrency %i", async (concurrency) => {
    const { launcher, operator } = await testBatch("sqlite", { lease: "1s" });
    const load = step("load", { concurrency, rateLimit: { ...rateLimit }, skip: { limit: 9, on: () => true } })
      .read(numbers(3))
      .process((n, { step: { executionId } }) => operator.stop(executionId).then(() => n))
      .write(insertItems);

    const { execution } = await failureOf(launcher.run(only(load)));

    expect(execution).toMatchObject({ status: "STOPPED", steps: [{ skipped: { process: 0 } }] });
  });
});

test("a chunk that its processor has made large reaches a built-in writer in parts, and commits as one", async () => {
  const { launcher } = await testBatch("sqlite");
  const [body, sizes] = ["x".repeat(2 ** 20), []];
  const load = step("load")
    .read(numbers(90))
    .process(() => body)
    .write({ open: () => ({ pipelined: true, write: (items) => sizes.push(items.length) }) });

  const { steps } = await launcher.run(only(load));

  expect([sizes, steps[0].commits]).toEqual([[32, 32, 26], 1]);
});
