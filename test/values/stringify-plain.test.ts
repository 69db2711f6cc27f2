import { decimal } from "batchwright";
import { stringify } from "devalue";
import fc from "fast-check";
import { expect, test } from "vitest";
import { stringifyPlain } from "../../src/values/stringify-plain.ts";

const seed = Number(process.env.BATCHWRIGHT_TEST_SEED ?? 1);

test("a position is encoded by the fast path, with its shared parts and cycles", () => {
  const keys = ["id", "name"];
  const position = { offset: 7, ties: Infinity, lost: undefined, state: { line: 7, keys, last: [keys, null, "a\n"] } };
  Object.assign(position.state, { position });
  expect(stringifyPlain(position)).toBe(stringify(position));
});

test("the fast path gives devalue's text or none", () => {
  const text = fc.oneof(fc.string({ unit: "binary" }), fc.constantFrom("\ud800", "<", "\u2028", "__proto__", "toJSON"));
  const values = fc.anything({
    key: fc.oneof(text, fc.nat(9).map(String)),
    values: [text, fc.double(), fc.nat(3), fc.boolean(), fc.constantFrom(null, undefined, -0, Infinity, NaN)],
    maxKeys: 3,
    withBigInt: true,
    withDate: true,
    withMap: true,
    withNullPrototype: true,
    withSparseArray: true,
  });
  let taken = 0;
  const agrees = (value: unknown): void => {
    const fast = stringifyPlain(value);
    if (fast === undefined) return;
    expect(fast).toBe(stringify(value));
    taken++;
  };
  fc.assert(fc.property(values, agrees), { seed, numRuns: 3000 });
  expect(taken).toBeGreaterThan(300);
});

test.each([
  ["a function", () => 1],
  ["a symbol", Symbol("value")],
  ["a key that is a symbol", { [Symbol("key")]: 1 }],
  ["a key named __proto__", JSON.parse('{"__proto__":1}')],
  ["a Decimal", decimal("1.5")],
  ["an instance of a class", new (class Cursor {})()],
])("%s is left to devalue", (_, member) => {
  expect(stringifyPlain({ member })).toBeUndefined();
});
