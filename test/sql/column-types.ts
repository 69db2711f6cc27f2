import fc from "fast-check";
import type { Dialect } from "../support/databases.ts";

/** Something for each database, or undefined where it has no such thing. */
type Each = readonly [sqlite: string | undefined, postgres: string | undefined, mysql: string | undefined];

export const DIALECTS: readonly Dialect[] = ["sqlite", "postgres", "mysql"];

export const on = (dialect: Dialect, each: Each) => each[DIALECTS.indexOf(dialect)];

export interface ColumnType {
  /** The like types. */
  readonly types: Each;
  /** A value, as each database's own literal. */
  readonly values: fc.Arbitrary<Each>;
  /** Values that not every database can hold. */
  readonly rare?: readonly Each[];
}

const hex = (data: string | Uint8Array) => Buffer.from(data).toString("hex");
const same = (literal: string | number | bigint | boolean): Each => [`${literal}`, `${literal}`, `${literal}`];
const quote = (text: string) => `'${text.replaceAll("'", "''")}'`;
const text = (value: string): Each => [quote(value), quote(value), `convert(x'${hex(value)}' using utf8mb4)`];
const only = (dialect: Dialect, literal: string) =>
  DIALECTS.map((each) => (each === dialect ? literal : undefined)) as unknown as Each;
const among = (...texts: string[]) => fc.constantFrom(...texts).map(text);

/** Text that a spreadsheet would run, and that which a guard against it would give. */
export const FORMULAS = ["=1", "'=1", "-a"].map(text);

