import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import { directory } from "./jobs.js";

const ROOT = join(import.meta.dirname, "../..");

/** Where each total stands in the file's trailer: its first index and its width. */
const TOTALS = { batches: [1, 6], entries: [13, 8], hash: [21, 10], debit: [31, 12], credit: [43, 12] };

const ONE_DEBIT = [1, 1, 23138010, 100000000, 0];

/** The totals of each file's records, in the order above, as an independent program added them up. */
const FIGURES = {
  "web-debit": [3, 6, 50600106, 15000, 26820],
  "two-micro-deposits": [2, 12, 72625728, 120, 120],
  flattenBatchesMultipleBatchHeaders: [4, 24, 277656120, 0, 1200000],
  "20180716-IAT-A17-A18": [2, 30, 24208576, 2000, 100000],
  "ppd-mixedDebitCredit": [1, 3, 69414030, 200000000, 200000000],
  "return-WEB": [2, 4, 18280120, 12354, 4565],
  "ppd-debit-fixedLength": [1, 1, 5320001, 10500, 0],
  "ppd-debit": ONE_DEBIT,
  "short-line": ONE_DEBIT,
  "long-line": ONE_DEBIT,
  "ppd-mixedDebitCredit-invalid": [1, 2, 46276020, 100000, 100000],
  "20110805A": [4, 83, 136685201, 5101000, 200],
  "20110729A-invalid": [4, 283, 482135671, 2687100000, 18500],
  nonascii: [1, 13, 23138010, 100000000, 0],
  "nonascii-utf8": [1, 13, 23138010, 100000000, 0],
};

/** The files whose trailer is wrong: the total, and what it says. */
const WRONG = {
  "20110805A": ["batches", 5],
  "20110729A-invalid": ["batches", 5],
  nonascii: ["entries", 1],
  "nonascii-utf8": ["entries", 1],
};

const NO_TRAILER = "adv-noFileControl";
const MISSING = 'the trailer, which starts with "9", is missing';

const TRAILER = /^9(?!9{93}).*\n?/m;

export function* checks(corpus) {
  const folder = corpus.folder("nacha");
  if (!folder) return;
  // As Latin-1, which keeps every byte.
  const textOf = (name) => readFileSync(join(folder, `${name}.ach`), "latin1");

  yield [
    "nacha: every file has its expected result",
    () => {
      const names = readdirSync(folder).flatMap((file) => /^(.*)\.ach$/.exec(file)?.[1] ?? []);
      assert.deepEqual(new Set(names), new Set([...Object.keys(FIGURES), NO_TRAILER]));
    },
  ];

  for (const [name, figures] of Object.entries(FIGURES)) {
    const totals = Object.fromEntries(Object.keys(TOTALS).map((total, index) => [total, figures[index]]));
    const encoding = name === "nonascii" ? "windows-1252" : "utf-8";
    const [total, says] = WRONG[name] ?? [];
    if (!total) yield [`nacha/${name} adds up to ${figures.join(", ")}`, () => addsUp(textOf(name), encoding, totals)];
    else {
      yield [
        `nacha/${name} is refused for its ${total}, and with that mended adds up to ${figures.join(", ")}`,
        () => {
          isRefused(
            textOf(name),
            encoding,
            `: ${total} is ${says} in the trailer and ${totals[total]} in the records.`,
          );
          addsUp(withTotal(textOf(name), total, totals[total]), encoding, totals);
        },
      ];
    }
  }

  yield [
    `nacha/${NO_TRAILER} is refused for its missing trailer`,
    () => isRefused(textOf(NO_TRAILER), "utf-8", MISSING),
  ];
  yield [
    "nacha/web-debit is refused with any one total changed, or with its trailer taken out",
    () => {
      for (const total of Object.keys(TOTALS)) {
        isRefused(withTotal(textOf("web-debit"), total, 7), "utf-8", `: ${total} is 7 in the trailer`);
      }
      isRefused(textOf("web-debit").replace(TRAILER, ""), "utf-8", MISSING);
    },
  ];
}

function withTotal(text, total, value) {
  const [start, width] = TOTALS[total];
  return text.replace(
    TRAILER,
    (line) => line.slice(0, start) + String(value).padStart(width, "0") + line.slice(start + width),
  );
}

function runExample(text, encoding) {
  const cwd = directory();
  writeFileSync(join(cwd, "in.ach"), text, "latin1");
  const command = [
    join(ROOT, "dist/cli/main.js"),
    "run",
    join(ROOT, "examples/nacha/job.ts"),
    "--db",
    "sqlite:batch.db",
  ];
  const params = ["from=in.ach", "to=out.csv", `encoding=${encoding}`];
  return {
    ...spawnSync(process.execPath, [...command, ...params], { cwd, encoding: "utf8" }),
    out: join(cwd, "out.csv"),
  };
}

function addsUp(text, encoding, totals) {
  const { status, stderr, out } = runExample(text, encoding);
  assert.equal(status, 0, stderr);
  const batches = parse(readFileSync(out), { columns: true });
  const sum = (total) => batches.reduce((all, batch) => all + Number(batch[total] ?? 1), 0);
  assert.deepEqual(Object.fromEntries(Object.keys(TOTALS).map((total) => [total, sum(total)])), totals);
}

function isRefused(text, encoding, message) {
  const { status, stderr, out } = runExample(text, encoding);
  assert.equal(status, 1, stderr);
  assert.ok(stderr.includes(message), stderr);
  assert.ok(!existsSync(out), "The job has written its output.");
}
