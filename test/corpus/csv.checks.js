import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { csvReader, csvWriter } from "batchwright/files";
import { parse } from "csv-parse/sync";
import { readAll, written } from "./jobs.js";

const TABLES = {
  "penguins_raw.csv": { rows: 344, columns: 17, delimiter: "," },
  "currency-codes-all.csv": { rows: 449, columns: 6, delimiter: "," },
  "unemployment.tsv": { rows: 3218, columns: 2, delimiter: "\t" },
};

export function* checks(corpus) {
  const spectrum = corpus.folder("csv-spectrum");
  for (const name of spectrum ? readdirSync(join(spectrum, "csvs")) : []) {
    yield [
      `csv-spectrum/${name} reads to its JSON`,
      async () => {
        const expected = JSON.parse(readFileSync(join(spectrum, "json", name.replace(/csv$/, "json")), "utf8"));
        assert.deepEqual(await readAll(csvReader(join(spectrum, "csvs", name))), expected);
      },
    ];
  }

  const tables = corpus.folder("csv");
  for (const [name, { rows, columns, delimiter }] of tables ? Object.entries(TABLES) : []) {
    const path = join(tables, name);
    const parsed = (file) => parse(readFileSync(file), { columns: true, delimiter });
    yield [
      `csv/${name} reads to ${rows} rows of ${columns}, with the values that csv-parse reads`,
      async () => {
        const items = await readAll(csvReader(path));
        assert.deepEqual([items.length, Object.keys(items[0]).length], [rows, columns]);
        assert.deepEqual(items, parsed(path));
      },
    ];
    yield [
      `csv/${name}, written again, opens in csv-parse`,
      async () => {
        const items = parsed(path);
        assert.deepEqual(parsed(await written(name, (out) => csvWriter(out, { verbatim: true }), items)), items);
      },
    ];
  }
}
