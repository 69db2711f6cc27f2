import { readFileSync } from "node:fs";
import { join } from "node:path";
import { csvReader, csvWriter, field } from "batchwright/files";
import { describe, expect, it } from "vitest";
import { directory, fileWith, readAll, readRestarting, writeAll } from "./drive.ts";

const fields = { id: field.integer().optional(), note: field.text().optional() };
const notes = async (text, options = {}) =>
  (await readRestarting(csvReader(fileWith(text), { fields, ...options }))).map(({ note }) => note);

async function written(items, options = {}) {
  const path = join(directory(), "out.csv");
  await writeAll(csvWriter(path, options), [items]);
  return path;
}

describe("null and empty text in CSV", () => {
  it("are both written as nothing", async () => {
    const items = [
      { id: 1, note: "" },
      { id: 2, note: null },
      { id: null, note: "" },
      { id: null, note: " " },
    ];
    expect(readFileSync(await written(items), "utf8")).toBe('id,note\n1,\n2,\n"",\n"", \n');
  });

  it("are both null to an optional field, unless `nullAs` keeps them apart", async () => {
    expect(await notes('id,note\n1,""\n2,\n')).toEqual([null, null]);
    expect(await notes('id,note\n1,""\n2,\n', { nullAs: "" })).toEqual(["", null]);
  });

  it("are kept apart by `nullAs` in records of several types", async () => {
    const options = { fields: undefined, types: { line: { prefix: "L", fields } } };
    expect(await notes('L,1,""\nL,2,\n', options)).toEqual([null, null]);
    expect(await notes('L,1,""\nL,2,\n', { ...options, nullAs: "" })).toEqual(["", null]);
  });

  it("are both empty strings without fields", async () => {
    expect(await readAll(csvReader(fileWith('a,b\n"",\n')))).toEqual([{ a: "", b: "" }]);
  });

  it.each([{ nullAs: "" }, { nullAs: "\\N" }, { nullAs: "", quoteAll: true }])(
    "come back in every combination with %j",
    async (options) => {
      const values = [null, "", " ", "\\N", "x"];
      const pairs = values.flatMap((a) => values.map((b) => ({ a, b })));
      for (const items of [pairs, values.map((a) => ({ a }))]) {
        expect(await readRestarting(csvReader(await written(items, options), options))).toEqual(items);
      }
    },
  );
});
