import { isSmallNatural, Utf8Builder } from "../values/utf8-builder.ts";

/** How one column's values are written. */
export interface TextField {
  /** Whether a string needs no `toText`. */
  readonly takesText: boolean;
  readonly toText: (value: unknown) => string | null;
}

const ESCAPES: Readonly<Record<string, string>> = { "\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r" };
const [TAB, LINE_FEED] = [9, 10];
const NULL = [...Buffer.from("\\N")];

/** All calls share one buffer, which is safe because rows are encoded synchronously. */
const out = new Utf8Builder(Object.keys(ESCAPES).join(""));

/** Rows in the text format that COPY and LOAD DATA share. `values` holds them one after another. */
export function tabSeparated(values: readonly unknown[], fields: readonly TextField[]): Buffer {
  const last = fields.length - 1;
  out.length = 0;
  for (let index = 0, column = 0; index < values.length; index++, column = column === last ? 0 : column + 1) {
    const value = values[index];
    if (isSmallNatural(value)) {
      out.digits(value);
    } else {
      const field = fields[column] as TextField;
      const text = typeof value === "string" && field.takesText ? value : field.toText(value);
      if (text === null) for (const code of NULL) out.ascii(code);
      else if (!out.plain(text)) out.verbatim(text.replace(/[\\\t\n\r]/g, (char) => ESCAPES[char] ?? char));
    }
    out.ascii(column === last ? LINE_FEED : TAB);
  }
  return out.copy();
}
