/** A row as a query returns it. */
export type Row = Record<string, unknown>;

/** The rows of a statement. `rowCount` is how many it returned or changed. */
export type Rows<R = Row> = R[] & { readonly rowCount: number };

/** SQL text with its values kept apart: `values[i]` belongs between `texts[i]` and `texts[i + 1]`. */
export class Sql {
  readonly texts: readonly string[];
  readonly values: readonly unknown[];
  /** The texts with the names of `sql.id` in backticks, for MySQL, where double quotes make a string. */
  readonly backticked: readonly string[];

  constructor(texts: readonly string[], values: readonly unknown[], backticked = texts) {
    this.texts = texts;
    this.values = values;
    this.backticked = backticked;
  }

  /** The whole text, with `placeholder(n)` where the nth value belongs, counted from 1. */
  render(placeholder: (n: number) => string): string {
    return this.texts.reduce((text, next, n) => text + placeholder(n) + next);
  }
}

/** Builds a piece of SQL without running it. A piece placed in another is spliced in; any other value is bound. */
export function sql(template: readonly string[], ...parts: readonly unknown[]): Sql {
  if (!Array.isArray(template)) throw new TypeError("sql is a template tag: write sql`…`, or use sql.raw(text).");
  return build(template, parts);
}

function build(template: readonly string[], parts: readonly unknown[]): Sql {
  const values: unknown[] = [];
  let hasNames = false;
  for (let index = 0; index < parts.length; index++) {
    const part = parts[index];
    if (part instanceof Sql) {
      for (const value of part.values) values.push(value);
      hasNames ||= part.backticked !== part.texts;
    } else if (Array.isArray(part) && /\bin\s*\(\s*$/i.test(template[index] ?? "")) {
      throw new TypeError("An array is bound as one value. For a list, write: in (${sql.join(values)})");
    } else {
      values.push(part);
    }
  }
  return new Sql(splice(template, parts, false), values, hasNames ? splice(template, parts, true) : undefined);
}

const AROUND_A_VALUE = ["", ""];

function splice(template: readonly string[], parts: readonly unknown[], isBackticked: boolean): string[] {
  const texts: string[] = [];
  let text = template[0] ?? "";
  for (let index = 0; index < parts.length; index++) {
    const part = parts[index];
    const inner = part instanceof Sql ? (isBackticked ? part.backticked : part.texts) : AROUND_A_VALUE;
    text += inner[0];
    for (let at = 1; at < inner.length; at++) {
      texts.push(text);
      text = inner[at] as string;
    }
    text += template[index + 1];
  }
  texts.push(text);
  return texts;
}

/** Text that is SQL already. Never give it what a user typed. */
sql.raw = (text: string): Sql => new Sql([text], []);

/** A quoted name, such as a column's, or a schema's and a table's. */
sql.id = (...names: readonly string[]): Sql => {
  const within = (mark: string): string =>
    names.map((name) => mark + name.replaceAll(mark, mark + mark) + mark).join(".");
  return new Sql([within('"')], [], [within("`")]);
};

/** Values or pieces in a row, as in ``sql`where id in (${sql.join(ids)})` ``. */
sql.join = (parts: readonly unknown[], separator = ", "): Sql =>
  build(["", ...parts.map((_, index) => (index < parts.length - 1 ? separator : ""))], parts);

/** A template tag that binds its values, runs the statement and resolves to its rows. */
export type SqlTag = <R = Row>(template: TemplateStringsArray, ...values: readonly unknown[]) => Promise<Rows<R>>;
