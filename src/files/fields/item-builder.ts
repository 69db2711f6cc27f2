import { inColumn } from "../../values/bad-value.ts";
import { blankItem } from "../../values/value-kinds.ts";
import { explainAbsence, type Field, type FieldContext, type Fields, inDeclaredOrder } from "./field.ts";

/** A field of an item, and the cell that it is read from. */
export interface Binding {
  readonly name: string;
  readonly field: Field<unknown>;
  readonly cell: number;
}

export type Item = Record<string, unknown>;

export function bindByPosition(fields: Fields, firstCell = 0): Binding[] {
  return inDeclaredOrder(fields).map(([name, field], index) => ({ name, field, cell: firstCell + index }));
}

type Build = (cells: readonly string[]) => Item;

interface Column extends Binding {
  readonly parse: (text: string) => unknown;
}

/** A function from a record's cells to its item. It throws a BadValue that names the column, the value and the reason. */
export function itemBuilder(bindings: readonly Binding[], context: FieldContext): Build {
  const columns = bindings.map((binding) => ({ ...binding, parse: binding.field.parser(context) }));
  const plain = plainBuilder(columns);
  return compiledBuilder(columns, plain) ?? plain;
}

function plainBuilder(columns: readonly Column[]): Build {
  const blank = blankItem(columns.map(({ name }) => name));
  return (cells) => {
    const item = { ...blank };
    for (const { name, field, cell, parse } of columns) {
      const text = cells[cell] ?? "";
      try {
        item[name] = parse(text);
      } catch (error) {
        throw inColumn(field.options.column ?? name, explainAbsence(text, error));
      }
    }
    return item;
  };
}

/** Past this many properties, V8 keeps an object as a dictionary however it is made. */
const MAX_COMPILED = 127;

/**
 * Compiles the builder to one object literal, which reads a file a seventh faster. A bad record goes to `plain` for its
 * message. The source holds only numbers: names and values are arguments, so no text of a file becomes code.
 */
function compiledBuilder(columns: readonly Column[], plain: Build): Build | undefined {
  if (columns.length > MAX_COMPILED) return undefined;
  const parameters = columns.flatMap((_, at) => [`name${at}`, `parse${at}`]);
  const entries = columns.map(({ cell }, at) => `[name${at}]: parse${at}(cells[${cell}])`);
  const source = `return (cells) => { try { return { ${entries.join(", ")} }; } catch { return plain(cells); } };`;
  try {
    // oxlint-disable-next-line typescript/no-implied-eval
    const make = new Function("plain", ...parameters, source) as (...values: unknown[]) => Build;
    // Object.keys gives V8's interned copy of a name. A title sliced from a file's text is much slower as a key.
    return make(plain, ...columns.flatMap(({ name, parse }) => [Object.keys({ [name]: 0 })[0], parse]));
  } catch (error) {
    // Node was started with --disallow-code-generation-from-strings.
    if (error instanceof EvalError) return undefined;
    throw error;
  }
}
