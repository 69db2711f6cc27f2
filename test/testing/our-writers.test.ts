import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { compositeWriter, iterableReader, lateBound, routingWriter } from "batchwright";
import {
  csvWriter,
  field,
  fixedWidthWriter,
  jsonLinesWriter,
  jsonWriter,
  parquetReader,
  parquetWriter,
  sortStep,
  splitWriter,
  total,
  xlsxReader,
  xlsxWriter,
  xmlReader,
  xmlWriter,
  jsonReader,
  jsonLinesReader,
} from "batchwright/files";
import { tableWriter } from "batchwright/sql";
import { checkWriter } from "batchwright/testing";
import { describe, expect, test } from "vitest";
import { pathsOf } from "../../src/files/steps/sort/sorted-runs.ts";
import { directory as newDirectory, readAll } from "../files/drive.ts";
import { onEachDatabase, testDatabase } from "../support/databases.ts";

const items = [
  { id: 1, name: "Zoë" },
  { id: 2, name: "a,b" },
  { id: 3, name: "ZOË" },
  { id: 4, name: "Zoë" },
];

const conforms = (writer, check = {}) => expect(checkWriter({ writer, items, ...check })).resolves.toBeUndefined();

const rows = (...ids) => `id,name\n${ids.map((id) => ["1,Zoë\n", '2,"a,b"\n', "3,ZOË\n", "4,Zoë\n"][id - 1]).join("")}`;

describe("the file writers conform", () => {
  test.each([
    ["out.csv", {}, { "out.csv": rows(1, 2, 3, 4) }],
    ["new/out.csv", { bom: true }, { "new/out.csv": `\uFEFF${rows(1, 2, 3, 4)}` }],
    ["latin.csv", { encoding: "windows-1252" }, { "latin.csv": rows(1, 2, 3, 4) }],
    ["out.csv.gz", {}, { "out.csv.gz": rows(1, 2, 3, 4) }],
    ["{n}.csv", { itemsPerFile: 2 }, { "1.csv": rows(1, 2), "2.csv": rows(3, 4) }],
    ["{n}.csv.gz", { itemsPerFile: 3 }, { "1.csv.gz": rows(1, 2, 3), "2.csv.gz": rows(4) }],
  ])("csvWriter to %s", (name, options, expected) =>
    conforms((directory) => csvWriter(join(directory, name), options), { expected }),
  );

  const fields = { id: field.integer(), name: field.text() };
  const asText = items.map(({ id, name }) => ({ id: String(id), name }));

  test.each(
    [
      [
        "jsonWriter",
        (path, options) => jsonWriter(path, { at: "a", ...options }),
        (path) => jsonReader(path, { at: "a" }),
      ],
      ["jsonLinesWriter", jsonLinesWriter, jsonLinesReader],
      ["xmlWriter", xmlWriter, (path) => xmlReader(path, { element: "item" }), asText],
      [
        "xlsxWriter",
        (path, options) => xlsxWriter(path, { fields, ...options }),
        (path) => xlsxReader(path, { fields }),
      ],
      ["parquetWriter", (path, options) => parquetWriter(path, { fields, ...options }), parquetReader],
    ].map(([name, writerOf, readerOf, expected = items]) => ({ name, writerOf, readerOf, expected })),
  )("$name, to the same bytes and rolling over", async ({ writerOf, readerOf, expected }) => {
    await conforms((directory) => writerOf(join(directory, "out")));
    const output = (directory) => readAll(readerOf(join(directory, "part-*")));
    await conforms((directory) => writerOf(join(directory, "part-{n}"), { itemsPerFile: 3 }), { output, expected });
  });

  test("fixedWidthWriter with totals in a header record and a trailer, rolling over", async () => {
    const number = field.integer({ width: 2 });
    const options = {
      fields: { id: number, name: field.text({ width: 3 }) },
      headerRecord: { prefix: "H", fields: { count: number }, totals: { count: total.count() } },
      trailer: { prefix: "T", fields: { sum: number }, totals: { sum: total.sum("id") } },
      itemsPerFile: 3,
    };
    const expected = { "1.txt": "H 3\n 1Zoë\n 2a,b\n 3ZOË\nT 6\n", "2.txt": "H 1\n 4Zoë\nT 4\n" };
    await conforms((directory) => fixedWidthWriter(join(directory, "{n}.txt"), options), { expected });
  });
});

describe("the writers of other writers conform", () => {
  test("routingWriter and lateBound", async () => {
    const writer = (directory) =>
      routingWriter(({ id }) => (id % 2 ? "odd" : "even"), {
        odd: csvWriter(join(directory, "odd.csv")),
        even: lateBound(() => csvWriter(join(directory, "even.csv"))),
      });
    await conforms(writer, { expected: { "odd.csv": rows(1, 3), "even.csv": rows(2, 4) } });
  });

  test("splitWriter", async () => {
    const writer = (directory) => splitWriter({ by: "name", to: (name) => csvWriter(join(directory, `${name}.csv`)) });
    await conforms(writer, { expected: { "Zoë.csv": rows(1, 4), "a%2Cb.csv": rows(2), "ZOË+2.csv": rows(3) } });
  });
});

test("the writer of a sort's runs conforms, with two records to a run", async () => {
  const directory = join(newDirectory(), "runs");
  const from = iterableReader(() => ["e", "b", "d", "a", "c"].map((letter) => letter.repeat(15_000)));
  const [half] = sortStep("sort", { from, by: [{ text: (text) => text }], to() {}, memory: "64KiB", directory }).steps;
  let sealed;
  await conforms(() => ({ ...half.writer, publish: (runs) => void (sealed = runs) }), {
    items: await readAll(half.reader),
    reset: () => rmSync(directory, { recursive: true, force: true }),
    output: () =>
      pathsOf(sealed).map((path) =>
        readFileSync(path, "latin1")
          .match(/\*t\w{15000}/g)
          .map((text) => text.at(-1)),
      ),
    expected: [["b", "e"], ["a", "d"], ["c"]],
  });
});

onEachDatabase("tableWriter", (dialect) => {
  test("conforms, alone and in one commit with a file", async () => {
    const { url, query } = await testDatabase(dialect);
    await query("create table people (id integer, name text)");
    const table = () => query("select * from people order by id");
    const check = { database: url, reset: () => query("delete from people") };
    await conforms(() => tableWriter("people"), { ...check, output: table, expected: items });
    await conforms((directory) => compositeWriter([tableWriter("people"), csvWriter(join(directory, "out.csv"))]), {
      ...check,
      output: async (directory) => [await table(), readFileSync(join(directory, "out.csv"), "utf8")],
      expected: [items, rows(1, 2, 3, 4)],
    });
  });
});
