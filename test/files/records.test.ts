import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { csvReader, csvWriter, field, fixedWidthReader, fixedWidthWriter, regexReader, total } from "batchwright/files";
import { describe, expect, it } from "vitest";
import { directory, fileWith, readAll, readRestarting, writeAll } from "./drive.ts";

describe.each([
  {
    name: "CSV",
    reader: csvReader,
    writer: csvWriter,
    text: "O,1\nOL,ab,2\nOL,c,3\nO,2\nT,5\n",
    bad: ["OL,c,3", "OL,c,x"],
  },
  {
    name: "fixed width",
    reader: fixedWidthReader,
    writer: fixedWidthWriter,
    text: "O 1\nOLab 2\nOLc  3\nO 2\nT 5\n",
    bad: ["c  3", "c  x"],
  },
])("record types in $name", ({ reader, writer, text, bad }) => {
  const types = {
    order: { prefix: "O", fields: { id: field.integer({ width: 2 }) } },
    line: { prefix: "OL", fields: { sku: field.text({ width: 2 }), n: field.integer({ width: 2 }) } },
  };
  const trailer = { prefix: "T", fields: { n: field.integer({ width: 2 }) }, totals: { n: total.sum(({ n }) => n) } };
  const records = [
    { type: "order", id: 1 },
    { type: "line", sku: "ab", n: 2 },
    { type: "line", sku: "c", n: 3 },
    { type: "order", id: 2 },
  ];

  it("are written and read by their prefixes", async () => {
    const path = join(directory(), "out");
    await writeAll(writer(path, { types, trailer }), [records]);
    expect(readFileSync(path, "utf8")).toBe(text);
    expect(await readRestarting(reader(path, { types, trailer }))).toEqual(records);
  });

  it("make one item of several lines", async () => {
    for (const bufferSize of [1, 4, undefined]) {
      const grouped = reader(fileWith(text), { types, trailer, groupFrom: "order", bufferSize });
      expect(await readRestarting(grouped)).toEqual([records.slice(0, 3), records.slice(3)]);
    }
  });

  it("lose a bad record alone, or with its group", async () => {
    const path = fileWith(text.replace(bad[0], bad[1]));
    expect(await readAll(reader(path, { types }))).toMatchObject([
      { id: 1 },
      { n: 2 },
      { line: 3 },
      { id: 2 },
      { error: expect.stringMatching(/none of the prefixes/) },
    ]);
    expect(await readAll(reader(path, { types, groupFrom: "order", ignore: /^T/ }))).toMatchObject([
      { line: 1, error: expect.stringMatching(/^Line 3: Column "n"/) },
      [{ id: 2 }],
    ]);
  });
});

describe("header and trailer records", () => {
  const fields = { account: field.integer(), amount: field.decimal() };
  const headerRecord = {
    prefix: "HDR",
    fields: { day: field.date({ format: "YYYYMMDD" }) },
    values: { day: "2026-01-31" },
  };
  const trailer = {
    prefix: "TRL",
    fields: { count: field.integer(), sum: field.decimal(), hash: field.integer() },
    totals: {
      count: total.count(),
      sum: total.sum("amount"),
      hash: total.hash("account", { digits: 3 }),
    },
  };
  const items = [
    { account: 999, amount: "0.1" },
    { account: 102, amount: "9007199254740993.20" },
  ];
  const text = "HDR,20260131\naccount,amount\n999,0.1\n102,9007199254740993.20\nTRL,2,9007199254740993.30,101\n";
  const read = (content) => readRestarting(csvReader(fileWith(content), { fields, headerRecord, trailer }));

  it("are written with exact totals, and are never items", async () => {
    const path = join(directory(), "out.csv");
    await writeAll(
      csvWriter(path, { headerRecord, trailer }),
      items.map((item) => [item]),
    );
    expect(readFileSync(path, "utf8")).toBe(text);
    expect(await read(text)).toEqual(items);
    expect(await read(`\n${text.replaceAll(",", ";").replace("20260131", "20260131;;")};;;\n`)).toEqual(items);
  });

  it("surround an empty file too", async () => {
    const path = join(directory(), "out.csv");
    await writeAll(csvWriter(path, { headerRecord, trailer }), []);
    expect(readFileSync(path, "utf8")).toBe("HDR,20260131\nTRL,0,0,0\n");
    expect(await readAll(csvReader(path, { fields, headerRecord, trailer }))).toEqual([]);
  });

  it.each([
    ["TRL,2,", "TRL,3,", /:5: count is 3 in the trailer and 2 in the records/],
    ["0.1\n", "0.11\n", /sum is 9007199254740993.30 in the trailer and 9007199254740993.31 in the records/],
    ["999", "998", /hash is 101 in the trailer and 100 in/],
    ["0.1\n", "x\n", /:5: sum is .*Unreadable records are in no sum, and there are 1/],
    [/TRL.*/, "", /trailer, which starts with "TRL", is missing.*count 2/],
    [/HDR.*/, "", /header record, which starts with "HDR", is missing/],
    [/.*/s, "", /is missing/],
    ["0131", "0130", /day is "20260130" where "20260131" is expected/],
    ["TRL,2", "TRL,two", /:5: the trailer cannot be read. Column "count"/],
    [/$/, "5,5\n", /:6: a record follows the trailer of line 5/],
  ])("fail the file where %s becomes %j", async (from, to, reason) => {
    await expect(read(text.replace(from, to))).rejects.toThrow(reason);
  });

  it("can hold each rolled file's totals at its top", async () => {
    const dir = directory();
    const counted = { prefix: "H", fields: { count: field.integer() }, totals: { count: total.count() } };
    const ids = [{ id: 1 }, { id: 2 }, { id: 3 }];
    await writeAll(csvWriter(join(dir, "{n}.csv.gz"), { headerRecord: counted, itemsPerFile: 2, bom: true }), [ids]);
    expect(readdirSync(dir).map((name) => String(gunzipSync(readFileSync(join(dir, name)))))).toEqual([
      "\uFEFFH,2\nid\n1\n2\n",
      "\uFEFFH,1\nid\n3\n",
    ]);
    const options = { fields: { id: field.integer() }, headerRecord: counted };
    expect(await readRestarting(csvReader(join(dir, "*.gz"), options))).toEqual(ids);
    await expect(readAll(csvReader(fileWith("H,2\nid\n1\n"), options))).rejects.toThrow(
      /:1: count is 2 in the header record and 1/,
    );
  });

  it("are refused at the start if a field has no value", async () => {
    const writer = csvWriter(join(directory(), "out.csv"), { trailer: { ...trailer, totals: {} } });
    await expect(writeAll(writer, [])).rejects.toThrow(/"TRL" record cannot be written. Column "count"/);
  });
});

