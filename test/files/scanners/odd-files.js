// Seeded files of usual and odd records, each with the options of its reader.
import { csvReader, field, fixedWidthReader, jsonLinesReader, total } from "batchwright/files";

const NAMES = [
  "id",
  "__proto__",
  "constructor",
  'a"b',
  "a,b",
  "`${x}`",
  "');throw 1;//",
  "名前",
  "\\u0041",
  "a b",
  "toString",
];

const TEXTS = [
  "",
  "x",
  "Ann",
  "a longer piece of plain text",
  "Zürich",
  "東京都千代田区".repeat(4),
  "かな",
  "😀 ok",
  "id",
];
const ODD_TEXTS = [
  " ",
  "\u00a0",
  "\u3000",
  "\ufeffid",
  " x ",
  "a,b;c|d\te",
  '5" pipe',
  '"',
  "'",
  "\\N",
  "NULL",
  "\\",
  "\0\x1f\x7f",
  "a\rb",
  "a\nb",
  'é"\r\n"é',
];
const NUMBERS = [
  "0",
  "7",
  "-7",
  "-0",
  "007",
  "123456789012345",
  "9007199254740993",
  "+1",
  "-",
  "1-",
  " 1",
  "1e3",
  "1,234",
  "1/",
  "1:",
];
const DECIMALS = [
  "0.00",
  "-0.00",
  "12.50",
  "-0.05",
  "00.50",
  "1.234",
  "1.",
  ".50",
  "-.50",
  "1.2.30",
  "12,50",
  `1.${"0".repeat(34)}`,
  "5",
];
const DATES = [
  "2026-01-31",
  "2024-02-29",
  "2026-02-29",
  "1900-02-29",
  "0000-01-01",
  "2026-13-01",
  "2026-1-031",
  "2026-01-0:",
  "31.01.2026",
];
const TIMES = [
  "2026-01-31T10:00:00Z",
  "2026-01-31 23:59:59.5+02",
  "2026-01-31 10:00:00+00",
  "2026-02-30 10:00:00",
  "2026-01-31",
];

const checked = (base) => ({ ...base, parser: (context) => (text) => `<${base.parser(context)(text)}>` });

/** Each makes a field from its placement, and has the texts that it is given. */
const KINDS = [
  [field.text, TEXTS],
  [field.text, TEXTS],
  [(place) => field.text({ ...place, trim: true }), TEXTS],
  [field.integer, NUMBERS],
  [(place) => field.integer({ ...place, signs: ["Cr", "Dr"] }), NUMBERS],
  [(place) => checked(field.integer(place)), NUMBERS],
  [field.bigint, NUMBERS],
  [field.decimal, DECIMALS],
  [(place) => field.decimal({ ...place, scale: 2 }), DECIMALS],
  [(place) => field.decimal({ ...place, scale: 2, implied: true }), NUMBERS],
  [field.date, DATES],
  [(place) => field.date({ ...place, format: "YYYY-DD-MM" }), DATES],
  [field.timestamp, TIMES],
  [field.boolean, ["true", "N", "1", " yes", "2"]],
];

export function seeded(seed) {
  const next = () => {
    seed = (seed + 0x9e3779b9) | 0;
    const mixed = Math.imul(seed ^ (seed >>> 16), 0x21f0aaad);
    return (Math.imul(mixed ^ (mixed >>> 15), 0x735a2d97) >>> 0) / 2 ** 32;
  };
  const below = (count) => Math.floor(next() * count);
  const pick = (choices) => choices[below(choices.length)];
  const some = (share, options) => Object.fromEntries(Object.entries(options).filter(() => next() < share));
  return { chance: (share) => next() < share, below, pick, some };
}

const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));

