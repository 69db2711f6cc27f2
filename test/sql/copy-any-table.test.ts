import { join } from "node:path";
import { job, step } from "batchwright";
import {
  csvReader,
  csvWriter,
  jsonLinesReader,
  jsonLinesWriter,
  parquetReader,
  parquetWriter,
} from "batchwright/files";
import { database, tableReader, tableWriter } from "batchwright/sql";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { range, testBatch } from "../support/batch.ts";
import { describeMysql, describePostgres, scratchDirectory, testDatabase, type Dialect } from "../support/databases.ts";
import { COLUMN_TYPES, DIALECTS, FORMULAS, on, POSTGRES_TYPES } from "./column-types.ts";

const ROUNDS = Number(process.env.COPY_ROUNDS ?? 1);
const SEED = Number(process.env.COPY_SEED ?? 16);

const FILES = {
  csv: [csvWriter, csvReader],
  jsonl: [jsonLinesWriter, jsonLinesReader],
  parquet: [parquetWriter, parquetReader],
} as const;
const ROUTES = ["direct", "csv", "jsonl", "parquet"] as const;

const KEYS = {
  sqlite: ["integer primary key autoincrement"],
  postgres: ["integer generated always as identity primary key", "serial primary key"],
  mysql: ["integer auto_increment primary key"],
};

/** A value as its database prints it, whoever wrote it. */
const PRINTED = {
  sqlite: (name: string) => `iif(typeof(${name}) = 'text', 'text ' || hex(${name}), quote(${name}))`,
  postgres: (name: string) => `${name}::text`,
  // A FLOAT is printed with six digits, and as a double with all of them.
  mysql: (name: string) => `hex(concat(${name === '"single"' ? `${name} + 0e0` : name}))`,
};

async function twoDatabases(from: Dialect, to: Dialect) {
  const [{ launcher }, source, target] = [await testBatch("sqlite"), await testDatabase(from), await testDatabase(to)];
  if (from === "postgres") await source.query(POSTGRES_TYPES);
  if (to === "postgres") await target.query(POSTGRES_TYPES);
  const folder = scratchDirectory();
  const url = new URL(to === "postgres" ? target.url : "none:");
  url.searchParams.set("options", `${url.searchParams.get("options")} -cTimeZone=Asia/Tokyo -cDateStyle=SQL,DMY`);
  let count = 0;

  /** `rows` holds each value as every database's literal. The target's own reading of those is what a copy must equal. */
  return async function tables(names: string[], rows: (readonly (string | undefined)[] | null)[][], variant = 0) {
    const create = async ({ query }, dialect: Dialect, isFilled: boolean) => {
      const table = `t${++count}`;
      const quoted = names.map((name) => `"${name}"`);
      const columns = names.map((name) => `"${name}" ${on(dialect, COLUMN_TYPES[name].types)}`);
      const key = KEYS[dialect][variant % KEYS[dialect].length];
      await query(
        `create table ${table} (id ${key}, n integer, twice integer generated always as (n * 2) stored, ${columns.join()})`,
      );
      const values = rows.map(
        (row, at) => `(${at + 1}, ${at}, ${row.map((each) => (each ? on(dialect, each) : "null")).join()})`,
      );
      const override = dialect === "postgres" ? "overriding system value" : "";
      if (isFilled) await query(`insert into ${table} (id, n, ${quoted.join()}) ${override} values ${values.join()}`);
      return table;
    };
    const dump = (table: string) =>
      target.query(
        `select id, twice, ${names.map((name) => `${PRINTED[to](`"${name}"`)} as "${name}"`).join()} from ${table} order by id`,
      );
    const reader = tableReader(await create(source, from, true), { database: database(source.url) });
    return {
      expected: async () => dump(await create(target, to, true)),
      async copy(this: void, route: (typeof ROUTES)[number], mode: "insert" | "upsert", chunkSize: number) {
        const table = await create(target, to, false);
        const writer = tableWriter(table, { mode, database: database(to === "postgres" ? url.href : target.url) });
        const path = join(folder, `${table}.${route}`);
        const steps =
          route === "direct"
            ? [step("copy", { chunkSize }).read(reader).write(writer)]
            : [
                step("export").read(reader).write(FILES[route][0](path)),
                step("load", { chunkSize }).read(FILES[route][1](path)).write(writer),
              ];
        await launcher.run(job(table, { steps }), {});
        const copied = await dump(table);
        const [next] = await target.query(`insert into ${table} (n) values (0) returning id`);
        return { copied, next: next.id };
      },
    };
  };
}

