/** A name as SQL spells it, with or without quotes. */
const NAME = /"[^"]+"|`[^`]+`|[\p{L}\p{N}_$]+/gu;

const QUALIFIED = `(?:${NAME.source})(?:\\.(?:${NAME.source}))*`;

/** The names in some SQL, without their quotes and in lower case. */
export function namesIn(text: string): string[] {
  return (text.toLowerCase().match(NAME) ?? []).map(unquoted);
}

/** The same, with the parts of a qualified name kept together. */
export function pathsIn(text: string): string[][] {
  return (text.match(new RegExp(QUALIFIED, "gu")) ?? []).map(namesIn);
}

function unquoted(name: string): string {
  return name.replaceAll(/["`]/g, "");
}

/** A place where some SQL changes rows. */
export interface Write {
  /** In lower case. TRUNCATE counts as `delete`. */
  readonly verb: string;
  /** The table that gains or loses rows, as the SQL spells it. An update has none. */
  readonly table: string | undefined;
  /** The names between the verb and its columns or values, among which are all the tables that it may change. */
  readonly names: readonly string[];
  /** The list of columns, if one follows. */
  readonly columns: string | undefined;
}

const WRITE = new RegExp(
  String.raw`\b(insert|replace|merge|update|delete|truncate)\s(?!\s*(?:on|of|to|or\s+(?:insert|update|delete))\b)` +
    String.raw`(?=\s*(?:(?:or\s+\w+\s+|ignore\s+)?(?:into|from|table)\s+|(?<=truncate\s+))(${QUALIFIED})|)` +
    String.raw`([^();]*?)(?:\(([^()]*)|\b(?:set|values?|select|using|default|where)\b|[);]|$)`,
  "giu",
);

export function writesIn(text: string): Write[] {
  return [...text.matchAll(WRITE)].map(([, word = "", table, head = "", columns]) => {
    const verb = word.toLowerCase().replace("truncate", "delete");
    const names = namesIn(`${table ?? ""} ${head}`);
    return { verb, table: verb === "update" ? undefined : table, names, columns };
  });
}

/** The names of what may be functions and procedures. */
export function callsIn(text: string): string[] {
  const calls = text.matchAll(new RegExp(`\\bcall\\s+(${QUALIFIED})|(${NAME.source})(\\s*\\()?`, "giu"));
  return [...calls].flatMap(([, called, name = "", isCall]) => namesIn(called ?? (isCall ? name : "")));
}

/** Whatever stands where a query names its tables, except in an anti-join, to which a new row can add no result. */
export function tablesIn(query: string): string[] {
  let text = query;
  for (let found; (found = /\bnot\s+(?:exists|in)\s*\(/i.exec(text));) {
    text = text.slice(0, found.index) + text.slice(endOfGroup(text, found.index));
  }
  const missing = new Set(
    [...text.matchAll(/([\w$]+)["`]?\.["`]?[\w$]+["`]?\s+is\s+null\b/gi)].map(([, name]) => name),
  );
  text = text.replaceAll(/\bleft\s+(?:outer\s+)?join\s[^()]*?([\w$]+)["`]?\s+on\b/gi, (join, alias: string) =>
    missing.has(alias) ? " on" : join,
  );
  const clauses = text.matchAll(/\b(?:from|join)\b(?=(.*?)(?:\b(?:where|select|on|using|group|order)\b|$))/gis);
  return [...clauses].flatMap(([, names = ""]) => namesIn(names));
}

/** The table of a query that only selects and filters the rows of one. */
export function onlyTableOf(query: string): string | undefined {
  let text = query;
  for (let start; (start = text.indexOf("(")) >= 0;)
    text = `${text.slice(0, start)}?${text.slice(endOfGroup(text, start))}`;
  if (!/^\s*select\b/i.test(text) || /\bunion\b/i.test(text)) return undefined;
  const from = new RegExp(
    `\\bfrom\\s+(${QUALIFIED})(?:\\s+(?:as\\s+)?\\w+)?\\s*(?:\\b(?:where|order)\\b|;?\\s*$)`,
    "iu",
  );
  const table = from.exec(text)?.[1];
  return table && unquoted(table);
}

/** The index after the bracket that closes the first one from `start` on. */
export function endOfGroup(text: string, start: number): number {
  let depth = 0;
  for (const { 0: token, index } of text.slice(start).matchAll(/'[^']*'|[()]/g)) {
    if (token === "(") depth++;
    else if (token === ")" && --depth === 0) return start + index + 1;
  }
  return text.length;
}
