import { readFileSync } from "node:fs";
import { join } from "node:path";
import { jsonWriter, mergedOutput, total, xmlWriter } from "batchwright/files";
import { checkWriter } from "batchwright/testing";
import { expect, test } from "vitest";
import { directory, writeAll } from "./drive.ts";

const items = [{ amount: "0.10", note: { "#text": "a", b: { c: "" } } }, { amount: "0.20" }];
const totals = { count: total.count(), sum: total.sum("amount") };

async function written(writer, options, all = items) {
  const path = join(directory(), "out");
  await writeAll(
    writer(path, options),
    all.map((item) => [item]),
  );
  return readFileSync(path, "utf8");
}

test("XML has attributes, headers and footers at each level, and indents all but text", { tags: "slow" }, async () => {
  const options = {
    root: "file/batch",
    indent: 1,
    totals,
    header: ({ count }) => ({ batch: { "@count": count, day: "1" }, "@version": "2 & 3", from: { name: "me" } }),
    footer: ({ sum }) => ({ end: "", batch: { sum } }),
  };
  const out = `<?xml version="1.0" encoding="UTF-8"?>
<file version="2 &amp; 3">
 <from>
  <name>me</name>
 </from>
 <batch count="2">
  <day>1</day>
  <item>
   <amount>0.10</amount>
   <note>a<b><c></c></b></note>
  </item>
  <item>
   <amount>0.20</amount>
  </item>
  <sum>0.30</sum>
 </batch>
 <end></end>
</file>
`;
  await expect(
    checkWriter({ writer: (folder) => xmlWriter(join(folder, "out"), options), items, expected: { out } }),
  ).resolves.toBeUndefined();
});

test("JSON has exact totals before and after its records", { tags: "slow" }, async () => {
  const options = {
    at: "data.rows",
    totals,
    header: ({ count }) => ({ count }),
    footer: ({ sum }) => ({ data: { sum } }),
  };
  const out = `{"count":2,"data":{"rows":[\n${items.map((item) => JSON.stringify(item)).join(",\n")}\n],"sum":0.30}}\n`;
  await expect(
    checkWriter({ writer: (folder) => jsonWriter(join(folder, "out"), options), items, expected: { out } }),
  ).resolves.toBeUndefined();
});

test.for([[[]], [[{ a: '{["\\,:', b: [], c: [1, {}] }, 2]]])(
  "JSON is indented as JSON.stringify would: %j",
  async ([rows]) => {
    const options = { at: "data.rows", indent: 2, header: { id: { n: 1 }, data: { day: 1 } }, footer: { end: [true] } };
    const whole = { id: { n: 1 }, data: { day: 1, rows }, end: [true] };
    expect(await written(jsonWriter, options, rows)).toBe(`${JSON.stringify(whole, null, 2)}\n`);
    expect(await written(jsonWriter, { indent: 2 }, rows)).toBe(`${JSON.stringify(rows, null, 2)}\n`);
  },
);

test.for([
  ["Set `at`", jsonWriter, { header: { a: 1 } }],
  ["is the key of the records", jsonWriter, { at: "rows", header: { rows: 1 } }],
  ["is a key of both", jsonWriter, { at: "rows", header: { a: 1 }, footer: { a: 2 } }],
  ["belong in `header`", xmlWriter, { footer: { "@a": 1 } }],
  ["is not an XML name", xmlWriter, { header: { "a b": 1 } }],
])("a header or footer that would spoil the document is refused: %s", async ([reason, writer, options]) => {
  await expect(written(writer, options)).rejects.toThrow(reason);
});

test("partitions cannot write a document with totals together", () => {
  expect(() => mergedOutput(xmlWriter("out.xml", { totals }))).toThrow("control totals count over all of them");
});
