import { readFileSync } from "node:fs";
import { join } from "node:path";
import * as files from "batchwright/files";
import { expect, test } from "vitest";
import { directory, fileWith, readAll, writeAll } from "./drive.ts";

const number = files.field.integer({ width: 3 });
const fields = { id: number, 2025: number, 2024: number };
const item = { id: 7, 2025: 100, 2024: 200 };
const out = (name: string) => join(directory(), name);

async function workbook() {
  const path = out("in.xlsx");
  await writeAll(files.xlsxWriter(path, { header: false }), [[{ a: 7, b: 100, c: 200 }]]);
  return path;
}

test.each([
  ["CSV without titles", () => readAll(files.csvReader(fileWith("7,100,200\n"), { fields, header: false }))],
  ["a sheet without titles", async () => readAll(files.xlsxReader(await workbook(), { fields, header: false }))],
  ["fixed-width input", () => readAll(files.fixedWidthReader(fileWith("  7100200\n"), { fields }))],
  ["fixed-width output", () => writeAll(files.fixedWidthWriter(out("out.txt"), { fields }), [[item]])],
  ["CSV output", () => writeAll(files.csvWriter(out("out.csv"), { fields }), [[item]])],
])("a field whose name is a number, and so has lost its place, is refused for %s", async (_, run) => {
  await expect(async () => run()).rejects.toThrow('The name "2024" is a number');
});

test("such a name finds its column by the title, and keeps its place in a list of columns", async () => {
  const path = out("out.csv");
  await writeAll(files.csvWriter(path, { columns: ["id", "2025", "2024"] }), [[item]]);

  expect(readFileSync(path, "utf8")).toBe("id,2025,2024\n7,100,200\n");
  expect(await readAll(files.csvReader(path, { fields }))).toEqual([item]);
});
