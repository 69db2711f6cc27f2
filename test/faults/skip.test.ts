import { writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  compositeWriter,
  DatabaseError,
  iterableReader,
  job,
  ParseError,
  SkipLimitExceededError,
  step,
  tasklet,
  Unreadable,
  ValidationError,
  type ChunkStepOptions,
  type StepListener,
} from "batchwright";
import { csvReader, csvWriter, field } from "batchwright/files";
import { tableWriter } from "batchwright/sql";
import { expect, test } from "vitest";
import { z } from "zod";
import { failureOf, insertItems, numbers, range, testBatch } from "../support/batch.ts";
import { describePostgres, onEachDatabase, scratchDirectory } from "../support/databases.ts";

const EVERYTHING = { limit: Infinity, on: () => true };

onEachDatabase("skipping", (dialect) => {
  test.for(["reader", "record", "processor", "writer", "chunk listener"])(
    "an error that the policy does not name, from the %s, fails the step at once and loses nothing",
    async (place) => {
      const { launcher, items } = await testBatch(dialect);
      const error = new TypeError("Not the record's fault.");
      let [isBroken, writes, chunks] = [true, 0, 0];
      const breaks = (here: string, n: number) => isBroken && here === place && n === 3;
      const pass = (here: string, n: number) => {
        if (breaks(here, n)) throw error;
        return n;
      };
      const listeners = [{ beforeChunk: () => pass("chunk listener", ++chunks * 2 - 1) }];
      const load = step("load", { chunkSize: 2, skip: { limit: 10, on: [ValidationError] }, listeners })
        .read(
          iterableReader(function* () {
            for (const n of range(1, 6)) yield breaks("record", n) ? new Unreadable(error) : pass("reader", n);
          }),
        )
        .process((n) => pass("processor", n))
        .write(async (chunk, scope) => {
          writes++;
          for (const n of chunk) await insertItems([pass("writer", n)], scope);
        });

      const { cause, execution } = await failureOf(launcher.run(job("j", { steps: [load] })));

      expect(cause).toBe(error);
      expect(execution.steps[0]).toMatchObject({ read: 2, written: 2, skipped: { read: 0, process: 0, write: 0 } });
      expect(writes).toBe(place === "writer" ? 2 : 1);
      isBroken = false;
      await launcher.run(job("j", { steps: [load] }));
      expect(await items()).toEqual(range(1, 6));
    },
  );

  test("processes each item once, and hands it to the writer unspoilt after a rollback", async () => {
    const { launcher, items, explorer } = await testBatch(dialect);
    const processed: number[] = [];
    const refusal = new ValidationError("Three is refused.");
    const skips: unknown[] = [];
    const load = step("load", { skip: { limit: 1 }, listeners: [{ onSkip: ({ error }) => skips.push(error) }] })
      .read(numbers(5))
      .process((n): { n: number; audited?: boolean } => (processed.push(n), { n }))
      .write(async (chunk, { tx }) => {
        for (const item of chunk) {
          if (!item.audited) await tx.sql`insert into items values (${(item.n *= 10)})`;
          item.audited = true;
          if (item.n === 30) throw refusal;
        }
      });

    const { instance } = await launcher.run(job("j", { steps: [load] }));

    expect(processed).toEqual(range(1, 5));
    expect(await items()).toEqual([10, 20, 40, 50]);
    expect(skips).toEqual([refusal]);
    const [reject] = (await explorer.rejects(instance.id)).items;
    expect(reject).toMatchObject({ step: "load", phase: "write", error: "Three is refused.", line: 3 });
    expect(reject?.item).toEqual({ n: 3 });
  });

  test("counts each item once, however often its chunk was tried", async () => {
    const { launcher, query } = await testBatch(dialect);
    await query("create table target (n integer check (n <> 17))");
    const load = step("load", { chunkSize: 30, skip: { limit: 1 } })
      .read(numbers(30))
      .process((n) => (n % 3 === 0 ? null : { n }))
      .write(tableWriter("target"));

    const { steps } = await launcher.run(job("j", { steps: [load] }));

    expect(steps[0]).toMatchObject({ read: 30, filtered: 10, written: 19, skipped: { write: 1 }, commits: 1 });
  });

  test("finds one bad item in a thousand with some twenty writes and one commit", async () => {
    const { launcher, query, column } = await testBatch(dialect);
    await query("create table target (n integer check (n <> 618))");
    let writes = 0;
    const load = step("load", { skip: { limit: 1 }, listeners: [{ beforeWrite: () => writes++ }] })
      .read(numbers(1000))
      .process((n) => ({ n }))
      .write(tableWriter("target"));

    const { steps } = await launcher.run(job("j", { steps: [load] }));

    expect(await column("select count(*) from target")).toEqual([999]);
    expect(steps[0]).toMatchObject({ written: 999, skipped: { write: 1 }, commits: 1 });
    expect(writes).toBeLessThanOrEqual(21);
  });

  test("skips nothing where items fail only in each other's company", async () => {
    const { launcher, items } = await testBatch(dialect);
    const load = step("load", { skip: { limit: 0 } })
      .read(numbers(8))
      .write(async (chunk, scope) => {
        await insertItems(chunk, scope);
        if (chunk.includes(3) && chunk.includes(4)) throw new ValidationError("Not in one statement.");
      });

    await launcher.run(job("j", { steps: [load] }));

    expect(await items()).toEqual(range(1, 8));
  });

  test("by default takes parse, validation and schema errors, also as causes, and no others", async () => {
    const { launcher, explorer } = await testBatch(dialect);
    const errors = [
      new ParseError("a"),
      new Error("b", { cause: new ValidationError("c") }),
      z.string().safeParse(1).error,
      new RangeError("d"),
    ];
    const load = step("load", { chunkSize: 1, skip: { limit: 10 } })
      .read(numbers(4))
      .process((n) => Promise.reject<number>(errors[n - 1]))
      .write(insertItems);

    const { cause, execution } = await failureOf(launcher.run(job("j", { steps: [load] })));

    expect(cause).toBe(errors[3]);
    expect((await explorer.rejects(execution.instance.id)).items.map(({ line }) => line)).toEqual([1, 2, 3]);
  });

  test.for<[string, NonNullable<ChunkStepOptions["skip"]>["on"]]>([
    ["a class", RangeError],
    ["a list of classes", [SyntaxError, RangeError]],
    ["a predicate", (error) => error instanceof Error && error.message === "Out of range."],
  ])("`on` takes %s, in place of the default", async ([, on]) => {
    const { launcher } = await testBatch(dialect);
    const load = step("load", { chunkSize: 1, skip: { limit: 10, on } })
      .read(numbers(2))
      .process((n) => Promise.reject<number>(n === 1 ? new RangeError("Out of range.") : new ValidationError("No.")))
      .write(insertItems);

    const { cause, execution } = await failureOf(launcher.run(job("j", { steps: [load] })));

    expect(cause).toBeInstanceOf(ValidationError);
    expect(execution.steps[0]?.skipped.process).toBe(1);
  });

  const coded = (code: string) => Object.assign(new Error(code), { code });
  test.for<[string, Parameters<typeof tasklet>[1]]>([
    ["a missing column", ({ tx }) => tx.sql`insert into items (missing) values (1)`],
    ["a missing table", ({ tx }) => tx.sql`insert into missing values (1)`],
    ["a full disk", () => Promise.reject(coded("ENOSPC"))],
    ["a lost connection", () => Promise.reject(new TypeError("fetch failed", { cause: coded("ECONNRESET") }))],
    ["a commit by hand", ({ tx }) => tx.sql`commit`],
  ])("never takes %s for a bad record, whatever `on` says", async ([, write]) => {
    const { launcher } = await testBatch(dialect);
    let writes = 0;
    const load = step("load", { skip: EVERYTHING })
      .read(numbers(4))
      .write((_items, scope) => (writes++, write(scope)));

    const { execution } = await failureOf(launcher.run(job("j", { steps: [load] })));

    expect(execution.steps[0]).toMatchObject({ status: "FAILED", read: 0, skipped: { write: 0 } });
    expect(writes).toBe(1);
  });

  test("never skips a reader that cannot advance", async () => {
    const { launcher } = await testBatch(dialect);
    const error = new ParseError("The rest of the input makes no sense.");
    const load = step("load", { skip: EVERYTHING })
      .read<number>({ open: () => ({ read: () => Promise.reject(error), position: () => 0 }) })
      .write(insertItems);

    const { cause, execution } = await failureOf(launcher.run(job("j", { steps: [load] })));

    expect(cause).toBe(error);
    expect(execution.failures).toMatchObject([{ phase: "read" }]);
  });

  test("skips what a trigger refuses only if `on` says so", async () => {
    const { launcher, query, items } = await testBatch(dialect);
    if (dialect === "postgres") {
      await query("create function refuse() returns trigger language plpgsql as $$ begin raise 'refused'; end $$");
    }
    const action = {
      sqlite: "when (new.n = 2) begin select raise(abort, 'refused'); end",
      postgres: "when (new.n = 2) execute function refuse()",
      mysql: "if new.n = 2 then signal sqlstate '45000' set message_text = 'refused'; end if",
    };
    await query(`create trigger refuse before insert on items for each row ${action[dialect]}`);
    const load = (on?: typeof DatabaseError) =>
      job("j", {
        steps: [
          step("load", { skip: { limit: 1, on } })
            .read(numbers(3))
            .write(insertItems),
        ],
      });

    expect((await failureOf(launcher.run(load()))).cause).toMatchObject({ kind: "raised" });
    await launcher.run(load(DatabaseError));
    expect(await items()).toEqual([1, 3]);
  });

  test("skips a refused row although a skip listener's statement is the one that sends it", async () => {
    const { launcher, query, items } = await testBatch(dialect);
    await query("create table target (n integer check (n <> 3))");
    const logger: StepListener = { onSkip: ({ origin }, { tx }) => tx.sql`insert into items values (${origin?.line})` };
    const load = step("load", { skip: { limit: 2 }, listeners: [logger] })
      .read(iterableReader(() => [new Unreadable(new ParseError("No.")), { n: 2 }, { n: 3 }]))
      .write(tableWriter("target"));

    await launcher.run(job("j", { steps: [load] }));

    expect(await items()).toEqual([1, 3]);
  });

  test("names the record that goes past the limit, and those rolled back with it", async () => {
    const { launcher, explorer } = await testBatch(dialect);
    const load = step("load", { chunkSize: 4, skip: { limit: 2 } })
      .read(numbers(8))
      .validate(z.number().refine((n) => ![2, 5, 7].includes(n), "is unlucky"))
      .write(insertItems);

    const { cause, execution } = await failureOf(launcher.run(job("j", { steps: [load] })));

    expect(cause).toBeInstanceOf(SkipLimitExceededError);
    expect(execution.failures).toMatchObject([
      { phase: "process", item: "7", origin: { line: 7 }, message: expect.stringContaining("iterable:5: is unlucky") },
    ]);
    expect((await explorer.rejects(execution.instance.id)).items).toMatchObject([{ line: 2 }]);
  });

  test("reports a malformed row of a file with a byte-order mark once, across a restart", async () => {
    const { launcher, items, explorer } = await testBatch(dialect);
    const path = join(scratchDirectory(), "people.csv");
    writeFileSync(path, "\uFEFFid,name\n1,Åsa\n2,Bo,extra\n3,Cy\n4,Di\n5,Ed\n");
    const load = (failsAt: number) =>
      step("load", { chunkSize: 3, skip: { limit: 1 } })
        .read(csvReader(path, { fields: { id: field.integer(), name: field.text() } }))
        .process(async ({ id }) => (id === failsAt ? Promise.reject(new Error("Down.")) : id))
        .write(insertItems);

    await failureOf(launcher.run(job("j", { steps: [load(5)] })));
    const { instance, steps } = await launcher.run(job("j", { steps: [load(0)] }));

    expect(await items()).toEqual([1, 3, 4, 5]);
    expect(steps[0]).toMatchObject({ read: 2, skipped: { read: 0 } });
    expect((await explorer.rejects(instance.id)).items).toMatchObject([
      { phase: "read", source: path, line: 3, raw: "2,Bo,extra", header: "id,name", item: null },
    ]);
  });

  test("stores a reject whose item and message no database would take as they are", async () => {
    const { launcher, explorer } = await testBatch(dialect);
    const circle: Record<string, unknown> = {};
    circle.self = circle;
    const load = step("load", { skip: { limit: 2 } })
      .read(iterableReader(() => [{ big: 2n ** 70n, text: "a\0b\uD800" }, circle]))
      .write(() => Promise.reject(new ValidationError("x\0y postgres://me:secret@host/db")));

    const { instance } = await launcher.run(job("j", { steps: [load] }));

    expect((await explorer.rejects(instance.id)).items).toMatchObject([
      { item: { big: "1180591620717411303424", text: "a\0b\uD800" }, error: "x\uFFFDy postgres://me:***@host/db" },
      { item: expect.stringContaining("no JSON form") },
    ]);
  });
});