function copies(from: Dialect, to: Dialect) {
  const names = Object.keys(COLUMN_TYPES).filter((name) =>
    [from, to].every((each) => on(each, COLUMN_TYPES[name].types)),
  );
  const seed = SEED + 3 * DIALECTS.indexOf(from) + DIALECTS.indexOf(to);

  const isArray = (name: string) => on(from, COLUMN_TYPES[name].types)?.endsWith("[]");

  describe(`from ${from} to ${to}`, () => {
    test(
      "a table of every type arrives equal, directly and through each kind of file",
      { timeout: 60_000 * ROUNDS },
      async () => {
        const tables = await twoDatabases(from, to);
        for (const round of range(0, ROUNDS - 1)) {
          for (const [at, route] of ROUTES.entries()) {
            // Through CSV, these arrays and all formulas are refused, as the next test shows.
            const refusesArrays = route === "csv" && from === "postgres" && to !== "postgres";
            const some = names.filter((name) => !(refusesArrays && isArray(name)));
            const valuesOf = (name: string) =>
              COLUMN_TYPES[name].values.filter((value) => route !== "csv" || !FORMULAS.includes(value));
            const row = fc.tuple(...some.map((name) => fc.option(valuesOf(name), { freq: 8 })));
            const rows = fc.sample(row, { seed: 4 * (seed + 9 * round) + at, numRuns: 40 });
            const { expected, copy } = await tables(some, rows, round + (at >> 1));
            const mode = (seed + round + at) % 2 === 0 ? "insert" : "upsert";
            // A chunk of 33 is large enough for LOAD DATA, and the rest is not.
            expect(await copy(route, mode, 33), `${route}, ${mode}, round ${round}`).toEqual({
              copied: await expected(),
              next: 41,
            });
          }
        }
      },
    );

    test("what CSV spells otherwise than the target would is refused with its column's name", async () => {
      const tables = await twoDatabases(from, to);
      const arrays = to === "postgres" ? [] : names.filter(isArray);
      const cases = [
        ...FORMULAS.slice(seed % 3, (seed % 3) + ROUNDS).map((value) => ({ name: "note", value })),
        ...arrays.map((name) => ({ name, value: fc.sample(COLUMN_TYPES[name].values, { seed, numRuns: 1 })[0] })),
        ...arrays.slice(0, 1).map((name) => ({ name, value: ["'[]'", "'{}'", "'[]'"] })),
      ];
      for (const { name, value } of cases) {
        const { copy } = await tables([name], [[value]]);
        await expect(copy("csv", "insert", 1), on(from, value)).rejects.toThrow(`Column "${name}"`);
      }
    });

    test("a rare value arrives equal, or is refused with its column's name", { timeout: 60_000 * ROUNDS }, async () => {
      const tables = await twoDatabases(from, to);
      const rare = names.flatMap((name) => (COLUMN_TYPES[name].rare ?? []).map((value) => ({ name, value })));
      for (const [at, { name, value }] of rare.filter((each) => on(from, each.value)).entries()) {
        const { expected, copy } = await tables([name], [[value]]);
        for (const route of range(0, Math.min(ROUNDS, 4) - 1).map((round) => ROUTES[(seed + at + round) % 4])) {
          const outcome = await copy(route, "insert", 1).then(
            ({ copied }) => copied,
            (error: Error) => error.message,
          );
          // A spreadsheet would run a negative time, and in a column of text its guard may be part of the value.
          const isGuarded = route === "csv" && name === "clock" && to === "sqlite";
          const wanted =
            on(to, value) && !isGuarded
              ? await expected()
              : expect.stringMatching(new RegExp(`olumn \\S*\\b${name}\\b`));
          expect.soft(outcome, `${on(from, value)} by ${route}`).toEqual(wanted);
        }
      }
    });
  });
}

copies("sqlite", "sqlite");
describePostgres("with PostgreSQL", () => {
  copies("postgres", "postgres");
  copies("postgres", "sqlite");
  copies("sqlite", "postgres");
  describeMysql("and MySQL", () => {
    copies("postgres", "mysql");
    copies("mysql", "postgres");
  });
});
describeMysql("with MySQL", () => {
  copies("mysql", "mysql");
  copies("mysql", "sqlite");
  copies("sqlite", "mysql");
});
