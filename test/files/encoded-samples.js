// Writes seeded samples of odd items in many layouts, and prints for each layout the file and the errors that came of them.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { decimal } from "batchwright";
import { csvWriter, field, fixedWidthWriter, jsonLinesWriter, jsonWriter } from "batchwright/files";
import { testScope } from "batchwright/testing";
import Big from "big.js";
import fc from "fast-check";

const often = (usual, odd) => fc.oneof({ arbitrary: usual, weight: 5 }, odd);

const HOSTILE = [
  "__proto__",
  "constructor",
  "toJSON",
  "",
  "a b",
  '"]; throw 1; //',
  "*/",
  "${x}",
  "key0",
  "\n",
  "語",
  "=x",
];
const name = often(fc.constantFrom("id", "a", "b", "c", "d", "total"), fc.constantFrom(...HOSTILE));
const names = fc.uniqueArray(name, { minLength: 1, maxLength: 5 });

const letter = fc.constantFrom(...Array.from("ab 1-.é語😀"));
const oddLetter = fc.constantFrom(...Array.from(',;|"\\\t\r\n\0=+@\u3000\u2028'), "\ud83d", "\ude00");
const text = fc.string({ unit: often(letter, oddLetter), maxLength: 6 });
const exact = fc
  .tuple(fc.oneof(fc.integer({ min: -999, max: 999 }), fc.integer(), fc.bigInt()), fc.nat(12))
  .map(([units, scale]) => decimal(`${units}e-${scale}`));
const ODD = [undefined, true, NaN, -0, -1.5, 2 ** 31, 1e21, 2n ** 64n, new Big("1e-9"), new Date(1), new Date(NaN)];
const odd = fc.constantFrom(...ODD, "NULL", [1, "a"], { a: null }, Buffer.from("a"), new Set(), () => 1);
const anything = often(fc.oneof(text, text, fc.nat(), exact, fc.constant(null)), odd);

/** Each kind of field, and the values that it takes. */
const KINDS = [
  [(place) => field.text(place), text],
  [(place) => field.text({ ...place, align: "right", pad: "0" }), text],
  [(place) => field.integer(place), fc.integer({ min: -99, max: 99_999 })],
  [(place) => field.integer({ ...place, pad: "0" }), fc.integer({ min: -99, max: 99 })],
  [
    (place) => field.decimal({ ...place, scale: 2 }),
    fc.integer({ min: -999, max: 999 }).map((n) => decimal(`${n}e-2`)),
  ],
  [(place) => field.date({ ...place, format: "DDMMYY", centuryStart: 2000 }), fc.constant("2026-01-31")],
];

class Record {}

/** Items with these keys, and some with a key more or less, in another order, or of another kind. */
function itemsOf(keys, values) {
  const entries = fc.tuple(...keys.map((key, at) => fc.tuple(fc.constant(key), values[at] ?? anything)));
  const reshape = fc.constantFrom(
    (each) => Object.fromEntries(each.slice(1)),
    (each) => Object.fromEntries(each.slice(0, -1)),
    (each) => Object.fromEntries(each.toReversed()),
    (each) => Object.fromEntries([...each, ["extra", 1]]),
    (each) => Object.fromEntries([...each.slice(0, -1), ["extra", undefined]]),
    (each) => Object.setPrototypeOf(Object.fromEntries(each), null),
    (each) => Object.setPrototypeOf(Object.fromEntries(each), Record.prototype),
    (each) => Object.create(Object.fromEntries(each)),
    () => null,
    () => "text",
  );
  const item = fc.tuple(entries, often(fc.constant(Object.fromEntries), reshape)).map(([each, make]) => make(each));
  return fc.array(item, { minLength: 30, maxLength: 30 });
}

const optional = (options) => fc.record(options, { requiredKeys: [], noNullPrototype: true });

const csvOptions = optional({
  separator: fc.constantFrom(";", "\t", "|", ".", "-", "1"),
  lineEnd: fc.constant("\r\n"),
  quoteAll: often(fc.constant(false), fc.constant(true)),
  verbatim: fc.boolean(),
  nullAs: fc.constantFrom("", "NULL", "0"),
});
const fixedOptions = optional({ unit: fc.constant("bytes"), lineEnd: fc.constantFrom("\r\n", "") });

const untyped = (writer, options, extra = () => ({})) =>
  names.chain((keys) =>
    fc.tuple(
      options.map((each) => (path) => writer(path, { ...each, ...extra(keys) })),
      itemsOf(keys, []),
    ),
  );

const typed = (writer, options) =>
  fc
    .tuple(names, fc.array(fc.constantFrom(...KINDS), { minLength: 5, maxLength: 5 }), fc.nat(2))
    .chain(([keys, kinds, gap]) => {
      const fieldAt = (at) => kinds[at][0]({ width: 7, start: 1 + at * (7 + gap) });
      const fields = Object.fromEntries(keys.map((key, at) => [key, at % 2 ? fieldAt(at) : fieldAt(at).optional()]));
      const values = kinds.map(([, usual]) => often(usual, anything));
      return fc.tuple(
        options.map((each) => (path) => writer(path, { ...each, fields })),
        itemsOf(keys, values),
      );
    });

const samples = [
  untyped(csvWriter, csvOptions),
  untyped(csvWriter, csvOptions, (keys) => ({ columns: keys.toReversed() })),
  typed(csvWriter, csvOptions),
  typed(fixedWidthWriter, fixedOptions),
  untyped(jsonLinesWriter, fc.constant({})),
  untyped(jsonWriter, fc.constant({})),
].flatMap((layouts) => fc.sample(layouts, { seed: 18, numRuns: 25 }));

/** Each of these rows outgrows the buffer that the one before has left. */
for (const [at, writer] of [csvWriter, jsonLinesWriter, fixedWidthWriter].entries()) {
  const size = 100_000 * 6 ** at;
  const fields = { long: field.text({ width: size }), a: field.text({ width: 6 }) };
  const item = { long: "x".repeat(size), a: 'é"語😀' };
  samples.push([(path) => writer(path, writer === fixedWidthWriter ? { fields } : {}), [item]]);
}

const scope = testScope();
const chunk = { ...scope, tx: { onRollback() {} } };

for (const [at, [writerAt, items]] of samples.entries()) {
  const path = join(process.argv[2], String(at));
  const writer = writerAt(path);
  const open = await writer.open(undefined, scope);
  const errors = [];
  // As a step that skips: three at a time, and one by one after a failure.
  const write = (some) => {
    try {
      open.write(some, chunk);
    } catch (error) {
      if (some.length === 1) errors.push(error.message.replace(path, ""));
      else for (const item of some) write([item]);
    }
  };
  for (let from = 0; from < items.length; from += 3) write(items.slice(from, from + 3));
  const sealed = await open.finish(chunk);
  await open.close();
  await writer.publish(sealed, scope);
  const file = readFileSync(path, "latin1").replace(/xxxxxxxx+/g, ({ length }) => `x * ${length}`);
  console.log(JSON.stringify({ written: items.length - errors.length, file, errors }));
}