it.each([
  [fixedWidthReader, /needs `fields` or `types`/],
  [fixedWidthWriter, /needs `fields` or `types`/],
  [regexReader, /needs `pattern`/],
])("names the option that %o cannot do without", (make: (path: string, options?) => unknown, message) => {
  expect(() => make("records.dat")).toThrow(message);
});

describe("regexReader", () => {
  it("reads named groups, typed or as text", async () => {
    const path = fileWith("GET 200\n\nnonsense\nPUT\n");
    const pattern = /^(?<verb>[A-Z]+)(?: (?<status>\d+))?$/g;
    expect(await readAll(regexReader(path, { pattern, fields: { status: field.integer().optional() } }))).toEqual([
      { status: 200 },
      { error: expect.stringMatching(/"nonsense" does not match/), line: 3, raw: "nonsense" },
      { status: null },
    ]);
    expect((await readAll(regexReader(path, { pattern })))[0]).toEqual({ verb: "GET", status: "200" });
    expect(() => regexReader(path, { pattern, fields: { size: field.integer() } })).toThrow(/\(\?<size>/);
  });

  it.each([1, 5, undefined])("reads records of several lines in buffers of %s", async (bufferSize) => {
    const log = fileWith("[1] failed\r\n  at a\r\n\r\n  at b\r\n\r\n[2] done");
    const pattern = /^\[(?<id>\d)\] (?<text>.*)$/s;
    expect(await readRestarting(regexReader(log, { pattern, recordStart: /^\[/, bufferSize }))).toEqual([
      { id: "1", text: "failed\n  at a\n\n  at b" },
      { id: "2", text: "done" },
    ]);
    const pairs = regexReader(fileWith("a\n1\n\nb\n2\nc\n"), {
      pattern: /(?<key>.)\n(?<value>.)/,
      linesPerRecord: 2,
      bufferSize,
    });
    expect(await readRestarting(pairs)).toMatchObject([
      { key: "a", value: "1" },
      { key: "b", value: "2" },
      { line: 6 },
    ]);
  });
});

it("refuses a second header record, and reads an item that only starts like one", async () => {
  const options = {
    fields: { name: field.text({ width: 5 }) },
    headerRecord: { prefix: "H", fields: { day: field.integer({ width: 4 }) } },
  };
  const read = (text: string) => readAll(fixedWidthReader(fileWith(text), options));
  expect(await read("H0131\nHanna\nBoris\n")).toEqual([{ name: "Hanna" }, { name: "Boris" }]);
  await expect(read("H0131\nHanna\nH0201\nBoris\n")).rejects.toThrow(":3: this is a second header record");
});

it("does not quote a sensitive value that a writer refuses", async () => {
  for (const card of [field.text({ width: 4 }).sensitive(), field.date({ width: 10 }).sensitive()]) {
    const writer = fixedWidthWriter(join(directory(), "out"), { fields: { card } });
    await expect(writeAll(writer, [[{ card: "4111111111111111" }]])).rejects.toThrow(
      /^Column "card": "\*{3}" \D.{0,200}$/,
    );
  }
});
