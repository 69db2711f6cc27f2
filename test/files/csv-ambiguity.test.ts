import { csvReader, field } from "batchwright/files";
import { expect, test } from "vitest";
import { fileWith, readAll } from "./drive.ts";

const fields = { day: field.date(), amount: field.decimal() };
const file = (...rows: string[]) => fileWith(`day;amount\n${rows.join("\n")}\n`);

test.each([
  ["day", { dateOrder: "MDY" }, ["3/4/2026;1", "3/3/2026;2", "3/5/2026;3"]],
  ["amount", { decimalMark: "," }, ["2026-03-04;1,234", "2026-03-04;7", "2026-03-04;2,500"]],
] as const)("a mostly ambiguous column %s fails the file, so that no skip hides it", async (column, setting, rows) => {
  const path = file(...rows);

  await expect(readAll(csvReader(path, { fields }))).rejects.toMatchObject({
    code: "FILE_MALFORMED",
    message: expect.stringMatching(`in.csv:2: .*column "${column}".*Set \`${Object.keys(setting)[0]}\``),
  });
  expect(await readAll(csvReader(path, { fields, ...setting }))).toMatchObject(
    rows.map(() => ({ day: expect.stringMatching(/^2026-03/) })),
  );
});

test("a few ambiguous values are bad records", async () => {
  const records = await readAll(
    csvReader(file("3/4/2026;1", "2026-03-04;2", "3/5/2026;3", "2026-03-05;4"), { fields }),
  );

  expect(records.map((record) => record.amount)).toEqual([undefined, "2", undefined, "4"]);
});

test("a file without titles that commas and semicolons split alike is not guessed at", async () => {
  const path = fileWith("Al;12,50\nBo;7,25\n");
  const options = { header: false, fields: { name: field.text(), amount: field.decimal() } };

  await expect(readAll(csvReader(path, options))).rejects.toThrow('both "," and ";" split every row evenly');
  expect(await readAll(csvReader(path, { ...options, separator: ";" }))).toEqual([
    { name: "Al", amount: "12.50" },
    { name: "Bo", amount: "7.25" },
  ]);
});

test("the refusal of an ambiguous column shows no sensitive value", async () => {
  const reader = csvReader(file("3/4/2026;1", "3/5/2026;2"), { fields: { day: field.date().sensitive() } });

  await expect(readAll(reader)).rejects.toThrow('column "day". A value is ambiguous');
});
