import { decimal } from "batchwright";
import { dice } from "../../../examples/seeded.ts";
import { range } from "../../support/batch.ts";

// Random copybooks and values. Nothing here knows a size or an offset, so that a compiler can be the judge of those.

const EDITED = [
  ["ZZ,ZZ9.99-", 5, 2, true],
  ["-(5)9", 5, 0, true],
  ["+++9.9", 3, 1, true],
  ["$$,$$9.99CR", 4, 2, true],
  ["**,**9.99", 5, 2, false],
  ["+9(4)", 4, 0, true],
  ["Z(4)", 4, 0, false],
  ["$ZZ9.99DB", 3, 2, true],
];

/** A copybook in the reference format, and a maker of its records: each an item, and the COBOL values of its fields. */
export function randomCopybook(seed: number, number: number) {
  // In a record that has DEPENDING ON, GnuCOBOL 3.1 counts the bytes of a REDEFINES twice. So a copybook has only one of them.
  const hasRedefines = number % 3 === 0;
  const roll = dice(seed, number);
  const oneOf = (choices) => choices[roll(choices.length)];
  let count = 0;
  const nextName = () => `C${number}-F${++count}`;
  const digitsOf = (length) =>
    range(1, length)
      .map(oneOf([() => 9, () => roll(10), () => roll(10), () => roll(2)]))
      .join("");

  function numberOf(clauses, digits, scale, isSigned, isBig) {
    const value = () => {
      const units = BigInt(digitsOf(1 + roll(digits))) * (isSigned && roll(2) ? -1n : 1n);
      const literal = decimal(`${units}e${-scale}`).toString();
      return { literal, value: scale > 0 ? literal : isBig ? BigInt(literal) : Number(literal) };
    };
    return { clauses, value };
  }

  function elementary() {
    const kind = roll(8);
    if (kind < 2) {
      const [size, isJustified] = [1 + roll(12), roll(5) === 0];
      const value = () => {
        const text = range(0, roll(size))
          .map(() => oneOf("ABCxyz 019-"))
          .join("")
          .trim();
        return { value: text, literal: `"${isJustified ? text.padStart(size) : text || " "}"` };
      };
      return { clauses: [`PIC X(${size})`, isJustified ? "JUST RIGHT" : ""], value };
    }
    if (kind === 2) {
      const [picture, whole, scale, isSigned] = oneOf(EDITED);
      const { clauses, value } = numberOf([`PIC ${picture}`], whole + scale, scale, isSigned, false);
      return { clauses, value, isEdited: true };
    }
    const usage = oneOf(["", "", "COMP-3", "PACKED-DECIMAL", "COMP", "USAGE IS BINARY", "COMP-5"]);
    // GnuCOBOL gives one byte to a COMP-5 of one or two digits, where IBM gives two.
    const digits = usage === "COMP-5" ? 3 + roll(16) : 1 + roll(/^$|3|PACKED/.test(usage) ? 31 : 18);
    const isSigned = roll(3) > 0;
    // With P, it scales a packed number wrongly, and never ends moving zero to a binary one.
    const zeros = roll(4) === 0 && digits < 10 && !usage ? 1 + roll(3) : 0;
    const scale = zeros > 0 ? oneOf([-zeros, digits + zeros]) : oneOf([0, roll(digits + 1)]);
    const nines = (length) => (length > 0 ? `9(${length})` : "");
    let picture = scale > 0 ? `${nines(digits - scale)}V${nines(scale)}` : nines(digits);
    if (zeros > 0) picture = scale < 0 ? `${nines(digits)}P(${zeros})` : `VP(${zeros})${nines(digits)}`;
    const sign = isSigned && !usage ? oneOf(["", "SIGN LEADING", "SIGN IS LEADING SEPARATE", "TRAILING SEPARATE"]) : "";
    const most = usage === "COMP-5" ? (digits > 9 ? 20 : digits > 4 ? 10 : 5) : digits;
    return numberOf([`PIC ${isSigned ? "S" : ""}${picture}`, usage, sign], digits, scale, isSigned, most - scale > 15);
  }

  /** Entries, and a function that adds their values to an object and to the list of moves. */
  function member(level, isTop) {
    const [name, kind] = [nextName(), roll(level > 10 ? 6 : 10)];
    if (kind === 0) return { entries: [[level, "FILLER", `PIC X(${1 + roll(4)})`]], fill() {} };
    if (kind > 6 && isTop && hasRedefines) return redefined(level, name);
    const inner = kind < 6 ? elementary() : group(level + 5, false);
    const one = (subscripts, moves) => {
      if (inner.fill) return inner.fill({}, subscripts, moves);
      const { value, literal } = inner.value();
      moves.push({ target: subscripts.length > 0 ? `${name} (${subscripts.join(" ")})` : name, literal, ...inner });
      return value;
    };
    const [max, counter] = [
      roll(3) === 0 ? 1 + roll(3) : 0,
      isTop && !hasRedefines && roll(3) > 0 ? nextName() : undefined,
    ];
    const depending = counter ? `0 TO ${max} TIMES DEPENDING ON ${counter}` : max;
    const entries = [
      [level, name, ...(inner.clauses ?? []), max ? `OCCURS ${depending}` : ""],
      ...(inner.entries ?? []),
    ];
    if (max && counter) entries.unshift([level, counter, oneOf(["PIC 9", "PIC S9(4) COMP", "PIC 9(3) COMP-3"])]);
    const fill = (object, subscripts, moves) => {
      const length = max && counter ? (object[counter] = roll(max + 1)) : max;
      if (max && counter) moves.push({ target: counter, literal: length });
      object[name] = max ? range(1, length).map((at) => one([...subscripts, at], moves)) : one(subscripts, moves);
    };
    return { entries, fill };
  }

  const redefines = {};

  function redefined(level, name) {
    const [code, other, view] = [nextName(), nextName(), elementary()];
    redefines[name] = { by: code, when: { T: name, N: other } };
    const entries = [
      [level, code, "PIC X"],
      [88, nextName(), "VALUES 'A' THRU 'M', 'T'"],
      [level, name, "PIC X(40)"],
      [level, other, `REDEFINES ${name}`, ...view.clauses],
    ];
    const fill = (object, _, moves) => {
      object[code] = oneOf(["T", "N"]);
      const [target, { value, literal }] =
        object[code] === "T" ? [name, { value: "text", literal: '"text"' }] : [other, view.value()];
      moves.push({ target: code, literal: `"${object[code]}"` }, { ...(target === other && view), target, literal });
      object[target] = value;
    };
    return { entries, fill };
  }

  function group(level, isTop) {
    const first = nextName();
    const members = range(0, roll(isTop ? 6 : 3)).map(() => member(level, isTop));
    return {
      entries: [[level, first, "PIC A"], ...members.flatMap(({ entries }) => entries)],
      fill(object, subscripts, moves) {
        object[first] = "G";
        moves.push({ target: subscripts.length > 0 ? `${first} (${subscripts.join(" ")})` : first, literal: '"G"' });
        for (const { fill } of members) fill(object, subscripts, moves);
        return object;
      },
    };
  }

  const [name, root] = [`C${number}`, group(5, true)];
  const lines = [[1, name], ...root.entries, [5, `${name}-END`, "PIC X"]].flatMap(([level, ...words]) => [
    ...(roll(6) === 0 ? ["* 05 NOT-A-FIELD PIC X."] : []),
    ...[`${String(level).padStart(2, "0")} ${words[0]}`, ...words.slice(1).filter(Boolean)].map(
      (words, at, all) => `${at === 0 ? " " : "     "}${words}${at === all.length - 1 ? "." : ""}`,
    ),
  ]);
  const copybook = lines
    .map((line, at) => `${String(at * 10).padStart(6, "0")}${line.padEnd(66)}ID${number}\n`)
    .join("");
  const record = () => {
    const moves = [];
    const item = { ...root.fill({}, [], moves), [`${name}-END`]: "#" };
    return { item, moves: [...moves, { target: `${name}-END`, literal: '"#"' }] };
  };
  return { name, copybook, redefines, record };
}