function columnsOf({ chance, below, pick }, most) {
  const first = below(NAMES.length);
  return times(1 + below(most), (at) => {
    const [make, texts] = pick(KINDS);
    const isOptional = chance(0.4);
    return {
      name: at < NAMES.length ? NAMES[(first + at) % NAMES.length] : `c${at}`,
      field: (place) => (isOptional ? make(place).optional() : make(place)),
      text: () =>
        isOptional && chance(0.3)
          ? ""
          : chance(1 / most)
            ? pick(chance(0.7) ? texts : ODD_TEXTS)
            : texts[0] || pick(texts),
    };
  });
}

function spelling({ pick, some }) {
  return some(0.15, {
    trim: true,
    nulls: pick([["NULL"], ["0"], [""], ["2026-01-31", "x"]]),
    decimalMark: pick([".", ","]),
    ignore: /^7|é/,
  });
}

/** Now and then a line is damaged. */
function damaged({ chance, below, pick }, line, marks) {
  if (!chance(0.12)) return line;
  const [characters, inserted] = [Array.from(line), pick([...marks, "", " ", "\r", "\u3000", "\t"])];
  if (chance(0.2)) return inserted.repeat(below(5));
  characters.splice(chance(0.3) ? characters.length : below(characters.length), below(2), inserted);
  return characters.join("");
}

const TRAILER = { prefix: "END", fields: { rows: field.integer({ width: 4 }) }, totals: { rows: total.count() } };

function csv(random, rows, most) {
  const { chance, pick, some } = random;
  const [separator, quote] = [pick([",", ",", ";", "\t", "|", " "]), pick(['"', '"', '"', "'", false])];
  const columns = columnsOf(random, most);
  const [quoting, ending] = [pick([0, 0.1, 1]), chance(0.1) ? separator : ""];
  const cell = (text) =>
    quote && (chance(quoting) || [separator, quote, "\n"].some((mark) => text.includes(mark)))
      ? quote + text.replaceAll(quote, quote + quote) + quote
      : text;
  const row = (texts) => texts.map(cell).join(separator) + ending;
  const isTyped = chance(0.75);
  const header = !isTyped || chance(0.8);
  const titles = row(columns.map(({ name }, at) => (!isTyped && at === 2 && chance(0.3) ? "" : name)));
  const read = header ? columns.filter((_, at) => at === 0 || chance(0.8)).reverse() : columns;
  const lines = times(rows, () =>
    chance(0.02) ? titles : damaged(random, row(columns.map(({ text }) => text())), [separator, '"']),
  );
  const options = {
    separator,
    quote,
    header,
    ...(isTyped && { fields: Object.fromEntries(read.map(({ name, field }) => [name, field()])) }),
    ...spelling(random),
    ...some(0.15, { nullAs: pick(["", "\\N"]), ragged: true, headerRepeats: chance(0.5), trailer: TRAILER }),
  };
  if (options.trailer) lines.push(`END${separator}${rows}`);
  return { reader: csvReader, options, lines: header ? [titles, ...lines] : lines };
}

function fixedWidth(random, rows, most) {
  const { chance, below, pick, some } = random;
  const unit = pick([undefined, "characters", "bytes"]);
  const measure = (text) => (unit === "bytes" ? Buffer.byteLength(text) : Array.from(text).length);
  let end = 0;
  const slots = columnsOf(random, most).map((column) => {
    const gap = chance(0.2) ? "·.".slice(below(2)) : "";
    const place = {
      start: end + measure(gap) + 1,
      width: 20 + below(9),
      align: pick(["left", "right"]),
      pad: pick([" ", " ", "*"]),
    };
    if (place.align === "right" && chance(0.2)) place.pad = "0";
    end = place.start - 1 + place.width;
    return { ...column, gap, place };
  });
  const cell = ({ gap, place: { width, align, pad }, text }) => {
    const value = Array.from(text()).slice(0, width);
    while (measure(value.join("")) > width) value.pop();
    const filling = (chance(0.05) ? " " : pad).repeat(width - measure(value.join("")));
    return gap + (align === "left" ? value.join("") + filling : filling + value.join(""));
  };
  const strips = chance(0.3);
  const lines = times(rows, () => damaged(random, slots.map(cell).join(""), ["é", "x"])).map((line) =>
    strips ? line.trimEnd() : line,
  );
  const fields = Object.fromEntries(slots.map(({ name, field, place }) => [name, field(place)]));
  const options = { fields, unit, ...spelling(random), ...some(0.15, { recordLength: end + 2, trailer: TRAILER }) };
  if (options.trailer) lines.push(`END${String(rows).padStart(4)}`);
  return { reader: fixedWidthReader, options, lines };
}

