import { inColumn } from "./bad-value.ts";
import { explainAbsence, type Field, type FieldContext } from "./field.ts";

/** A field of an item, and the cell that it is read from. */
export interface Binding {
  readonly name: string;
  readonly field: Field<unknown>;
  readonly cell: number;
}

export type Item = Record<string, unknown>;

/** A function from a record's cells to its item. It throws a BadValue that names the column, the value and the reason. */
export function itemBuilder(bindings: readonly Binding[], context: FieldContext): (cells: readonly string[]) => Item {
  const columns = bindings.map(({ name, field, cell }) => ({
    name,
    cell,
    title: field.options.column ?? name,
    parse: field.parser(context),
  }));
  // Copies of one object share its shape, and a column named __proto__ is a key like any other.
  const blank: Item = Object.fromEntries(columns.map(({ name }) => [name, null]));
  return (cells) => {
    const item = { ...blank };
    for (const { name, cell, title, parse } of columns) {
      const text = cells[cell] ?? "";
      try {
        item[name] = parse(text);
      } catch (error) {
        throw inColumn(title, explainAbsence(text, error));
      }
    }
    return item;
  };
}