const words = fc.oneof(
  fc.string({ unit: "grapheme", maxLength: 6 }).filter((word) => !/^'?[=+\-@\t\r]/.test(word)),
  fc.constantFrom("", " ", "NULL", "\\N", "\\x00", "a\tb\r\nc", '"', "{a,b}", "[1]", "true", "007", "'a", "0000-00-00"),
);
const doubles = fc.double({ noNaN: true, noDefaultInfinity: true }).map((value) => value + 0);
const scaled = (digits: number, scale: number) =>
  fc.bigInt(1n - 10n ** BigInt(digits), 10n ** BigInt(digits) - 1n).map((units) => {
    const all = String(units < 0 ? -units : units).padStart(scale + 1, "0");
    return `${units < 0 ? "-" : ""}${all.slice(0, -scale)}.${all.slice(-scale)}`;
  });
const moments = (from: string, to: string) =>
  fc
    .tuple(fc.date({ min: new Date(from), max: new Date(to), noInvalidDate: true }), fc.integer({ min: 0, max: 999 }))
    .map(([date, micros]) =>
      `${date.toISOString().slice(0, -1)}${String(micros).padStart(3, "0")}`.replace(/\.?0*$/, ""),
    );
const anyMoment = moments("0001-01-01", "9999-12-31");
const bytes = fc.uint8Array({ maxLength: 6 });
const documents = fc.oneof(
  fc.array(words).map((list) => JSON.stringify(list)),
  fc.constantFrom("{}", '{"n":9007199254740993}', '{"n":0.12345678901234567890123}', '[[1],{"a":null}]'),
);

/** An array, which the other databases keep as JSON. */
function list<T>(
  elements: fc.Arbitrary<T>,
  literal: (element: T) => string,
  json: (element: T) => unknown = (each) => each,
) {
  return fc.array(fc.option(elements), { maxLength: 3 }).map((all): Each => {
    const [sqlite, , mysql] = text(JSON.stringify(all.map((each) => (each === null ? null : json(each)))));
    const quoted = all.map((each) => (each === null ? "NULL" : `"${literal(each).replace(/["\\]/g, "\\$&")}"`));
    return [sqlite, quote(`{${quoted.join()}}`), mysql];
  });
}

export const POSTGRES_TYPES = `
  create type mood as enum ('sad', 'so, so', 'NULL');
  create type pair as (a int, b text);
  create domain document as jsonb;
  create domain price as numeric(12, 2) check (value < 1e9);
  create domain retail as price;
  create domain stamp as timestamp`;

const moods = fc.constantFrom("sad", "so, so", "NULL");
const postgresOnly = (type: string, ...texts: string[]): ColumnType => ({
  types: only("postgres", type),
  values: among(...texts),
});
const mysqlOnly = (type: string, ...literals: string[]): ColumnType => ({
  types: only("mysql", type),
  values: fc.constantFrom(...literals).map(same),
});

export const COLUMN_TYPES: Readonly<Record<string, ColumnType>> = {
  small: { types: ["integer", "smallint", "smallint"], values: fc.integer({ min: -32768, max: 32767 }).map(same) },
  big: {
    types: same("bigint"),
    values: fc.bigInt(1n - 2n ** 63n, 2n ** 63n - 1n).map(same),
    rare: [only("sqlite", "'n/a'")],
  },
  huge: {
    types: ["integer", "numeric(20)", "bigint unsigned"],
    values: fc.nat().map(same),
    rare: [[undefined, "18446744073709551615", "18446744073709551615"]],
  },
  amount: {
    types: ["text", "numeric(30, 10)", "decimal(30, 10)"],
    values: scaled(30, 10).map(text),
    rare: [["'NaN'", "'NaN'", undefined]],
  },
  cost: { types: ["numeric", "retail", "decimal(12, 2)"], values: scaled(10, 2).map(same) },
  ratio: {
    types: ["real", "float8", "double"],
    // SQLite's own parser does not always find the nearest double, so there a double is made of its two parts.
    values: fc
      .tuple(fc.integer({ min: -(2 ** 53) + 1, max: 2 ** 53 - 1 }), fc.integer({ min: -900, max: 900 }))
      .map(([digits, power]): Each => {
        const literal = (digits * 2 ** power).toExponential();
        return [`${digits} * pow(2, ${power})`, `'${literal}'`, literal];
      }),
    rare: [only("postgres", "'NaN'"), ["9e999", "'Infinity'", undefined], ["-9e999", "'-Infinity'", undefined]],
  },
  single: {
    types: [undefined, "real", "float"],
    values: fc.constantFrom("0.1", "16777216", "-1.2345678e-20").map(same),
  },
  flag: { types: same("boolean"), values: fc.boolean().map(same) },
  onebit: { types: [undefined, "boolean", "bit(1)"], values: fc.boolean().map(same) },
  mask: {
    types: [undefined, "bit(11)", "bit(11)"],
    values: fc.nat(2047).map((n) => same(`b'${n.toString(2).padStart(11, "0")}'`)),
  },
  note: {
    types: same("text"),
    values: fc.oneof(words.map(text), words.map(text), fc.constantFrom(...FORMULAS)),
    rare: [["char(97, 0, 98)", undefined, "x'610062'"]],
  },
  feeling: { types: ["text", "mood", "enum('sad', 'so, so', 'NULL')"], values: moods.map(text) },
  uid: { types: ["text", "uuid", "uuid"], values: fc.uuid({ version: 4 }).map(text) },
  body: {
    types: ["blob", "bytea", "blob"],
    values: bytes.map((data) => [`x'${hex(data)}'`, `'\\x${hex(data)}'`, `x'${hex(data)}'`]),
  },
  day: {
    types: same("date"),
    values: anyMoment.map((moment) => text(moment.slice(0, 10))),
    rare: [
      ["'infinity'", "'infinity'", undefined],
      ["'0044-03-15 BC'", "'0044-03-15 BC'", undefined],
      ["'0000-00-00'", undefined, "'0000-00-00'"],
    ],
  },
  clock: {
    types: ["text", "time", "time(6)"],
    values: anyMoment.map((moment) => text(moment.slice(11))),
    rare: [["'-838:59:59'", undefined, "'-838:59:59'"]],
  },
  wall: {
    types: ["datetime", "stamp", "datetime(6)"],
    values: anyMoment.map(text),
    rare: [["'-infinity'", "'-infinity'", undefined]],
  },
  instant: {
    types: ["text", "timestamptz", "timestamp(6) null"],
    values: moments("1971-01-01", "2038-01-01").map((moment) => [`'${moment}Z'`, `'${moment}Z'`, `'${moment}'`]),
    rare: [["'1800-01-01T00:00:00Z'", "'1800-01-01T00:00:00Z'", undefined]],
  },
  doc: { types: ["text", "json", "json"], values: documents.map(text) },
  scalar: {
    types: ["text", "document", "json"],
    values: fc.oneof(among('"123"', "null", "true", "1.50", '""'), documents.map(text)),
  },
  counts: { types: ["text", "integer[]", "json"], values: list(fc.integer(), String) },
  tags: { types: ["text", "text[]", "json"], values: list(words, String) },
  feelings: { types: ["text", "mood[]", "json"], values: list(moods, String) },
  costs: { types: ["text", "price[]", "json"], values: list(scaled(8, 2), String) },
  ratios: {
    types: ["text", "float8[]", "json"],
    values: list(doubles, String),
  },
  bodies: {
    types: ["text", "bytea[]", "json"],
    values: list(
      bytes,
      (data) => `\\x${hex(data)}`,
      (data) => Buffer.from(data).toString("base64"),
    ),
  },
  odds: postgresOnly("float8[]", "{NaN,-Infinity}"),
  grid: postgresOnly("integer[]", "{{1,2},{3,4}}", "[0:1]={5,6}"),
  docs: postgresOnly("document[]", '{"[1]","[2]"}', '{"{\\"a\\": [1]}","\\"x\\"",NULL,"null"}'),
  instants: postgresOnly("timestamptz[]", '{"2026-01-31 09:00:00.000001+09",infinity}'),
  pairs: postgresOnly("pair[]", '{"(1,\\"a b\\")","(,)"}'),
  unbounded: postgresOnly("numeric", "NaN", "Infinity", "1.5", "1e50", "0.250"),
  varying: postgresOnly("varbit", "", "0", "0010"),
  padded: postgresOnly("char(4)", "a", "abcd"),
  span: postgresOnly("interval", "1 mon -2 days 03:04:05.6", "-1 day"),
  zoned: postgresOnly("timetz", "09:00+09", "23:59:59.5-03:30"),
  range: postgresOnly("tstzrange", "empty", "[2026-01-01 00:00Z,)"),
  address: postgresOnly("inet", "10.0.0.1/8", "::1"),
  shape: postgresOnly("box", "(1,2),(3,4)"),
  cash: postgresOnly("money", "-1234.5"),
  search: postgresOnly("tsvector", "a:1 b"),
  choices: mysqlOnly("set('a', 'b', '1')", "''", "'a,b'", "'1'"),
  vintage: mysqlOnly("year", "1901", "2155", "0"),
  wide: mysqlOnly("bit(64)", "18446744073709551615", "1", "48"),
  fixed: mysqlOnly("binary(3)", "x'00ff'"),
  spot: mysqlOnly("point", "point(1.5, 2)"),
};
