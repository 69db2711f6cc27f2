import { decimal } from "batchwright";
import { tableWriter } from "batchwright/sql";
import Big from "big.js";
import { expect, test } from "vitest";
import { seeded } from "../files/scanners/odd-files.js";
import { withTable } from "../sql/tables.ts";
import { range } from "../support/batch.ts";
import { describeMysql } from "../support/databases.ts";

const { below, pick } = seeded(1);
const CHARACTERS = Array.from("a \t\n\r\0\\N\"'é注😀");
const text = () => Array.from({ length: below(9) }, () => pick(CHARACTERS)).join("");
const amount = () => `${pick(["", "-"])}${below(10 ** below(11))}.${below(1000)}`;

/** Each column's name and type, a maker of values that it takes, and values that are odd or wrong. */
const COLUMNS: [name: string, type: string, usual: () => unknown, odd: unknown[]][] = [
  [
    "__proto__",
    "int",
    () => pick([below(2 ** 31), -below(9), String(below(99)), true, decimal("7.0")]),
    [2 ** 31, 1.5, decimal("1.5"), NaN],
  ],
  [
    "a'; b",
    "decimal(14,2)",
    () => pick([amount(), decimal(amount()), new Big(amount()), below(9)]),
    ["x", decimal("1e12"), Infinity],
  ],
  [
    "${c}\\",
    "text",
    () => pick([text(), text(), below(9), decimal(amount()), { a: text() }]),
    ["\ud83d", Buffer.from("é"), new Date(NaN)],
  ],
  ["注", "varchar(3)", () => pick(["", "\\N", "abc", false]), ["four"]],
  ["day", "date", () => pick(["2024-02-29", "31.01.2024", ""]), ["2023-02-29", "01/02/2024"]],
  [
    "at",
    "datetime(6)",
    () => pick(["2024-02-29T10:00:00.5+09:00", "2024-02-29 10:00:00", new Date(below(2 ** 40))]),
    ["noon"],
  ],
];

describeMysql("items that go to MariaDB with no rows in between", () => {
  test("are stored or refused as by INSERT", async () => {
    const { query, write, explorer } = await withTable("mysql", "id int");
    const declared = COLUMNS.map(([name, type]) => `\`${name}\` ${type}`);
    await query(`create table fast (id int primary key, ${declared.join()})`);
    await query("create table plain like fast");
    const odd = COLUMNS.flatMap(([name, , , values]) => values.map((value) => ({ [name]: value })));
    // Every second chunk of 40 has one odd value.
    const items = range(0, 80 * odd.length - 1).map((id) => ({
      id,
      ...Object.fromEntries(COLUMNS.map(([name, , usual]) => [name, below(9) === 0 ? null : usual()])),
      ...(id % 80 === 50 && odd[Math.floor(id / 80)]),
    }));
    const load = async (table: string, chunkSize: number) => {
      const { instance } = await write(items, tableWriter(table), { chunkSize, skip: { limit: odd.length } });
      const rejects = (await explorer.rejects(instance.id)).items;
      return {
        rows: await query(
          `select json_array(id, ${COLUMNS.map(([name]) => `\`${name}\``).join()}) as v from ${table} order by id`,
        ),
        rejects: rejects.map(({ error, item }) => ({ error: error.replace(table, ""), item })),
      };
    };

    const fast = await load("fast", 40);

    expect(fast).toEqual(await load("plain", 31));
    expect(fast.rejects).toHaveLength(odd.length - 1);
  });
});
