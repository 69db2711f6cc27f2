import Big from "big.js";
import { decimal, iterableReader, job, step } from "batchwright";
import { tableWriter } from "batchwright/sql";
import pg from "pg";
import { expect, test } from "vitest";
import { seeded } from "../files/scanners/odd-files.js";
import { withTable } from "../sql/tables.ts";
import { failureOf, range } from "../support/batch.ts";
import { describePostgres } from "../support/databases.ts";

const { below } = seeded(1);
const random = () => below(2 ** 32) / 2 ** 32;
const oneOf = <T>(...choices: T[]) => choices[below(choices.length)] as T;
const digits = (count: number) => Array.from({ length: count }, () => oneOf(0, 9, below(10))).join("");
const signed = (text: string) => oneOf("", "-") + text;
const spelt = (text: string) => oneOf<unknown>(text, Number(text), BigInt(text));
const fraction = (most: number) => oneOf("", `.${digits(1 + below(most))}`);
const CHARACTERS = Array.from("a \t\n\r\\.N\"'{,é€注😀");
const text = (most: number) =>
  range(1, below(most + 1))
    .map(() => oneOf(...CHARACTERS))
    .join("");
const instant = (from: number, years: number) =>
  new Date(Date.UTC(2000, 0) + (from - 2000 + random() * years) * 31_556_952e3);
const clock = () => instant(1720, 560).toISOString().slice(0, 19).replace("T", oneOf("T", " ")) + fraction(6);
const number = (whole: number) => {
  const amount = signed(digits(1 + below(whole)) + fraction(7));
  return oneOf<unknown>(amount, decimal(amount), new Big(amount), Number(Number(amount).toFixed(3)));
};

const ODD_INTEGERS = ["", " 1", "+1", "-", "1.0", 1.5, "1e2", -0, NaN, true, decimal("7"), "0x1", "١"];
const ODD_DAYS =
  "2000-02-29 1900-02-29 2024-02-30 2024-04-31 2024-13-01 2024-00-10 2024-01-00 0000-01-01 0001-01-01".split(" ");
const ODD_CLOCKS = "24:00:00 23:59:60 23:60:00 25:00:00 10:00 10:00:00. 10:00:00.1234565 10:00:0x".split(" ");
const ODD_ZONES = ["Z", "z", "+09", "+0930", "+15:59", "+16:00", "-00:60", "+01:00:30", " PST", " BC"];
const ODD_TIMES = [...ODD_CLOCKS, ...ODD_ZONES.map((zone) => `10:00:00${zone}`)].map((time) => `2024-02-29T${time}`);
const ODD_MOMENTS = [...ODD_TIMES, "2023-02-29 10:00:00", "0001-01-01 00:00:00.000001", "9999-12-31 23:59:59.999999"];

/** For each type: a maker of values in their usual forms, and values that are odd, out of range or wrong. */
const TYPES: Record<string, [usual: () => unknown, odd: unknown[]]> = {
  smallint: [() => spelt(signed(digits(4))), [32_767, 32_768, -32_768, "-32769"]],
  integer: [
    () => spelt(signed(digits(1 + below(9)))),
    [2 ** 31 - 1, 2 ** 31, -(2 ** 31), "-2147483649", ...ODD_INTEGERS],
  ],
  bigint: [
    () => oneOf(spelt(signed(digits(1 + below(15)))), signed(digits(18)), BigInt(signed(digits(18)))),
    [2n ** 63n - 1n, 2n ** 63n, -(2n ** 63n), "-9223372036854775809", 2 ** 53, 2 ** 62, 1e21],
  ],
  numeric: [() => number(18), ["NaN", Infinity, "1e3", ".5", "5.", "-0.00", "1.2.3", "-", "+1", 1e-7, "9".repeat(300)]],
  "numeric(8,2)": [() => number(5), ["999999.994", "999999.995", "-0.004", decimal("1000000"), "0000000001"]],
  "double precision": [
    () => oneOf(random() * 1e300, -random(), signed(digits(17) + fraction(17))),
    [-0, "-0", NaN, 5e-324, "1e999"],
  ],
  boolean: [() => oneOf<unknown>(true, false, 1, 0, "true"), [2, "yes", "maybe"]],
  text: [
    () => oneOf<unknown>(text(5), text(99), below(9), true, { a: [1] }),
    ["\\.", "a\0", "\ud83d", `${" ".repeat(60)}\0`, "\udc00".padEnd(60), new Date(NaN), "注".repeat(50_000)],
  ],
  "varchar(5)": [() => text(5), ["sixsix", "five     "]],
  "char(3)": [() => text(3), ["four"]],
  positive: [() => 1 + below(99), [0]],
  jsonb: [() => oneOf<unknown>({ b: text(9), a: [1.5] }, [], "12"), ["{", '"\\u0000"']],
  json: [() => oneOf<unknown>({ b: text(9) }, ' {"a": 1} '), ["nope"]],
  bytea: [() => Buffer.from(text(9)), ["\\x00ff", "plain", new Uint16Array([1, 2]), Buffer.alloc(200_000, 1)]],
  uuid: [
    () => `${digits(8)}-aBcD-Ef${digits(2)}-${digits(4)}-${digits(12)}`,
    ["0".repeat(32), `${"g".repeat(8)}-0000-0000-0000-000000000000`],
  ],
  date: [
    () => instant(2, 9990).toISOString().slice(0, 10),
    [...ODD_DAYS, "0044-03-15 BC", "infinity", "01/02/2024", "31.01.2024", new Date(0), 20_240_131],
  ],
  timestamp: [() => oneOf<unknown>(clock(), instant(1720, 560)), ODD_MOMENTS],
  "timestamp(0)": [clock, []],
  timestamptz: [
    () => oneOf<unknown>(clock() + oneOf("", "Z", "+05:30", "-11:00"), instant(1720, 560)),
    [...ODD_MOMENTS, "-infinity"],
  ],
};

