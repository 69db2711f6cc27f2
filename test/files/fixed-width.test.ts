import { readFileSync } from "node:fs";
import { join } from "node:path";
import { field, fixedWidthReader, fixedWidthWriter } from "batchwright/files";
import iconv from "iconv-lite";
import { describe, expect, it } from "vitest";
import { commitChunk, directory, fileWith, readAll, readRestarting, scopeOf, writeAll } from "./drive.ts";

const person = { name: field.text({ width: 6 }), born: field.date({ width: 8, format: "YYYYMMDD" }) };
const born = "2026-01-31";
const read = (content, options) => readAll(fixedWidthReader(fileWith(content), options));

async function write(items, options) {
  const path = join(directory(), "out.txt");
  await writeAll(fixedWidthWriter(path, options), [items]);
  return readFileSync(path);
}

describe.each(["\n", "\r\n", ""])("fixed width with the line end %j", (lineEnd) => {
  it.each([
    { unit: "bytes", encoding: "shift_jis", names: ["さくら", "ｱあ", "Al"], texts: ["さくら", "ｱあ   ", "Al    "] },
    { unit: "bytes", encoding: "utf-8", names: ["𠮷é", "Al"], texts: ["𠮷é", "Al    "] },
    { unit: "characters", encoding: "utf-8", names: ["𠮷田", "é"], texts: ["𠮷田    ", "é     "] },
    { unit: "characters", encoding: "windows-1252", names: ["é€", "Al"], texts: ["é€    ", "Al    "] },
  ])("counts $unit of $encoding in writing and in reading", async ({ names, texts, ...options }) => {
    const items = names.map((name) => ({ name, born }));
    const bytes = await write(items, { fields: person, lineEnd, ...options });
    expect(bytes).toEqual(iconv.encode(texts.map((text) => `${text}20260131${lineEnd}`).join(""), options.encoding));
    for (const bufferSize of [1, 2, 3, 4, 5, 6, 7, undefined]) {
      expect(
        await readRestarting(fixedWidthReader(fileWith(bytes), { fields: person, bufferSize, ...options })),
      ).toEqual(items);
    }
  });
});

describe("fixed width", () => {
  const fields = {
    code: field.text({ width: 4, align: "right", pad: "*" }),
    amount: field.decimal({ width: 7, scale: 2, implied: true, pad: "0" }),
    count: field.integer({ start: 14, width: 3 }).optional(),
    note: field.text({ width: 4 }),
  };
  const items = [
    { code: "A", amount: "-12.50", count: 5, note: " x" },
    { code: "BBBB", amount: "0.00", count: null, note: "" },
  ];

  it("pads, aligns and implies decimals", async () => {
    const bytes = await write(items, { fields, recordLength: 21 });
    expect(String(bytes)).toBe("***A-001250    5 x   \nBBBB0000000          \n");
    expect(await read(bytes, { fields })).toEqual(items);
  });

  it("reads lines that an editor has trimmed, and refuses a number that is cut", async () => {
    expect(await read("***A-001250    5 x\n\nBBBB0000000\nCCCC00001\nDDDD0000001  1\n", { fields })).toMatchObject([
      ...items,
      { line: 4, error: expect.stringContaining('lacks some of "amount"') },
      { line: 5, error: expect.stringContaining('lacks some of "count"') },
    ]);
  });

  it("refuses a line that is too long, unless recordLength allows for it", async () => {
    expect(await read("Al    20260131XX\nBo    20260131\n", { fields: person })).toMatchObject([
      { error: expect.stringMatching(/`recordLength`/) },
      { name: "Bo" },
    ]);
    expect(await read("Al    20260131XX\n", { fields: person, recordLength: 16 })).toEqual([{ name: "Al", born }]);
  });

  it("names `unit` where a layout in bytes is read in characters, and the edge that splits a character", async () => {
    const text = { a: field.text({ width: 3 }), b: field.text({ width: 3 }) };
    expect(await read("éaxyz\n", { fields: text })).toMatchObject([{ error: expect.stringMatching(/Set `unit`/) }]);
    expect(await read("aaéyz\n", { fields: text, unit: "bytes" })).toMatchObject([
      { error: expect.stringMatching(/across the edge/) },
    ]);
  });

  it("reads many blocks with no line ends, and notices a last record that is cut", async () => {
    const records = await read(`\uFEFF${"Zoë   20260131".repeat(50_000)}Al  \r\n`, { fields: person });
    expect(records.filter(({ name }) => name === "Zoë")).toHaveLength(50_000);
    expect(records.slice(50_000)).toMatchObject([{ line: 50_001, error: expect.stringMatching(/cut short/) }]);
  });

  it.each([
    [{ name: "さくらこ", born }, /"name": "さくらこ" takes 8 bytes, and the field's `width` is 6/],
    [{ name: "a\nb", born }, /line end/],
    [{ name: "Al" }, /"born": The item has no value/],
    [{ name: "Al", born: "2026-02-30" }, /not a day/],
  ])("refuses to write %j", async (item, reason) => {
    await expect(write([item], { fields: person, unit: "bytes", encoding: "shift_jis" })).rejects.toThrow(reason);
  });

  it("refuses to restart with a field made wider", async () => {
    const path = join(directory(), "out.txt");
    const open = await fixedWidthWriter(path, { fields: person }).open(undefined, scopeOf());
    const state = await commitChunk(open, scopeOf(), [{ name: "Al", born }]);
    await open.close();
    const wider = fixedWidthWriter(path, { fields: { ...person, name: field.text({ width: 9 }) } });
    await expect(wider.open(state, scopeOf({ epoch: 2 }))).rejects.toThrow(/another layout/);
  });

  it("refuses a layout that cannot work when it is declared", () => {
    expect(() => fixedWidthReader("x", { fields: { a: field.text() } })).toThrow(/needs a `width`/);
    expect(() => fixedWidthReader("x", { fields: person, recordLength: 10 })).toThrow(/beyond/);
    expect(() =>
      fixedWidthWriter("x", { fields: { a: field.integer({ width: 3, pad: "0", align: "left" }) } }),
    ).toThrow(/`pad`/);
  });
});