describePostgres("skipping on PostgreSQL, with deferred constraints", () => {
  test.for(["a table", "a table and a file", "a table, atomically"])(
    "finds the row that breaks a deferred constraint in %s",
    async (target) => {
      const { launcher, query, column, explorer } = await testBatch("postgres");
      await query("create table parents (n integer primary key)");
      await query("insert into parents values (1), (2), (4), (5)");
      await query("create table children (n integer references parents deferrable initially deferred)");
      const table = tableWriter("children");
      const load = step("load", { chunkSize: 4, skip: { limit: 2 }, atomic: target.includes("atomically") })
        .read(numbers(6))
        .process((n) => ({ n }))
        .write(
          target.includes("file") ? compositeWriter([table, csvWriter(join(scratchDirectory(), "o.csv"))]) : table,
        );

      const { instance } = await launcher.run(job("j", { steps: [load] }));

      expect(await column("select n from children order by n")).toEqual([1, 2, 4, 5]);
      expect((await explorer.rejects(instance.id)).items.map(({ item }) => item)).toEqual([{ n: 3 }, { n: 6 }]);
    },
  );

  test("keeps a constraint deferred within an item while it looks for a bad one", async () => {
    const { launcher, query, column } = await testBatch("postgres");
    await query("create table parents (n integer primary key)");
    await query("create table children (n integer references parents deferrable initially deferred)");
    const load = step("load", { skip: { limit: 1 } })
      .read(numbers(5))
      .write(async (chunk, { tx }) => {
        for (const n of chunk) {
          await tx.sql`insert into children values (${n})`;
          if (n !== 2) await tx.sql`insert into parents values (${n})`;
        }
      });

    await launcher.run(job("j", { steps: [load] }));

    expect(await column("select n from children order by n")).toEqual([1, 3, 4, 5]);
  });
});

test("a deferred foreign key on SQLite, which only a commit checks, fails the step and names the lines", async () => {
  const { launcher, query, column } = await testBatch("sqlite");
  await query("create table parents (n integer primary key)");
  await query("insert into parents values (1), (2), (4)");
  await query("create table children (n integer references parents deferrable initially deferred)");
  const load = step("load", { chunkSize: 2, skip: { limit: 2 } })
    .read(numbers(4))
    .process((n) => ({ n }))
    .write(tableWriter("children"));

  const { message } = await failureOf(launcher.run(job("j", { steps: [load] })));

  expect(message).toContain("iterable:3-4: FOREIGN KEY constraint failed");
  expect(await column("select n from children order by n")).toEqual([1, 2]);
});