const NAMES = ["__proto__", "constructor", 'a"; b', "x\n`${y}`", "*/ $1", "注"];
const columns = Object.entries(TYPES).map(([type, [usual, odd]], at) => ({
  name: NAMES[at] ?? `c${at}`,
  type,
  usual,
  odd,
}));

/** More rows than this go in pieces, and fewer as the text of one COPY. */
const [FAST, PLAIN] = [121, 120];

/** The column `how` gets the statement that inserted its row. */
const HOW = "how text default current_query()";

async function withTwins() {
  const batch = await withTable("postgres", "id int");
  const declared = columns.map(({ name, type }) => `${pg.escapeIdentifier(name)} ${type}`);
  await batch.query(`
    create domain positive as int check (value > 0);
    create table fast (id int primary key, ${declared.join()}, ${HOW});
    create table plain (like fast including all)`);
  const values = columns.map(({ name }) => `${pg.escapeIdentifier(name)}::text`);
  const load = async (table: string, items: object[], chunkSize: number, mode?: "upsert") => {
    const { instance } = await batch.write(items, tableWriter(table, { mode }), { chunkSize, skip: { limit: 999 } });
    const rejects = await batch.explorer.rejects(instance.id, { limit: 999 });
    return {
      rows: await batch.column(`select row(id, ${values.join()})::text from ${table} order by id`),
      rejects: rejects.items.map(({ error, item }) => ({ error, item })),
    };
  };
  const ways = (table: string) => batch.column(`select distinct how like '%binary%' from ${table}`);
  return { load, ways };
}