const JSON_WORDS = [
  "true",
  "false",
  "null",
  "0",
  "-0",
  "12.50",
  "-0.1",
  "0.30000000000004",
  "123456789012345",
  "[]",
  '[1, "é"]',
];
const ODD_JSON = [
  "9007199254740993",
  "0.12345678901234567891",
  "1e3",
  "1E400",
  "01",
  "1.",
  "-",
  ".5",
  "NaN",
  "fals",
  "nul",
  "{}",
  '{"a":1,"a":2}',
  "[1,]",
  "[[[[1]]]]",
  '"\\u00e9\\ud83d"',
  '"\\x"',
  '"\x1f"',
  '"\\',
];

function jsonLines(random, rows, most) {
  const { chance, below, pick, some } = random;
  const [comma, colon] = pick([
    [",", ":"],
    [", ", ": "],
    [" , ", " : "],
  ]);
  const scalar = () =>
    chance(0.2 / most)
      ? pick(ODD_JSON)
      : chance(0.5)
        ? pick(JSON_WORDS)
        : JSON.stringify(pick(chance(0.8) ? TEXTS : ODD_TEXTS));
  const object = (depth, count) => {
    const members = columnsOf(random, count).map(({ name }) => {
      const inner = depth < 2 && chance(0.15) ? object(depth + 1, 3) : undefined;
      const list = () => `[${times(below(3), inner).join(comma)}]`;
      const key = JSON.stringify(chance(0.8) ? name.replace("__proto__", "7") : name);
      return { key, value: inner && chance(0.5) ? list : (inner ?? scalar) };
    });
    const keyOf = (own) => (chance(0.1 / most) ? pick(members).key : own);
    return () => `{${members.map(({ key, value }) => keyOf(key) + colon + value()).join(comma)}}`;
  };
  const record = object(0, most);
  const options = some(0.2, { numbersAsText: true, duplicateKeys: pick(["first", "last"]), maxDepth: 3 + below(3) });
  return {
    reader: jsonLinesReader,
    options,
    lines: times(rows, (at) => (at === 0 ? record() : damaged(random, record(), '",:{}]\\0'.split("")))),
  };
}

export const FORMATS = { csv, "fixed width": fixedWidth, "json lines": jsonLines };

/** Most files are short. Some have many columns, and some go on far past what is decoded to decide their layout. */
export function oddFile(format, seed) {
  const random = seeded(seed);
  const { chance, below, pick } = random;
  const isLong = seed % 33 === 0;
  const { reader, options, lines } = FORMATS[format](random, isLong ? 150 : 40, seed % 50 === 1 ? 200 : 6);
  const lineEnd = pick(["\n", "\n", "\r\n"]);
  const copies = isLong ? Math.ceil(150_000 / lines.join().length) : 0;
  const all = [...lines.slice(0, -1), ...times(copies, () => lines.slice(1, -1)).flat(), lines.at(-1)];
  const bytes = Buffer.from((chance(0.1) ? "\ufeff" : "") + all.join(lineEnd) + (chance(0.8) ? lineEnd : ""));
  if (chance(0.1)) bytes[bytes.length - 1 - below(bytes.length / 3)] = pick([0xff, 0xc3, 0x80]);
  const sizes = {
    bufferSize: pick([undefined, 500 + below(70_000)]),
    maxRecordSize: pick([undefined, undefined, 250 + below(2000)]),
  };
  return { bytes, reader: (path, more) => reader(path, { ...options, ...sizes, ...more }), isLong, random };
}
