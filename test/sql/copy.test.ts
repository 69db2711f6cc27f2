import { expect, test } from "vitest";
import { describeMysql, describePostgres, testDatabase, type Dialect } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";

/** Each column's type on SQLite, PostgreSQL and MySQL, and two values as text. */
const COLUMNS: Record<string, [types: [string, string, string], ...values: string[]]> = {
  small: [["integer", "smallint", "smallint"], "-32768", "0"],
  big: [["integer", "bigint", "bigint"], "9223372036854775807", "-9007199254740993"],
  amount: [["text", "numeric(30, 10)", "decimal(30, 10)"], "12345678901234567890.0123456789", "-0.1000000000"],
  ratio: [["real", "float8", "double"], "96.14177716105307", "0.30000000000000004"],
  flag: [["integer", "boolean", "boolean"], "1", "0"],
  note: [["text", "text", "text"], 'Zoë 日本 🙂 \t\r\n"', ""],
  code: [["text", "varchar(9)", "varchar(9)"], "007", "NULL"],
  day: [["text", "date", "date"], "2026-01-15", "1887-12-31"],
  clock: [["text", "time", "time(6)"], "23:59:59.999999", "00:00:00"],
  wall: [["text", "timestamp", "datetime(6)"], "2026-03-29T02:30:00.123456", "9999-12-31T23:59:59"],
  instant: [["text", "timestamptz", "timestamp(6) null"], "2026-01-15T23:30:00.000001Z", "1971-01-01T00:00:00Z"],
  doc: [["text", "json", "json"], '{"n":9007199254740993,"s":["é",null]}', "[]"],
  uid: [["text", "uuid", "char(36)"], "123e4567-e89b-12d3-a456-426614174000", "00000000-0000-0000-0000-000000000000"],
};

const DIALECTS: Dialect[] = ["sqlite", "postgres", "mysql"];
const NAMES = Object.keys(COLUMNS);

const COPY = `
  import { job, step } from "batchwright";
  import { database, tableReader, tableWriter } from "batchwright/sql";

  export default job("copy", {
    steps: [step("copy").read(tableReader("source", { database: database(process.env.SOURCE) })).write(tableWriter("target"))],
  });`;

/** Makes the table and, if asked, fills it by the database's own parsing of text. */
async function create(query: (text: string) => Promise<unknown>, dialect: Dialect, name: string, fills: boolean) {
  const columns = Object.entries(COLUMNS).map(([column, [types]]) => `${column} ${types[DIALECTS.indexOf(dialect)]}`);
  await query(
    `create table ${name} (id integer primary key, bytes ${dialect === "postgres" ? "bytea" : "blob"}, ${columns.join()})`,
  );
  if (!fills) return;
  for (const [id, hex] of ["005cff27", ""].entries()) {
    const texts = Object.values(COLUMNS).map(
      ([, ...values]) => `'${dialect === "mysql" ? values[id].replace(/Z$/, "") : values[id]}'`,
    );
    await query(
      `insert into ${name} values (${id}, ${dialect === "postgres" ? `'\\x${hex}'` : `x'${hex}'`}, ${texts.join()})`,
    );
  }
  await query(`insert into ${name} (id) values (2)`);
}

async function copiesExactly(from: Dialect, to: Dialect) {
  const [source, target] = [await testDatabase(from), await testDatabase(to)];
  await create(source.query, from, "source", true);
  await create(target.query, to, "expected", true);
  await create(target.query, to, "target", false);
  const { cli } = testProject({ "job.js": COPY }, { BATCHWRIGHT_DB: target.url, SOURCE: source.url, TZ: "Asia/Tokyo" });

  expect(await cli("run job.js")).toMatchObject({ code: 0 });

  const asText = (name: string) =>
    ({ sqlite: `quote(${name})`, postgres: `${name}::text`, mysql: `hex(concat(${name}))` })[to];
  const dump = (table: string) =>
    target.query(
      `select ${["bytes", ...NAMES].map((name) => `${asText(name)} as ${name}`).join()} from ${table} order by id`,
    );
  expect(await dump("target")).toEqual(await dump("expected"));
}

const TITLE = "a table of every common type is copied exactly from %s to %s, in Tokyo";
const pairs = DIALECTS.flatMap((from) => DIALECTS.map((to): [Dialect, Dialect] => [from, to]));
const needing = (...servers: Dialect[]) =>
  pairs.filter((pair) =>
    (["postgres", "mysql"] as const).every((server) => pair.includes(server) === servers.includes(server)),
  );

test.each(needing())(TITLE, copiesExactly);
describeMysql("with MySQL", () => test.each(needing("mysql"))(TITLE, copiesExactly));
describePostgres("with PostgreSQL", () => {
  test.each(needing("postgres"))(TITLE, copiesExactly);
  describeMysql("and MySQL", () => test.each(needing("postgres", "mysql"))(TITLE, copiesExactly));
});
