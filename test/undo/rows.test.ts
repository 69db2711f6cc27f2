import { iterableReader, step, tasklet } from "batchwright";
import { tableWriter } from "batchwright/sql";
import fc from "fast-check";
import { expect, it, vi } from "vitest";
import { COLUMN_TYPES, on, POSTGRES_TYPES } from "../sql/column-types.ts";
import { failureOf, range } from "../support/batch.ts";
import { describePostgres, onEachDatabase } from "../support/databases.ts";
import { testUndo, undoable, writing } from "./support.ts";

onEachDatabase("an undo of rows", (dialect) => {
  it("lists conflicts before it touches anything, and skips them only if told to", async () => {
    const { launcher, operator, explorer, query, accounts, undo } = await testUndo(dialect);
    const posting = undoable([
      writing(
        "insert",
        "accounts",
        [3, 4, 5].map((id) => ({ id, cents: 1 })),
      ),
      writing(
        "upsert",
        "accounts",
        [1, 3, 6].map((id) => ({ id, cents: 2 })),
      ),
      writing("delete", "accounts", [{ id: 2 }, { id: 9 }]),
    ]);
    const { id } = await launcher.run(posting);
    expect(await operator.previewUndo(posting, id)).toMatchObject({
      tables: [{ table: "accounts", deletes: 4, restores: 2, inserts: 1 }],
      conflictCount: 0,
    });

    await query("update accounts set cents = 1 where id = 3");
    await query("update accounts set cents = -1 where id = 4");
    await query("delete from accounts where id = 1");
    await query("insert into accounts values (2, 20)");
    expect((await operator.previewUndo(posting, id)).conflicts.map(({ key, reason }) => `${key} ${reason}`)).toEqual([
      "id = 2 has been inserted again since",
      "id = 3 has been changed since",
      "id = 1 has been deleted since",
      "id = 4 has been changed since",
    ]);
    await expect(undo(posting, id)).rejects.toThrow(/nothing has been undone\. The row of accounts with id = 2 has/);
    expect(await accounts()).toBe("2:20 3:1 4:-1 5:1 6:2");
    expect(await explorer.execution(id)).toMatchObject({ status: "COMPLETED" });

    // Row 3 is as the first step left it, but somebody else has made it so.
    const undone = await undo(posting, id, { skipConflicts: true });
    expect(await accounts()).toBe("2:20 3:1 4:-1");
    expect(undone.steps.reduce((sum, { skipped }) => sum + skipped.write, 0)).toBe(5);
  });

  it("checks each row again in its own transaction, and goes on once the conflict is settled", async () => {
    const { launcher, query, accounts, undo } = await testUndo(dialect);
    const meddle = vi.fn(() => query("update accounts set cents = 99 where id = 1"));
    const posting = undoable([
      writing(
        "update",
        "accounts",
        [1, 2].map((id) => ({ id, cents: 5 })),
      ),
      step("last", { undo: meddle })
        .read(iterableReader(() => [1]))
        .write(() => {}),
    ]);
    const { id } = await launcher.run(posting);
    expect((await failureOf(undo(posting, id))).message).toMatch(
      /The row of accounts with id = 1 has been changed since/,
    );
    expect(await accounts()).toBe("1:99 2:5");
    await expect(launcher.run(posting)).rejects.toThrow(
      `is being undone. If that has been interrupted, finish it with: batchwright undo ${id}`,
    );

    await query("update accounts set cents = 5 where id = 1");
    await undo(posting, id);
    expect([await accounts(), meddle.mock.calls.length]).toEqual(["1:10 2:20", 1]);
  });

  it("takes back chunks that are larger than an entry, whose rows a later run has written and given back", async () => {
    const { launcher, operator, query, accounts, undo } = await testUndo(dialect);
    const rows = (cents: number) => range(3, 2502).map((id) => ({ id, cents }));
    const load = step("load", { chunkSize: 1500 })
      .read(iterableReader(() => rows(1)))
      .write(tableWriter("accounts"));
    const [loading, touching] = [
      undoable([load]),
      undoable([writing("upsert", "accounts", [rows(1)[0]!, rows(2)[1]!])]),
    ];
    const [loaded, touched] = [await launcher.run(loading, { n: 1 }), await launcher.run(touching, { n: 2 })];
    await query("update accounts set cents = 3 where id = 2000");
    await undo(touching, touched.id);
    expect(await operator.previewUndo(loading, loaded.id)).toMatchObject({
      tables: [{ deletes: 2499 }],
      conflicts: [{ key: "id = 2000" }],
    });
    await undo(loading, loaded.id, { skipConflicts: true });
    expect(await accounts()).toBe("1:10 2:20 2000:3");
  });

  it("restores every kind of value exactly", async () => {
    const { launcher, query, undo } = await testUndo(dialect);
    if (dialect === "postgres") await query(POSTGRES_TYPES);
    const columns = Object.entries(COLUMN_TYPES).filter(([, { types }]) => on(dialect, types) !== undefined);
    const declared = columns.map(([name, { types }]) => `"${name}" ${on(dialect, types)}`);
    for (const table of ["things", "originals"])
      await query(`create table ${table} (id integer primary key, n integer, ${declared.join()})`);
    const samples = columns.map(([, { values, rare = [] }]) => [
      ...rare,
      ...fc.sample(values, { seed: 1, numRuns: 8 }),
    ]);
    const ids = [0, 1, 2, 3, 4, 5, 6, 7];
    for (const id of ids) {
      await query(
        `insert into originals values (${id}, 0, ${samples.map((each) => on(dialect, each[id]!) ?? "null").join()})`,
      );
    }
    await query("insert into things select * from originals");
    const exact = {
      postgres: (name: string) => `"${name}"::text`,
      mysql: (name: string) => `hex("${name}"), "${name}"`,
      sqlite: (name: string) => `quote("${name}")`,
    }[dialect];
    const dump = (table: string) =>
      query(`select id, n, ${columns.map(([name]) => exact(name)).join()} from ${table} order by id`);

    const emptied = ids.map((id) => ({ id, n: 1, ...Object.fromEntries(columns.map(([name]) => [name, null])) }));
    for (const [run, mode] of (["update", "delete"] as const).entries()) {
      const posting = undoable([writing(mode, "things", emptied)]);
      await undo(posting, (await launcher.run(posting, { run })).id);
      expect(await dump("things")).toEqual(await dump("originals"));
    }
  });

  it("never lets a cascade take rows that are not on record", async () => {
    const { launcher, operator, query, column, accounts, undo } = await testUndo(dialect);
    await query(`create table cards (id integer primary key, account integer, spare_for integer,
      foreign key (account) references accounts (id) on delete cascade, foreign key (spare_for) references cards (id))`);
    const cards = [
      { id: 2, account: 3, spare_for: null },
      { id: 1, account: 4, spare_for: 2 },
    ];
    const posting = undoable([
      writing("insert", "accounts", [{ id: 3 }, { id: 4 }]),
      writing("insert", "cards", cards),
    ]);
    const { id } = await launcher.run(posting);
    expect(await operator.previewUndo(posting, id)).toMatchObject({ conflictCount: 0 });

    await query("insert into cards values (7, 4, null)");
    expect((await operator.previewUndo(posting, id)).conflicts).toEqual([
      {
        place: "accounts",
        key: "id = 4",
        reason: expect.stringMatching(/is referred to by the row of \S*cards with id = 7/),
      },
    ]);
    await undo(posting, id, { skipConflicts: true });
    expect([await accounts(), await column("select id from cards")]).toEqual(["1:10 2:20 4:", [7]]);

    const closing = undoable([writing("delete", "accounts", [{ id: 4 }])]);
    expect((await failureOf(launcher.run(closing, { n: 1 }))).message).toMatch(/with id = 4 would cascade to \S*cards/);

    await query("create table tags (id integer primary key, code integer unique)");
    await query("create table uses (code integer, foreign key (code) references tags (code) on update set null)");
    const renaming = undoable([writing("upsert", "tags", [{ id: 1, code: 2 }])]);
    expect((await failureOf(launcher.run(renaming, { n: 2 }))).message).toMatch(
      /"code" in tags would clear the rows of \S*uses/,
    );
  });

  it("takes later runs back first, past a trigger that marks every update, and in the order that a unique index needs", async () => {
    const { launcher, operator, query, column, undo } = await testUndo(dialect);
    await query("create table seats (id integer primary key, place integer unique, touches integer default 0)");
    await query(
      {
        sqlite:
          "create trigger touch after update of place on seats begin update seats set touches = old.touches + 1 where id = new.id; end",
        mysql: "create trigger touch before update on seats for each row set new.touches = old.touches + 1",
        postgres: `create function touch() returns trigger language plpgsql as 'begin new.touches = old.touches + 1; return new; end';
          create trigger touch before update on seats for each row execute function touch()`,
      }[dialect],
    );
    const seats = (first: number) => [0, 1, 2].map((id) => ({ id, place: first + id }));
    const posting = undoable(({ day }) => [
      writing("upsert", "seats", seats(day === 1 ? 5 : 4)),
      writing("upsert", "accounts", [{ id: 3, cents: day }]),
    ]);
    const [monday, tuesday] = [await launcher.run(posting, { day: 1 }), await launcher.run(posting, { day: 2 })];
    expect(await operator.previewUndo(posting, monday.id)).toMatchObject({
      conflictCount: 4,
      stays: [expect.stringContaining("Table seats has triggers")],
    });
    await undo(posting, tuesday.id);
    expect(await column("select place from seats order by id")).toEqual([5, 6, 7]);
    await undo(posting, monday.id);
    expect(await column("select id from seats union all select id from accounts order by 1")).toEqual([1, 2]);
  });

  it("finds rows by any key, and takes an added column for a change only once it has a value", async () => {
    const { launcher, operator, query, accounts, undo } = await testUndo(dialect);
    const posting = undoable([
      writing(
        "insert",
        "accounts",
        [3, 4].map((id) => ({ id, cents: 10 })),
      ),
      writing("update", "accounts", [{ cents: 20, id: 8 }], { key: ["cents"] }),
      writing("delete", "accounts", [{ cents: 10 }], { key: ["cents"] }),
    ]);
    const { id } = await launcher.run(posting);
    expect(await accounts()).toBe("8:20");
    await query("alter table accounts add column note text");
    await query("update accounts set note = 'new'");
    expect(await operator.previewUndo(posting, id)).toMatchObject({ conflicts: [{ key: "id = 8" }] });
    await query("update accounts set note = null");
    await undo(posting, id);
    expect(await accounts()).toBe("1:10 2:20");

    const keyless = undoable([writing("insert", "items", [{ n: 1 }])]);
    expect((await failureOf(launcher.run(keyless, { n: 1 }))).message).toMatch(/items"?`? has no primary key/);
  });

  it("takes back an item that stands for any number of rows, which may refer to each other", async () => {
    const { launcher, query, undo } = await testUndo(dialect);
    await query(`create table fees (id integer primary key, day integer, cents integer, version integer, reverses integer,
      foreign key (reverses) references fees (id))`);
    await query("create index by_reversed on fees (reverses)");
    // MySQL checks each row as it goes, so no statement of its own can delete rows that refer to each other.
    const reversed = (id: number) => (dialect === "mysql" || id % 300 !== 0 ? null : id - 150);
    const fee = (id: number) => `(${id}, ${id <= 300 ? 1 : 2}, ${id}, 1, ${reversed(id)})`;
    await query(`insert into fees values ${range(1, 20_400).map(fee).join()}, (0, 3, 0, 1, null)`);
    const all = () => query("select * from fees order by id");
    const [before, byDay] = [await all(), { key: ["day"] }];

    const waiving = undoable([
      writing("update", "fees", [{ day: 2, cents: 0, version: 1 }], { ...byDay, version: "version" }),
    ]);
    const { id } = await launcher.run(waiving);
    expect(await all()).toEqual(before.map((row) => (row.day === 2 ? { ...row, cents: 0, version: 2 } : row)));
    await undo(waiving, id);

    const clearing = undoable([writing("delete", "fees", [{ day: 1 }, { day: 2 }, { day: 4 }], byDay)]);
    const cleared = await launcher.run(clearing);
    expect(await all()).toEqual(before.slice(0, 1));
    await undo(clearing, cleared.id);
    expect(await all()).toEqual(before);
  });

  it("deletes inserted rows that a later step has changed, once that step's function has put them back", async () => {
    const { launcher, query, accounts, undo } = await testUndo(dialect);
    const posting = undoable([
      writing(
        "insert",
        "accounts",
        [3, 4].map((id) => ({ id, cents: 1 })),
      ),
      tasklet("add interest", ({ tx }) => tx.sql`update accounts set cents = cents + 5`, {
        undo: ({ tx }) => tx.sql`update accounts set cents = cents - 5`,
      }),
    ]);
    const { id } = await launcher.run(posting);
    await query("update accounts set cents = cents + 100 where id = 4");
    await expect(undo(posting, id)).rejects.toThrow("still undoes each row that an undo function has put back");
    await undo(posting, id, { skipConflicts: true });
    expect(await accounts()).toBe("1:10 2:20 4:101");
  });

  it("undoes wide rows a few at a time, also where they were narrow before", async () => {
    const { launcher, query, column, undo } = await testUndo(dialect);
    await query("create table pages (id integer primary key, body text)");
    await query(`insert into pages (id) values (${range(1, 40).join("), (")})`);
    const posting = undoable([
      writing(
        "upsert",
        "pages",
        range(1, 40).map((id) => ({ id, body: "x".repeat(50_000) })),
      ),
    ]);
    const undone = await undo(posting, (await launcher.run(posting)).id);
    expect(undone.steps.find(({ name }) => name === "upsert pages")).toMatchObject({ commits: 2 });
    expect(await column("select id from pages where body is not null")).toEqual([]);
  });
});

describePostgres("an undo on PostgreSQL", () => {
  it("can skip a row that a deferred constraint refuses", async () => {
    const { launcher, query, column, undo } = await testUndo("postgres");
    await query("create table cards (id integer primary key, account integer references accounts initially deferred)");
    await query("insert into cards values (1, 1), (2, 2)");
    const posting = undoable([writing("delete", "cards", [{ id: 1 }, { id: 2 }])]);
    const { id } = await launcher.run(posting);
    await query("delete from accounts where id = 1");
    expect((await failureOf(undo(posting, id))).message).toMatch(/cards with id = 1 cannot be put back/);
    await undo(posting, id, { skipConflicts: true });
    expect(await column("select id from cards")).toEqual([2]);
  });

  it("still knows inserted rows after VACUUM FULL and CLUSTER", async () => {
    const { launcher, query, accounts, undo } = await testUndo("postgres");
    const posting = undoable([writing("insert", "accounts", [{ id: 3 }, { id: 4 }])]);
    const { id } = await launcher.run(posting);
    await query("vacuum (full, freeze) accounts");
    await query("cluster accounts using accounts_pkey");
    await undo(posting, id);
    expect(await accounts()).toBe("1:10 2:20");
  });

  it("does not take for its own a row that another transaction adds at the same moment", async () => {
    const { launcher, repository, query, accounts, undo } = await testUndo("postgres");
    const [{ pid } = {}] = await query("select pg_backend_pid() as pid");
    await query("begin");
    await query("insert into accounts values (3, 30)");
    const posting = undoable([
      writing(
        "upsert",
        "accounts",
        [3, 4].map((id) => ({ id, cents: 1 })),
      ),
    ]);
    const running = launcher.run(posting);
    await vi.waitUntil(
      async () =>
        (await repository.database.sql`select from pg_stat_activity where ${pid}::int = any(pg_blocking_pids(pid))`)
          .length,
      { timeout: 30_000 },
    );
    await query("commit");
    const { id } = await running;
    expect(await accounts()).toBe("1:10 2:20 3:1 4:1");
    await undo(posting, id);
    expect(await accounts()).toBe("1:10 2:20 3:30");
  });
});
