import { randomBytes } from "node:crypto";
import { database, tableReader, tableWriter } from "batchwright/sql";
import { expect, test } from "vitest";
import { withTable } from "../sql/tables.ts";
import { failureOf } from "../support/batch.ts";
import { describePostgres } from "../support/databases.ts";
import { privateServer } from "../support/private-server.ts";

/** Random, so that the server cannot compress it. */
const LONG = randomBytes(6000).toString("hex");

const itemsWith = (note: string) => [1, 2, 3].map((id) => ({ id, note: id === 2 ? note : "fine" }));

const RESTRICTED = `
  do $$ begin execute format('grant usage on schema %I to pg_monitor', current_schema()); end $$;
  alter table t enable row level security;
  create policy fine on t using (true) with check (note = 'fine')`;

describePostgres("a row that PostgreSQL refuses", () => {
  test.each([
    ["is too long for a b-tree", "create index on t (note)", "t", LONG.slice(0, 4000), /index row size/],
    ["is too long for any index", "create index on t (note)", "t", LONG, /index row requires/],
    ["is too long for a page", "alter table t alter note set storage plain", "t", LONG, /row is too big/],
    [
      "is outside its view",
      "create view v as select * from t where note = 'fine' with check option",
      "v",
      "x",
      /check option/,
    ],
  ])("because it %s is named, and can be skipped", async (_, setUp, table, note, reason) => {
    const { query, write, column, explorer } = await withTable("postgres", "id integer, note text");
    await query(setUp);

    const { execution } = await failureOf(write(itemsWith(note), tableWriter(table)));
    expect(execution.failures[0]).toMatchObject({
      message: expect.stringMatching(reason),
      item: expect.stringContaining('"id":2'),
    });
    const { instance } = await write(itemsWith(note), tableWriter(table), { skip: { limit: 1 } });

    expect(await column("select id from t order by id")).toEqual([1, 3]);
    expect((await explorer.rejects(instance.id)).items).toMatchObject([{ error: expect.stringMatching(reason) }]);
  });

  test("for a row-security policy can be skipped, but not for a missing grant", async () => {
    const { query, write, column } = await withTable("postgres", "id integer, note text");
    await query(RESTRICTED);
    const writer = async (items, { tx }) => {
      await tx.sql`set local role pg_monitor`;
      for (const { id, note } of items) await tx.sql`insert into t values (${id}, ${note})`;
    };

    const refusal = await failureOf(write(itemsWith("x"), writer, { skip: { limit: 5 } }));
    expect(refusal.message).toMatch(/permission denied for table t/);
    await query("grant insert on t to pg_monitor");
    const { steps } = await write(itemsWith("x"), writer, { skip: { limit: 5 } });

    expect(steps).toMatchObject([{ written: 2, skipped: { write: 1 } }]);
    expect(await column("select id from t order by id")).toEqual([1, 3]);
  });
});

describePostgres("a key that is declared NOT NULL and holds a null", () => {
  test("is refused in a table that another inherits from", async () => {
    const { query, read } = await withTable("postgres", "id integer not null", ["1"]);
    await query("create table child () inherits (t); alter table child alter id drop not null");
    await query("insert into child values (null)");

    await expect(read(tableReader("t", { key: ["id"] }))).rejects.toThrow(/"id" is null in some row/);
  });

  test("is refused under a constraint that is not validated", async () => {
    const server = await privateServer("postgres");
    const { read } = await withTable("sqlite", "id integer");
    await server.query("create table t (id integer unique); insert into t values (1), (null)");
    // An earlier server has no such constraint, so its catalogue is given the rows that version 18 would have.
    await server.query(`do $$ begin
      if current_setting('server_version_num')::int >= 180000 then
        execute 'alter table t add not null id not valid';
      else
        alter table t add constraint known check (id is not null) not valid;
        update pg_constraint set contype = 'n' where conname = 'known';
        update pg_class set relchecks = 0 where oid = 't'::regclass;
        update pg_attribute set attnotnull = true where attrelid = 't'::regclass and attname = 'id';
      end if;
    end $$`);

    const reader = tableReader("t", { key: ["id"], database: database(server.url) });
    await expect(read(reader)).rejects.toThrow(/"id" is null in some row/);
  });
});
