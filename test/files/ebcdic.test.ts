import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import * as files from "batchwright/files";
import { checkReader } from "batchwright/testing";
import { expect, test } from "vitest";
import { range } from "../support/batch.ts";
import { directory, fileWith, readAll, writeAll } from "./drive.ts";

const { field } = files;
const everyByte = Buffer.from(range(0, 255));
const iconv = (page) =>
  spawnSync("iconv", ["-f", page.toUpperCase(), "-t", "UTF-8"], { input: everyByte, encoding: "utf8" });

test.skipIf(iconv("ibm1140").status !== 0).for(["ibm037", "ibm273", "ibm500", "ibm1047", "ibm1140"])(
  "%s has the characters that iconv gives it",
  async (encoding) => {
    const [options, A] = [{ copybook: "01 A PIC X(256).", encoding }, iconv(encoding).stdout];
    expect(await readAll(files.copybookReader(fileWith(everyByte), options))).toEqual([{ A }]);
    const path = join(directory(), "out");
    await writeAll(files.copybookWriter(path, options), [[{ A }]]);
    expect(readFileSync(path)).toEqual(everyByte);
  },
);

const fields = { id: field.text({ width: 2 }), name: field.text({ width: 8 }) };
const items = [
  { id: "1", name: "[Öl] 5€" },
  { id: "2", name: "\u008e{!}" },
];

test.for([
  ["csv", {}],
  ["fixedWidth", { fields }],
  ["fixedWidth", { fields, lineEnd: "" }],
  ["json", {}],
  ["jsonLines", {}],
  ["xml", { element: "item" }],
] as const)(
  "%s is written and read in a code page, which is suggested to one who forgets it",
  { tags: "slow" },
  async ([format, more]) => {
    const [path, options] = [join(directory(), "out"), { ...more, encoding: "IBM-1140" }];
    await writeAll(Reflect.get(files, `${format}Writer`)(path, options), [items]);
    const reader = Reflect.get(files, `${format}Reader`);
    await checkReader({ reader: (buffered) => reader(path, { ...options, ...buffered }), expected: items });
    // An XML document states its own.
    if (format === "xml") expect(await readAll(reader(path, more))).toEqual(items);
    else await expect(readAll(reader(path, more))).rejects.toThrow('is EBCDIC: "ibm037", "ibm273"');
  },
);

test("a value of any length is translated whole", async () => {
  const options = { copybook: "01 A PIC X(300001).", encoding: "ibm037" };
  const [{ A }] = await readAll(files.copybookReader(fileWith(Buffer.alloc(300_001, "C1C2C3", "hex")), options));
  expect(A === `${"ABC".repeat(100_000)}A`).toBe(true);
});

test("a line ends in a new line or a line feed, with or without a return", async () => {
  const path = fileWith(Buffer.from("8115" + "f10d25" + "f215" + "f3", "hex"));
  expect(await readAll(files.csvReader(path, { encoding: "cp1047" }))).toEqual([{ a: "1" }, { a: "2" }, { a: "3" }]);
});

test("a code page is suggested too where EBCDIC seems to be one line that is too long", async () => {
  const reader = files.csvReader(fileWith(Buffer.alloc(200_000, 0xc1)), { maxRecordSize: 1000 });
  await expect(readAll(reader)).rejects.toThrow("is EBCDIC");
});
