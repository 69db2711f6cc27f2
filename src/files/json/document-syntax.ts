import type { StepScope } from "../../domain/scope.ts";
import { badValue } from "../../values/bad-value.ts";
import { jsonText } from "../../values/exact-json.ts";
import type { TextWriterOptions } from "../output/file-writer.ts";
import { levelsOf, type DocumentSyntax, type EnvelopeOptions, type Members } from "../records/envelope.ts";
import { itemsEncoder, itemTexts } from "./items-encoder.ts";

/** A string, an empty object or array, or a mark after which a line or a space follows. */
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\}|\[\]|[{}[\],:]/g;

/** A JSON document whose array of records is under these keys. */
export function documentSyntax(
  keys: readonly string[],
  options: TextWriterOptions & Pick<EnvelopeOptions, "indent">,
  scope: StepScope,
): DocumentSyntax<unknown> {
  const { indent = 0 } = options;
  const encode = itemsEncoder(",\n", options, scope);
  const line = (level: number): string => `\n${" ".repeat(indent * level)}`;
  /** Lays out a piece of a document that has no white space, and starts at `level`. */
  const spaced = (json: string, level: number): string =>
    indent === 0
      ? json
      : json.replace(TOKEN, (token) => {
          if (token.length > 1) return token;
          if (token === ":") return ": ";
          return "]}".includes(token) ? line(--level) + token : token + line(token === "," ? level : ++level);
        });
  const levels = (members: Members): string[][] =>
    levelsOf(members, keys.slice(0, -1)).map((own, level) =>
      Object.entries(own).flatMap(([key, value]) => {
        if (key === keys[level]) throw badValue(key, "is the key of the records");
        return value === undefined ? [] : `${JSON.stringify(key)}:${jsonText(value)}`;
      }),
    );
  return {
    layout: keys,
    opening(header) {
      const before = levels(header);
      const objects = keys.map((key, level) => `{${[...(before[level] ?? []), JSON.stringify(key)].join(",")}:`);
      return `${spaced(objects.join(""), 0)}[`;
    },
    records(before, items, isFirst) {
      const start = isFirst ? before : ",";
      if (indent === 0) return encode(`${start}\n`, items, "");
      return start + line(keys.length + 1) + spaced(itemTexts(items, ",", scope), keys.length + 1);
    },
    closing(footer, hasRecords, header) {
      const [earlier, later] = [levelsOf(header, keys.slice(0, -1)), levelsOf(footer, keys.slice(0, -1))];
      const twice = later.flatMap((own, level) =>
        Object.keys(own).filter((key) => Object.hasOwn(earlier[level] ?? {}, key)),
      )[0];
      if (twice !== undefined) throw badValue(twice, "is a key of both");
      const after = levels(footer);
      const objects = keys.map((_, level) => `${["", ...(after[level] ?? [])].join(",")}}`).reverse();
      return `${hasRecords ? line(keys.length) : ""}]${spaced(objects.join(""), keys.length)}\n`;
    },
  };
}
