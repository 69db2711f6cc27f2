import { readFileSync } from "node:fs";
import { join } from "node:path";
import { csvReader, field, fixedWidthReader, fixedWidthWriter, regexReader } from "batchwright/files";
import { describe, expect, it } from "vitest";
import { directory, fileWith, readAll, readRestarting, writeAll } from "./drive.ts";

describe("signs", () => {
  it("are read from words, and written as them", () => {
    const amount = field.decimal({ scale: 2, signs: ["Cr", "Dr"] });
    expect(["1,500.00 Cr", "700.00 Dr", "DR 5", "5cr", "-3"].map(amount.parser())).toEqual([
      "1500.00",
      "-700.00",
      "-5.00",
      "5.00",
      "-3.00",
    ]);
    expect(["1500", -700].map(amount.printer())).toEqual(["1500.00 Cr", "700.00 Dr"]);
    expect(() => amount.parser()("-700.00 Dr")).toThrow(/two signs/);
    expect(() => amount.parser()("7.0051 Dr")).toThrow('"7.0051 Dr" has more than');
    expect(() => field.decimal().parser()("700.00 Dr")).toThrow('`signs: ["Cr", "Dr"]`');
    expect(() => field.decimal({ signs: ["Cr", "CR"] })).toThrow(/two different words/);
  });

  it("are read from an overpunched digit, and written in one", async () => {
    const fields = { amount: field.decimal({ width: 7, scale: 2, implied: true, pad: "0", signs: "overpunch" }) };
    const items = await readAll(fixedWidthReader(fileWith("000012{\n000456J\nJ000000\n"), { fields }));
    expect(items.map(({ amount }) => amount)).toEqual(["1.20", "-45.61", "-10000.00"]);
    const path = join(directory(), "out.dat");
    await writeAll(fixedWidthWriter(path, { fields }), [items]);
    expect(readFileSync(path, "utf8")).toBe("000012{\n000456J\n100000}\n");
    expect(["12I", "12R", "}"].map(field.integer({ signs: "overpunch" }).parser())).toEqual([129, -129, 0]);
    expect(() => field.decimal({ scale: 2, implied: true }).parser()("000456J")).toThrow('`signs: "overpunch"`');
  });
});

it("two digits of a year stand for the hundred years from centuryStart", async () => {
  const options = { fields: { born: field.date() }, dateOrder: "DMY", centuryStart: 1930 };
  const items = await readAll(csvReader(fileWith("born\n14-03-57\n01-01-30\n31-12-29\n"), options));
  expect(items.map(({ born }) => born)).toEqual(["1957-03-14", "1930-01-01", "2029-12-31"]);
  const print = field.date({ format: "DDMMYY", centuryStart: 1930 }).printer();
  expect(print("1957-03-14")).toBe("140357");
  expect(() => print("2057-03-14")).toThrow(/1930 to 2029.*`centuryStart`/);
  expect(() => field.date({ centuryStart: 30 })).toThrow(/four digits/);
});

describe.each([
  ["fixed width", fixedWidthReader, {}],
  ["regex", regexReader, { pattern: /(?<n>.+)/ }],
])("a file of %s lines with decimal commas", (_, reader, options) => {
  const read = (text) =>
    readRestarting(reader(fileWith(text), { ...options, fields: { n: field.decimal({ width: 5 }) } }));

  it("does not take a point before three digits for a decimal mark", async () => {
    const [, , last] = await read("12,50\n13,50\n1.234\n");
    expect(last.error).toMatch(/ambiguous.*`decimalMark`/);
  });

  it("fails as a whole if most of a column is ambiguous", async () => {
    await expect(read("1.234\n2.500\n12,50\n")).rejects.toThrow(/nothing settles.*`decimalMark`/);
  });
});
