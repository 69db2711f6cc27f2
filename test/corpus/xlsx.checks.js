import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { field, xlsxReader, xlsxWriter } from "batchwright/files";
import { readAll, written } from "./jobs.js";
import { convert, sheetsIn } from "./libreoffice.js";

/** The text that xlsxReader should give for a cell as LibreOffice has it. */
function textOf({ type, value, shown }) {
  if (type === "string") return shown;
  if (type === "date") return value.replace("T00:00:00", "");
  if (type === "time") return value.replace(/PT(\d+)H(\d+)M([\d.]+)S/, "$1:$2:$3");
  if (type === "boolean") return shown.toLowerCase();
  return String(Number(value));
}

/** Where LibreOffice misreads a sample. */
const CORRECTIONS = {
  // It is a day early before March 1900, since it does not count Excel's false leap day. Column B has what was typed.
  "dates-leap-year-1900-xlsx.xlsx": (row) =>
    row.A.includes("T") && row.A < "1900-03" ? { ...row, A: row.B.replace(" ", "T") } : row,
  // It drops D2, which has both a number and the inline text "1.".
  "inlineStr.xlsx": (row, index) => (index === 1 ? { ...row, D: "1." } : row),
};

const mapCells = (rows, map) =>
  rows.map((row) => Object.fromEntries(Object.entries(row).map(([at, cell]) => [at, map(cell)])));

const fields = {
  text: field.text(),
  count: field.integer().optional(),
  big: field.bigint().optional(),
  amount: field.decimal({ scale: 2 }).optional(),
  day: field.date().optional(),
  at: field.timestamp().optional(),
  paid: field.boolean().optional(),
};
const blank = { count: null, big: null, amount: null, day: null, at: null, paid: null };
const TEXTS = ["=1+1", "+SUM(A1)", "-2+3", "@A1", "007", " <a> & é😀 ", "two\nlines", "_x0041_"];
const ITEMS = [
  {
    text: "a",
    count: -5,
    big: 12345678901234567890n,
    amount: "1234.50",
    day: "2026-01-31",
    at: "2026-01-31T10:30:05",
    paid: true,
  },
  ...TEXTS.map((text) => ({ text, ...blank })),
];

export function* checks(corpus) {
  const folder = corpus.folder("xlsx");
  if (!folder) return;
  const names = readdirSync(folder).filter((name) => name.endsWith(".xlsx"));
  let converted;
  for (const [index, name] of names.entries()) {
    yield [
      `xlsx/${name} reads, in every sheet, to the values that LibreOffice reads`,
      async () => {
        converted ??= convert("fods", ...names.map((each) => join(folder, each)));
        const sheets = sheetsIn(converted[index]);
        assert.ok([...sheets.values()].flat().length > 0);
        for (const [sheet, rows] of sheets) {
          const items = await readAll(xlsxReader(join(folder, name), { sheet, header: false }));
          assert.deepEqual(
            mapCells(items, (text) => text.replace("T00:00:00", "")),
            mapCells(rows, textOf).map(CORRECTIONS[name] ?? ((row) => row)),
          );
        }
      },
    ];
  }

  yield [
    "what xlsxWriter writes has its types in LibreOffice, and no text becomes a formula",
    async () => {
      const path = await written("a.xlsx", (out) => xlsxWriter(out, { fields, sheet: "R&D" }), ITEMS);
      const [header, first, ...rest] = mapCells(sheetsIn(convert("fods", path)[0]).get("R&D"), (cell) => {
        assert.equal(cell.formula, undefined);
        return `${cell.type} ${cell.shown}`;
      }).map(Object.values);
      assert.deepEqual(
        header,
        Object.keys(fields).map((key) => `string ${key}`),
      );
      assert.deepEqual(first, [
        "string a",
        "float -5",
        "string 12345678901234567890",
        "float 1234.50",
        "date 2026-01-31",
        "date 2026-01-31 10:30:05",
        "boolean TRUE",
      ]);
      assert.deepEqual(
        rest.flat(),
        TEXTS.map((text) => `string ${text}`),
      );
    },
  ];
  yield [
    "what xlsxWriter writes reads the same after LibreOffice has saved it again",
    async () => {
      const [saved] = convert("xlsx", await written("a.xlsx", (out) => xlsxWriter(out, { fields }), ITEMS));
      assert.deepEqual(await readAll(xlsxReader(saved, { fields })), ITEMS);
    },
  ];
}