describePostgres("rows that go to PostgreSQL in binary", () => {
  test.each([undefined, "upsert"] as const)("are stored as their text is, in mode %s", async (mode) => {
    const { load, ways } = await withTwins();
    const items = range(1, 1500).map((id) =>
      Object.fromEntries([["id", id], ...columns.map(({ name, usual }) => [name, below(9) === 0 ? null : usual()])]),
    );

    const [fast, plain] = [await load("fast", items, 500, mode), await load("plain", items, PLAIN)];

    expect(fast).toEqual(plain);
    expect(fast.rows).toHaveLength(items.length);
    expect([await ways("fast"), await ways("plain")]).toEqual([[!mode], [false]]);
  });

  test("are stored or refused as their text is, if one among them is odd", async () => {
    const { load } = await withTwins();
    const chunks = columns.flatMap(({ name, odd }) => odd.map((value) => ({ name, value, place: below(FAST) })));
    // A column's first chunk is made into rows, and its later ones go straight from the items.
    const items = chunks.flatMap(({ name, value, place }, chunk) =>
      range(0, FAST - 1).map((at) => ({ id: chunk * FAST + at, [name]: at === place ? value : null })),
    );

    const fast = await load("fast", items, FAST);

    expect(fast).toEqual(await load("plain", items, PLAIN));
    expect(fast.rejects.length).toBeGreaterThan(chunks.length / 3);
  });

  test.each([undefined, { id: "id", a: "__proto__", b: "constructor" }])(
    "keep each value in its column when an item has other keys than the last, with columns %j",
    async (choice) => {
      const { write, query } = await withTable(
        "postgres",
        `id int, "__proto__" int default -1, "constructor" int default -2`,
      );
      const [a, b] = choice ? ["a", "b"] : ["__proto__", "constructor"];
      const usual = (id: number) => ({ id, [a]: id, [b]: 2 * id });
      const others = [
        (id: number) => ({ [b]: 2 * id, id, [a]: id }),
        (id: number) => ({ id, [b]: 2 * id }),
        (id: number) => ({ ...usual(id), [b]: undefined }),
      ];
      const items = range(0, 1799).map((id) => ((id % 600 === 500 && others[Math.floor(id / 600)]) || usual)(id));

      await write(items, tableWriter("t", { columns: choice }), { chunkSize: 200 });

      const expected = (id: number) => `(${id},${id === 1100 ? -1 : id},${id === 1700 ? -2 : 2 * id})`;
      expect(await query("select t::text from t order by id")).toEqual(
        range(0, 1799).map((id) => ({ t: expected(id) })),
      );
    },
  );

  test("name the column of a value that is too long, also where no item is looked for", async () => {
    const { run } = await withTable("postgres", "note varchar(2)");
    const items = range(1, 200).map((n) => ({ note: String(n) }));

    const failure = await failureOf(
      run(
        iterableReader(() => items),
        tableWriter("t"),
        { listeners: [{ beforeWrite() {} }] },
      ),
    );

    expect(failure.message).toContain('Column "note": value too long');
  });

  test.each([
    ["integer", "date using '2000-01-01'", /invalid input syntax for type date/],
    ["bigint", "double precision", undefined],
    ["integer", "bigint", undefined],
  ])("are not misread when a column of %s becomes %s between chunks", async (type, change, refusal) => {
    const { query, column, launcher } = await withTable("postgres", `n ${type}`);
    let hasAltered = false;
    const afterChunk = async () => {
      if (!hasAltered) await query(`alter table t alter n type ${change}`);
      hasAltered = true;
    };
    const load = step("s", { chunkSize: 200, listeners: [{ beforeChunk() {}, afterChunk }] })
      .read(iterableReader(() => range(1, 600).map((n) => ({ n }))))
      .write(tableWriter("t"));

    const outcome = await launcher.run(job("j", { steps: [load] })).then(({ status }) => status, String);

    expect(outcome).toMatch(refusal ?? "COMPLETED");
    expect(await column("select n::text from t order by t.n")).toEqual(
      refusal ? Array(200).fill("2000-01-01") : range(1, 600).map(String),
    );
  });

  test("need no right but to insert into their columns", async () => {
    const { query, column, write } = await withTable("postgres", `n int, ${HOW}`);
    await query(`
      do $$ begin execute format('grant usage on schema %I to pg_monitor', current_schema()); end $$;
      grant insert (n) on t to pg_monitor`);
    const writer = async (items, { tx, target }) => {
      const table = await target.table("t");
      await tx.sql`set local role pg_monitor`;
      tx.insert(table, table.columns.slice(0, 1), items);
    };

    await write(range(1, 200), writer);

    expect(await column("select count(*) from t where how like '%binary%'")).toEqual([200]);
  });
});

describePostgres("a chunk is one COPY", () => {
  const NOTHING = "create function nothing() returns trigger language plpgsql as 'begin return null; end'";
  const trigger = (table: string, each: string) =>
    `${NOTHING}; create trigger x after insert on ${table} for each ${each} execute function nothing()`;
  const PARTED = "create table p (like t including all) partition by range (id)";
  const ATTACHED = `${PARTED}; alter table p attach partition t default`;

  test.each([
    ["a statement trigger", "t", trigger("t", "statement")],
    ["a row trigger", "t", trigger("t", "row")],
    ["a key to itself", "t", "alter table t add foreign key (parent) references t"],
    [
      "a key to the table of which it is a partition",
      "t",
      `${ATTACHED}; alter table p add foreign key (parent) references p`,
    ],
    ["a partition with a trigger", "p", `${ATTACHED}; ${trigger("t", "row")}`],
  ])("for a table with %s", async (_, table, setUp) => {
    const { query, write, column } = await withTable(
      "postgres",
      "id int primary key, parent int, at timestamptz default statement_timestamp()",
    );
    await query(setUp);

    await write(
      range(1, 300).map((id) => ({ id, parent: 300 })),
      tableWriter(table),
    );

    expect(await column("select count(*) from t group by at")).toEqual([300]);
  });
});
