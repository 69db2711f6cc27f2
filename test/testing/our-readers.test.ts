import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { iterableReader, lateBound, sequenceReader } from "batchwright";
import {
  csvReader,
  field,
  fixedWidthReader,
  jsonLinesReader,
  jsonReader,
  matchReader,
  mergeReader,
  parquetReader,
  parquetWriter,
  regexReader,
  total,
  xlsxReader,
  xlsxWriter,
  xmlReader,
} from "batchwright/files";
import { tableReader } from "batchwright/sql";
import { checkReader } from "batchwright/testing";
import { describe, expect, test } from "vitest";
import { directory, fileWith, writeAll } from "../files/drive.ts";
import { onEachDatabase, testDatabase } from "../support/databases.ts";

const conforms = (check) => expect(checkReader(check)).resolves.toBeUndefined();

const fields = { id: field.integer(), name: field.text() };
const people = [
  { id: 1, name: "Zoë" },
  { id: 2, name: "日本 🙂" },
  { id: 4, name: "x" },
];
const CSV = 'id,name\r\n1,Zoë\r\n\r\n2,"日本 🙂"\r\nthree,"bad\r\nrow"\r\n4,x';

describe("the readers of lines conform", () => {
  test.each([
    ["with a BOM, CRLF, a bad row of two lines and no last line end", `\uFEFF${CSV}`, {}],
    ["in UTF-16", Buffer.from(`\uFEFF${CSV}`, "utf16le"), { encoding: "utf-16le" }],
    ["in gzip of two members", Buffer.concat([gzipSync(CSV.slice(0, 12)), gzipSync(CSV.slice(12))]), {}],
  ])("csvReader %s", async (_, content, options) => {
    const path = fileWith(content);
    await conforms({ reader: (fed) => csvReader(path, { fields, ...options, ...fed }), expected: people });
  });

  test("csvReader over a glob with an empty file in it", async () => {
    const folder = directory();
    const files = ["id,name\n1,Zoë\n2,日本 🙂\n", "", "name,id\n", "name,id\nx,4\n"];
    files.forEach((content, index) => writeFileSync(join(folder, `${index}.csv`), content));
    await conforms({ reader: (fed) => csvReader(join(folder, "*.csv"), { fields, ...fed }), expected: people });
  });

  test("csvReader of an empty file", async () => {
    const path = fileWith("");
    await conforms({ reader: (fed) => csvReader(path, fed), expected: [] });
  });

  const slots = { id: field.integer({ width: 2 }), name: field.text({ width: 4 }) };

  test.each([
    ["with line ends", "01Zoë \n02日本 🙂\n??bad \n04x   \n"],
    ["without line ends", "01Zoë 02日本 🙂??bad 04x   "],
  ])("fixedWidthReader %s", async (_, content) => {
    const path = fileWith(content);
    await conforms({ reader: (fed) => fixedWidthReader(path, { fields: slots, ...fed }), expected: people });
  });

  test("fixedWidthReader with groups of record types between a header record and a trailer", async () => {
    const path = fileWith("H2026\nA01Zoë \nB02éé  \nA04x   \nT0307\n");
    const options = {
      types: { a: { prefix: "A", fields: slots }, b: { prefix: "B", fields: slots } },
      groupFrom: "a",
      headerRecord: { prefix: "H", fields: { year: field.integer({ width: 4 }) } },
      trailer: {
        prefix: "T",
        fields: { count: field.integer({ width: 2 }), sum: field.integer({ width: 2 }) },
        totals: { count: total.count(), sum: total.sum("id") },
      },
    };
    const expected = [
      [
        { type: "a", id: 1, name: "Zoë" },
        { type: "b", id: 2, name: "éé" },
      ],
      [{ type: "a", id: 4, name: "x" }],
    ];
    await conforms({ reader: (fed) => fixedWidthReader(path, { ...options, ...fed }), expected });
  });

  test("regexReader with records of several lines", async () => {
    const path = fileWith("#1\nZoë\n#2\n日本 🙂\n#three\nbad\n#4\nx\n");
    const options = { fields, pattern: /^#(?<id>\d)\n(?<name>.*)$/, recordStart: /^#/ };
    await conforms({ reader: (fed) => regexReader(path, { ...options, ...fed }), expected: people });
  });
});

describe("the readers of documents conform", () => {
  const [first, second, third] = people.map((person) => JSON.stringify(person));

  test("jsonLinesReader", async () => {
    const path = fileWith(`\uFEFF${first}\r\n\n${second}\n{"id":\n${third}`);
    await conforms({ reader: (fed) => jsonLinesReader(path, fed), expected: people });
  });

  test.each([
    ["plain", (text) => text],
    ["in gzip", gzipSync],
  ])("jsonReader of a nested array, %s", async (_, save) => {
    const path = fileWith(save(`\uFEFF{"a":["]\\""],"b":{"c":[\r\n${first} ,\n${second},${third}\n]},"d":1}\n`));
    await conforms({ reader: (fed) => jsonReader(path, { at: "b.c", ...fed }), expected: people });
  });

  test("xmlReader, with a namespace, a comment, an entity and CDATA", async () => {
    const path = fileWith(
      '<?xml version="1.0"?>\r\n<a xmlns:n="urn:n"><b><p><name>Zo&#235;</name></p><!-- <p/> --></b>\n' +
        '<b><p id="2"><name><![CDATA[日本 <🙂>]]></name></p>\n<p><name>x</name></p></b></a>\n',
    );
    const expected = [{ name: "Zoë" }, { "@id": "2", name: "日本 <🙂>" }, { name: "x" }];
    await conforms({ reader: (fed) => xmlReader(path, { element: "p", ...fed }), expected });
  });

  test.each([
    ["xlsxReader", (path) => xlsxWriter(path), (path, fed) => xlsxReader(path, { fields, ...fed })],
    ["parquetReader, over row groups", (path) => parquetWriter(path, { fields, rowGroupSize: 2 }), parquetReader],
  ])("%s", async (_, writerOf, readerOf) => {
    const path = join(directory(), "people");
    await writeAll(writerOf(path), [people]);
    await conforms({ reader: (fed) => readerOf(path, fed), expected: people });
  });
});

describe("the readers of other readers and of iterables conform", () => {
  test("iterableReader, sync and async", async () => {
    async function* slowly() {
      yield* people;
    }
    await conforms({ reader: () => iterableReader(() => people), expected: people });
    await conforms({ reader: () => iterableReader(slowly), expected: people });
  });

  test("sequenceReader and lateBound", async () => {
    const path = fileWith(CSV);
    const reader = (fed) =>
      sequenceReader([
        lateBound(({ params }) => csvReader(String(params.path), { fields, ...fed })),
        iterableReader(() => []),
        iterableReader(() => people),
      ]);
    await conforms({ reader, params: { path }, expected: [...people, ...people] });
  });

  const sorted = (content) => {
    const path = fileWith(`id,name\n${content.replaceAll(" ", "\n")}\n`);
    return (fed) => csvReader(path, { fields: { ...fields, id: fields.id.optional() }, ...fed });
  };
  const items = (text) => text.split(" ").map((pair) => ({ id: Number(pair[0]) || null, name: pair.at(-1) }));
  const by = [{ number: "id" }];

  test("mergeReader, with equal keys and unreadable records", async () => {
    const inputs = [sorted("?,z 1,a 2,b ?,z 2,c 5,d"), sorted(""), sorted("2,e 2,f 3,g ,h ?,z")];
    const reader = (fed) =>
      mergeReader(
        inputs.map((input) => input(fed)),
        { by },
      );
    await conforms({ reader, expected: items("1,a 2,b 2,c 2,e 2,f 3,g 5,d ,h") });
  });

  test("matchReader, with equal keys, nulls and unreadable records", async () => {
    const left = sorted("?,z 1,a 2,b ?,z 2,c 4,k 4,l 5,d ,i ,j");
    const right = sorted("2,e ?,z ?,z 2,f 3,g 4,m 4,n ,h ?,z");
    // The matches of 1 and 2 stand next to unreadable records, and are rejected with them.
    const expected = [
      { kind: "right", left: [], right: items("3,g") },
      { kind: "both", left: items("4,k 4,l"), right: items("4,m 4,n") },
      { kind: "left", left: items("5,d"), right: [] },
      { kind: "left", left: items(",i"), right: [] },
      { kind: "left", left: items(",j"), right: [] },
      { kind: "right", left: [], right: items(",h") },
    ];
    await conforms({ reader: (fed) => matchReader({ left: left(fed), right: right(fed), by }), expected });
  });

  test("matchReader that appends, with equal keys, nulls and unreadable records", async () => {
    const [left, right] = [sorted("1,a ?,z 1,b 2,c 4,d 6,e ,i"), sorted("1,p 3,q ?,z 5,r 6,s 6,t")];
    const append = { name: "other" };
    const expected = items("1,a 1,b 2,c ,i").map((item) => ({ ...item, other: item.id === 1 ? "p" : null }));
    const reader = (fed) => matchReader({ left: left(fed), right: right(fed), by, append, unmatched: "keep" });
    await conforms({ reader, expected });
  });
});

onEachDatabase("tableReader", (dialect) => {
  test("conforms, with a key of two columns and pages of two rows", async () => {
    const { url, query } = await testDatabase(dialect);
    await query("create table people (name varchar(10), id integer, primary key (name, id))");
    await query("insert into people values ('b', 1), ('a', 2), ('a', 1), ('c', 1), ('b', 3)");
    const expected = ["a1", "a2", "b1", "b3", "c1"].map(([name, id]) => ({ name, id: Number(id) }));
    const reader = () => tableReader("people", { key: ["name", "id"], pageSize: 2 });
    await conforms({ reader, expected, database: url });
  });
});
