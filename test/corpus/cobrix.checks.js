import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { decimal } from "batchwright";
import { copybookReader, copybookWriter } from "batchwright/files";
import { isLosslessNumber, parse } from "lossless-json";
import { readAll, written } from "./jobs.js";

/** Cobrix cuts all white space and control characters from both ends of a text. We cut only the padding at its end. */
const trimmed = (text) => text.replace(/^[\0- ]+|[\0- ]+$/g, "");

/** Every value of ours must be Cobrix's, under its spelling of the name. It must have no others, but for `extra`. */
function assertSame(ours, theirs, path, { extra = /^$/, text = (each) => each } = {}) {
  if (typeof ours === "object") {
    const keys = Object.keys(ours).map((key) => key.replaceAll("-", "_"));
    assert.deepEqual(
      keys,
      Object.keys(theirs).filter((key) => keys.includes(key) || !extra.test(key)),
      path,
    );
    for (const [at, value] of Object.values(ours).entries())
      assertSame(value, theirs[keys[at]], `${path}.${keys[at]}`, { extra, text });
  } else if (!isLosslessNumber(theirs)) assert.equal(text(trimmed(ours)), text(theirs), path);
  else if (path.endsWith("FLOAT_01")) assert.equal(ours, Math.fround(Number(theirs.value)), path);
  else if (path.endsWith("DOUBLE_01")) assert.equal(ours, Number(theirs.value), path);
  else assert.equal(decimal(ours).compare(theirs.value), 0, `${path}: ${ours} is not ${theirs.value}`);
}

export function* checks(corpus) {
  const folder = corpus.folder("cobrix");
  if (!folder) return;
  const text = (path) => readFileSync(join(folder, path), "utf8");
  const dataOf = (set) => join(folder, `test${set}_data`, readdirSync(join(folder, `test${set}_data`))[0]);
  const expected = (path) =>
    text(path)
      .split(/\n(?=\{)/)
      .map((each) => parse(each));
  const described = (set, more) => ({ copybook: text(`test${set}_copybook.cob`), encoding: "ibm037", ...more });

  function reads(set, options, count, path, { order, unwrap = (each) => each, ...differences } = {}) {
    const check = async () => {
      const [items, all] = [await readAll(copybookReader(dataOf(set), options)), expected(path)];
      assert.equal(items.length, count);
      assert.ok(all.length >= Math.min(count, 50));
      const sorted = order ? items.toSorted(order) : items;
      for (const [at, each] of all.entries()) assertSame(sorted[at], unwrap(each), `record ${at + 1}`, differences);
    };
    return [`cobrix/test${set}_data reads to ${path}`, check];
  }

  function rewrites(set, options) {
    const check = async () => {
      const items = await readAll(copybookReader(dataOf(set), options));
      const copy = await written("copy.dat", (path) => copybookWriter(path, options), items);
      assert.ok(readFileSync(copy).equals(readFileSync(dataOf(set))));
    };
    return [`cobrix/test${set}_data, written again, has the same bytes`, check];
  }

  // Cobrix shows the control characters in a second view of packed zeros as nothing.
  const printable = { text: (each) => trimmed(each.replace(/\p{Cc}/gu, "")) };
  yield reads(1, described(1, { occurs: "full" }), 10, "test1_expected/test1.txt", printable);

  // Cobrix also gives the views that a record does not have, as nonsense, and adds keys of its own.
  const redefines = {
    CONTACTS: { by: "SEGMENT-ID", when: { C: "STATIC-DETAILS", P: "CONTACTS" } },
    "TAXPAYER-STR": (record) => (record["TAXPAYER-TYPE"] === "A" ? "TAXPAYER-STR" : "TAXPAYER-NUM"),
  };
  const extra = /^(File_Id|Record_|Seg_Id|STATIC_DETAILS$|CONTACTS$|TAXPAYER_(STR|NUM)$)/;
  for (const [set, littleEndian] of [
    ["5", true],
    ["5b", false],
  ]) {
    const rdw = { littleEndian, countsItself: false };
    const options = described(5, { recordFormat: "variable", rdw, redefines, nullIf: ["low-values"] });
    yield reads(set, options, 1000, `test5_expected/test${set}.txt`, { extra });
  }

  yield reads(6, described(6, { floats: "ieee" }), 100, "test6_expected/test6.txt", { order: (a, b) => a.ID - b.ID });

  // Cobrix swaps some control characters and blanks others, so those and spaces are left out on both sides.
  const visible = { text: (each) => each.replace(/[\p{Cc} ]/gu, "") };
  for (const page of ["037_ext", "273", "500", "1140"]) {
    const options = described(9, { encoding: `ibm${page.replace("_ext", "")}` });
    yield reads(9, options, 1000, `test9_expected/test9_cp${page}.txt`, visible);
  }
  yield rewrites(9, described(9, { encoding: "ibm1140" }));

  const segments = {
    copybook: text("test16_fix_len_segments.cob"),
    encoding: "ibm037",
    redefines: { COMPANY: { by: "SEGMENT-ID", when: { C: "COMPANY", P: "PERSON", B: "PO-BOX" } } },
  };
  yield reads(16, segments, 50, "test16_expected/test16.txt");

  const nested = described(21, { encoding: "ascii", recordFormat: "unframed", occurs: "shift" });
  yield reads(21, nested, 5, "test21_expected/test21.txt", { unwrap: ({ RECORD }) => RECORD });
  yield rewrites(21, nested);
}
