import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { jsonLinesReader, jsonLinesWriter, jsonReader, jsonWriter } from "batchwright/files";
import { query } from "./duckdb.js";
import { readAll, written } from "./jobs.js";

const RECORDS = { "penguins.json": 344, "political-contributions.json": 58 };

export function* checks(corpus) {
  const folder = corpus.folder("json");
  for (const [name, count] of folder ? Object.entries(RECORDS) : []) {
    const path = join(folder, name);
    const parsed = (file) => JSON.parse(readFileSync(file, "utf8"));
    yield [
      `json/${name} reads to ${count} records, with the values that JSON.parse reads`,
      async () => {
        const items = await readAll(jsonReader(path));
        assert.equal(items.length, count);
        assert.deepEqual(items, parsed(path));
      },
    ];
    yield [
      `json/${name}, written again as JSON and as JSON Lines, opens in DuckDB`,
      async () => {
        const items = parsed(path);
        const [array, lines] = [
          await written(name, jsonWriter, items),
          await written("a.jsonl", jsonLinesWriter, items),
        ];
        const rows = async (file) => (await query("from read_json(?)", file)).getRowObjectsJson();
        assert.deepEqual(await rows(array), await rows(path));
        assert.deepEqual(await rows(lines), await rows(path));
        assert.deepEqual(parsed(array), items);
        assert.deepEqual(await readAll(jsonLinesReader(lines)), items);
      },
    ];
  }
}
