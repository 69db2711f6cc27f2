import type { Origin, SensitiveParts } from "../errors/errors.ts";
import { replaceStrings } from "./credentials.ts";

// A message may quote a record in any way, so its content is found twice: by its values, and by the quotes around it.

/** Text in quotes, unless the word before it says that it is the name of something. An inner quote may be unescaped. */
const QUOTED =
  /(?<![\p{L}\p{N}])(?<!\b(?:column|field|relation|table|constraint|index|for key|type|step|job|partition|parameter|database|schema|user|role|function|queue|stream|sheet|element) )(["'])((?:\\.|.)*?)\1(?![\p{L}\p{N}])|(?<![\p{L}\p{N}])(["']).*?\3/giu;

/** How PostgreSQL shows a row, and a key. */
const ROW = /(?<=\)=\(|row contains \().*(?=\))/g;

/** Hides what `text` quotes, except where `isHarmless` says so. A single mark, as in a hint at an option, stays. */
export function hideQuoted(text: string, isHarmless: (quoted: string) => boolean = () => false): string {
  return text
    .replace(ROW, "***")
    .replace(QUOTED, (whole, quote: string | undefined, inner: string) =>
      quote === undefined || !/[\p{L}\p{N}]/u.test(inner) || isHarmless(inner) ? whole : `${quote}***${quote}`,
    );
}

/** From this length on, a value is hidden inside a longer word too. */
const SHORTEST_WITHIN = 6;

/** Hides each of `values`, the longest first. */
export function hideValues(text: string, values: readonly string[]): string {
  const spellings = values.flatMap((value) => [value, value.trim(), JSON.stringify(value).slice(1, -1)]);
  return spellings
    .filter((value) => value.trim() !== "" && text.includes(value))
    .sort((a, b) => b.length - a.length)
    .reduce((result, value) => {
      if (value.length >= SHORTEST_WITHIN) return result.replaceAll(value, "***");
      const word = new RegExp(
        String.raw`(?<![\p{L}\p{N}])${value.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&")}(?![\p{L}\p{N}])`,
        "gu",
      );
      return result.replace(word, "***");
    }, text);
}

/** A shorter value would match the numbers and the small words of a message by chance. */
const SHORTEST_VALUE = 4;

/** The values in a record's text, as far as they can be told without its format. */
export function valuesInText(raw: string): string[] {
  return raw.split(/[,;\t|\r\n"<>{}[\]]|\s{2,}/).filter((value) => value.trim().length >= SHORTEST_VALUE);
}

/** The strings and numbers in an item's JSON, which may have been cut short, but not its keys. */
export function valuesInJson(json: string): string[] {
  const values = [...json.matchAll(/"((?:[^"\\]|\\.)*)"(:?)|-?[\d.]+/g)];
  return values.flatMap(([whole, text = whole, colon]) => (colon || text.length < SHORTEST_VALUE ? [] : text));
}

/** A message about a record, without the record's sensitive values. What it quotes stays only if the record shows it. */
export function maskMessage(text: string, { sensitive }: Partial<Origin> = {}): string {
  if (!sensitive) return text;
  return hideQuoted(hideValues(text, sensitive.values), (quoted) => sensitive.masked.includes(quoted));
}

/** An item's JSON without its sensitive fields, their values under whatever other name, and what may be made from them. */
export function maskJson(json: string, { sensitive }: Partial<Origin> = {}): string {
  if (!sensitive) return json;
  const { fields, values, others } = sensitive;
  const item: unknown = JSON.parse(json, (key, value: unknown) =>
    value !== null && (fields.includes(key) || (typeof value === "number" && values.includes(String(value))))
      ? "***"
      : value,
  );
  const masked = replaceStrings(JSON.stringify(item), (text) => hideValues(text, values));
  return others && values.some((value) => value.trim() !== "") ? maskDerived(masked, `[${others.join()}]`) : masked;
}

/**
 * A processor may have made any value from a sensitive one. So this masks each string and number in an item's JSON that
 * the JSON `read` does not have too, and tells `onMasked` its key.
 */
export function maskDerived(json: string, read: string, onMasked?: (key: string) => void): string {
  const shown = new Set<string>();
  mapValues(read, (value) => shown.add(comparable(value)));
  const item = mapValues(json, (value, key) => {
    if (value !== "***" && shown.has(comparable(value))) return value;
    onMasked?.(key);
    return "***";
  });
  return JSON.stringify(item);
}

/** Parses some JSON, with each string and number replaced. */
function mapValues(json: string, replace: (value: string | number, key: string) => unknown): unknown {
  return JSON.parse(json, (key, value: unknown) =>
    typeof value === "string" || typeof value === "number" ? replace(value, key) : value,
  );
}

/** The same for a value whose letter case, padding or decimal places a processor or a column has changed. */
function comparable(value: string | number): string {
  return String(value)
    .trim()
    .toLowerCase()
    .replace(/^(-?\d+)(?:\.0+|(\.\d*[1-9])0+)$/, "$1$2");
}

/** The sensitive parts of several records together, if any of them has some. */
export function joinSensitive(origins: readonly (Origin | undefined)[]): { sensitive?: SensitiveParts } {
  const parts = origins.flatMap((origin) => origin?.sensitive ?? []);
  if (parts.length === 0) return {};
  const masked = origins.map((origin) => origin?.sensitive?.masked ?? origin?.raw).join("\n");
  const fields = [...new Set(parts.flatMap((each) => each.fields))];
  const others = origins.flatMap((origin) =>
    origin?.sensitive ? (origin.sensitive.others ?? []) : JSON.stringify(valuesInText(origin?.raw ?? "")),
  );
  return { sensitive: { masked, fields, values: parts.flatMap((each) => each.values), others } };
}
