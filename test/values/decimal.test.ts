import { inspect, isDeepStrictEqual } from "node:util";
import { decimal, Decimal, ValidationError, type RoundingMode } from "batchwright";
import Big from "big.js";
import fc from "fast-check";
import { describe, expect, test } from "vitest";

describe("decimal()", () => {
  test.each([
    ["12.50", "12.50"],
    ["-0.00", "0.00"],
    ["+007.", "7"],
    ["-.5", "-0.5"],
    ["1e3", "1000"],
    ["1.50E-2", "0.0150"],
    [0.19, "0.19"],
    [-1e-7, "-0.0000001"],
    [-0, "0"],
    [Number.MAX_SAFE_INTEGER, "9007199254740991"],
    [2n ** 64n, "18446744073709551616"],
    [Big("-1.250e-30"), "-0.00000000000000000000000000000125"],
  ])("takes %o as %s", (value, text) => {
    expect(decimal(value).toString()).toBe(text);
  });

  const misspelt = ["", "-", ".", " 1", "1,5", "1.2.3", "0x10", "1e", "NaN", "١"];
  const inexact = [0.1 + 0.2, 1 / 3, 2 ** 53, 1e21, NaN, Infinity];
  const absurd = ["1e999999999", "1e-999999999", "1e10000", "9".repeat(10_001), 10n ** 10_000n, Big("1e999999999")];

  test("rejects what is no number, may have been rounded or is absurdly long", () => {
    for (const value of [...misspelt, ...inexact, ...absurd, null]) {
      expect(() => decimal(value as string)).toThrow(ValidationError);
    }
    expect(() => decimal("1e9999").times(10)).toThrow("at most 10000 digits");
    expect(() => decimal("1e-9999").times("0.01")).toThrow("at most 10000 digits");
    expect(() => decimal(1).dividedBy("0.00", 2, "up")).toThrow(ValidationError);
  });

  test("takes a mistake in the code for no fault of a record", () => {
    const one = decimal("1.05");
    // @ts-expect-error A misspelt field gives undefined.
    expect(() => decimal(undefined)).toThrow(TypeError);
    // @ts-expect-error The mode is missing.
    expect(() => one.round(2)).toThrow("Name a rounding mode");
    // @ts-expect-error The scale is missing.
    expect(() => one.dividedBy(3)).toThrow("A scale is a number of decimals");
    // @ts-expect-error This is how other libraries make a number.
    expect(() => new Decimal("1.5")).toThrow("call decimal(value)");
    expect(() => one.toFixed(1)).toThrow("would have to round");
  });

  test("fails where an operator or a copy would give a wrong value", () => {
    const [a, b] = [decimal(9), decimal(10)];
    // @ts-expect-error JavaScript would join their texts.
    expect(() => a + b).toThrow("Use plus");
    expect(() => a < b).toThrow("Use plus");
    expect(() => structuredClone({ a })).toThrow("a Decimal");
  });

  test("shows all its digits", () => {
    const price = decimal("12.50");
    const shown = [String(price), JSON.stringify(price), inspect([price]), price.toFixed(1), price.toFixed(3)];
    expect(shown).toEqual(["12.50", '"12.50"', "[ Decimal(12.50) ]", "12.5", "12.500"]);
  });

  test("is deeply equal only to the same value at the same scale", () => {
    for (const other of ["1.51", "15.0", "1.5"]) {
      expect(decimal("1.50")).not.toEqual(decimal(other));
      expect(isDeepStrictEqual(decimal("1.50"), decimal(other))).toBe(false);
    }
    expect(decimal("1e30").plus("1.50").minus("1e30")).toStrictEqual(decimal("1.50"));
  });
});

describe("beside big.js", () => {
  const MODES: RoundingMode[] = ["half-even", "half-up", "half-down", "up", "down", "ceiling", "floor"];

  const near = (middle: bigint) => fc.bigInt(middle - 3n, middle + 3n);
  const units = fc.oneof(
    fc.bigInt(0n, 20n),
    fc.bigInt(0n, 2000n).map((n) => n * 5n),
    fc.bigInt(0n, 2n ** 54n),
    fc.bigInt(0n, 10n ** 40n),
    // The sums, products and shifts of these land on both sides of the last safe integer.
    ...[2n ** 53n, 2n ** 52n, 2n ** 53n / 10n, 2n ** 53n / 3n, 94_906_265n, 10n ** 15n].map(near),
  );
  const scale = fc.oneof(fc.nat(2), fc.nat(20));
  const number = fc
    .tuple(fc.constantFrom("", "-"), units, scale)
    .map(([sign, digits, places]) => ({ text: Big(`${sign}${digits}e-${places}`).toFixed(places), places }));

  /** big.js has four of the modes, from which the other three follow. */
  function rounded(dividend: string, divisor: string, places: number, mode: RoundingMode): Big {
    const by = (RM: Big.RoundingMode, DP = places) => Object.assign(Big(), { DP, RM })(dividend).div(divisor);
    const [down, up] = [by(Big.roundDown), by(Big.roundUp)];
    const isTie = down.plus(up).times(divisor).eq(Big(dividend).times(2));
    return {
      down,
      up,
      "half-up": by(Big.roundHalfUp),
      "half-even": by(Big.roundHalfEven),
      "half-down": isTie ? down : by(Big.roundHalfUp),
      ceiling: up.gt(down) ? up : down,
      floor: up.lt(down) ? up : down,
    }[mode];
  }

  function expectSame(ours: Decimal, theirs: Big, places: number) {
    const text = theirs.toFixed(places);
    expect([ours.toString(), isDeepStrictEqual(ours, decimal(text))]).toEqual([text, true]);
  }

  test("every operation and mode gives the same digits", { tags: "slow" }, () => {
    const property = fc.property(number, number, scale, fc.constantFrom(...MODES), (a, b, places, mode) => {
      const [ours, theirs] = [decimal(a.text), Big(a.text)];
      expectSame(ours.plus(b.text), theirs.plus(b.text), Math.max(a.places, b.places));
      expectSame(ours.minus(b.text), theirs.minus(b.text), Math.max(a.places, b.places));
      expectSame(ours.times(b.text), theirs.times(b.text), a.places + b.places);
      expect(ours.compare(b.text)).toBe(theirs.cmp(b.text));
      for (const to of [places, Math.max(a.places - 1, 0)]) {
        expectSame(ours.round(to, mode), rounded(a.text, "1", to, mode), to);
      }
      if (Big(b.text).eq(0)) return;
      expectSame(ours.dividedBy(b.text, places, mode), rounded(a.text, b.text, places, mode), places);
    });
    fc.assert(property, { seed: 18, numRuns: 1500 });
  });
});
