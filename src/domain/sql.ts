/** A row as a query returns it. */
export type Row = Record<string, unknown>;

/** The rows of a statement. `rowCount` is how many it returned or changed. */
export type Rows<R = Row> = R[] & { readonly rowCount: number };

/** SQL text with its values kept apart: `values[i]` belongs between `texts[i]` and `texts[i + 1]`. */
export class Sql {
  readonly texts: readonly string[];
  readonly values: readonly unknown[];

  constructor(texts: readonly string[], values: readonly unknown[]) {
    this.texts = texts;
    this.values = values;
  }

  /** The whole text, with `placeholder(n)` where the nth value belongs, counted from 1. */
  render(placeholder: (n: number) => string): string {
    return this.texts.reduce((text, next, n) => text + placeholder(n) + next);
  }
}

/** Builds a piece of SQL without running it. A piece placed in another is spliced in; any other value is bound. */
export function sql(template: readonly string[], ...parts: readonly unknown[]): Sql {
  if (!Array.isArray(template)) throw new TypeError("sql is a template tag: write sql`…`, or use sql.raw(text).");
  const texts: string[] = [];
  const values: unknown[] = [];
  let text: string = template[0] ?? "";
  const bind = (value: unknown): void => {
    texts.push(text);
    values.push(value);
    text = "";
  };
  parts.forEach((part, index) => {
    if (part instanceof Sql) {
      part.texts.forEach((inner, at) => {
        text += inner;
        if (at < part.values.length) bind(part.values[at]);
      });
    } else {
      bind(part);
    }
    text += template[index + 1];
  });
  texts.push(text);
  return new Sql(texts, values);
}

/** Text that is SQL already. Never give it what a user typed. */
sql.raw = (text: string): Sql => new Sql([text], []);

/** A quoted name, such as a column's, or a schema's and a table's. */
sql.id = (...names: readonly string[]): Sql =>
  sql.raw(names.map((name) => `"${name.replaceAll('"', '""')}"`).join("."));

/** Values or pieces in a row, as in ``sql`where id in (${sql.join(ids)})` ``. */
sql.join = (parts: readonly unknown[], separator = ", "): Sql =>
  sql(["", ...parts.map((_, index) => (index < parts.length - 1 ? separator : ""))], ...parts);

/** A template tag that binds its values, runs the statement and resolves to its rows. */
export type SqlTag = <R = Row>(template: TemplateStringsArray, ...values: readonly unknown[]) => Promise<Rows<R>>;
