import type { TypeParts } from "../domain/transaction.ts";

type Rewrite = (text: string) => string;

/** A bound of a range, or a field of a composite. It is null if it is empty. */
const FIELD = String.raw`(?:"[^"\\]*(?:\\.[^"\\]*)*"|\\.|[^,"\\])*`;
const FIELDS = new RegExp(`(?<=^|,)${FIELD}`, "gs");
const BRACKETED = /^(\s*[[(])(.*)([\])]\s*)$/s;
/** An element of an array, without the white space around it. */
const ELEMENTS = /"[^"\\]*(?:\\.[^"\\]*)*"|(?:\\.|[^{},"\\\s])(?:\s*(?:\\.|[^{},"\\\s]))*/gs;
const RANGES = /[[(](?:"[^"\\]*(?:\\.[^"\\]*)*"|\\.|[^"\\\])])*[\])]/gs;

/**
 * A function that rewrites the values inside PostgreSQL's text of an array, a range, a multirange or a composite, at any
 * depth. There is none if `rewriterOf` has none for any type in it. Text that is malformed is left for the server to refuse.
 */
export function literalRewriter(
  type: TypeParts | string,
  rewriterOf: (type: string) => Rewrite | undefined,
): Rewrite | undefined {
  if (typeof type === "string") return rewriterOf(type);
  const parts = type.of.map((each) => literalRewriter(each, rewriterOf));
  const only = parts.find((each) => each !== undefined);
  if (!only) return undefined;
  switch (type.form) {
    case "array":
      return (text) =>
        text.replace(/\{.*/s, (list) =>
          list.replace(ELEMENTS, (each) => (/^null$/i.test(each) ? each : within(each, only))),
        );
    case "multirange":
      return (text) => text.replace(RANGES, only);
    default:
      return fieldsRewriter(type.form === "range" ? [only, only] : parts);
  }
}

function fieldsRewriter(parts: readonly (Rewrite | undefined)[]): Rewrite {
  return (text) => {
    const [, opening, fields = "", closing] = BRACKETED.exec(text) ?? [];
    if (opening === undefined) return text;
    let at = 0;
    const rewritten = fields.replace(FIELDS, (field) => {
      const rewrite = parts[at++];
      return rewrite && field !== "" ? within(field, rewrite) : field;
    });
    return opening + rewritten + closing;
  };
}

/** Rewrites what a part stands for once its quotes and escapes are taken off, and quotes the result. */
function within(part: string, rewrite: Rewrite): string {
  let isQuoted = false;
  const text = part.replace(/\\(.)|""?/gs, (token, escaped: string | undefined) => {
    if (token === '"') isQuoted = !isQuoted;
    return escaped ?? (token === '""' && isQuoted ? '"' : "");
  });
  return `"${rewrite(text).replace(/["\\]/g, "\\$&")}"`;
}
