import { JobDefinitionError } from "../../errors/errors.ts";
import type { TakesNull } from "../../item/item-source.ts";
import { BadValue, inColumn } from "../../values/bad-value.ts";
import type { Binding } from "../fields/bindings.ts";
import type { Field } from "../fields/field.ts";
import type { RowSplitter } from "./row-splitter.ts";

export interface NullOptions {
  /** What stands for null when it has no quotes, as in PostgreSQL's COPY: `""` for nothing, or a word such as `"\\N"`. */
  readonly nullAs?: string | undefined;
}

export function checkNullAs({ nullAs }: NullOptions, separator = ","): void {
  if (nullAs === undefined || (typeof nullAs === "string" && !/["\r\n]/.test(nullAs) && !nullAs.includes(separator)))
    return;
  throw new JobDefinitionError("`nullAs` must be text without a quote, a separator or a line end.");
}

/** The binding with a field that tells null from text by the quotes in the row that `splitter` stands at. */
export function withNullAs(
  binding: Binding,
  splitter: Pick<RowSplitter, "isQuoted">,
  nullAs: string,
  mayBeNull: boolean,
): Binding {
  const { field, cell } = binding;
  const isText = field.type === "text";
  if (nullAs === "" && !(isText && mayBeNull)) return binding;
  const parser: Field<unknown>["parser"] = (context) => {
    const parse = field.parser(context);
    const keepsEmpty = isText && !context?.nulls?.includes("");
    return (text) => {
      if (text !== nullAs || splitter.isQuoted(cell)) return text === "" && keepsEmpty ? text : parse(text);
      if (mayBeNull) return null;
      throw new BadValue("The value is null. If it may be, make the field `.optional()`.");
    };
  };
  return { ...binding, field: { ...field, parser } };
}

/**
 * Many writers, ours too, give a row of nulls as `"",,`, since `,,` would be passed over as empty. If the step's writer
 * could take either that or empty text in the first column, this is the error for such a row.
 */
export function allNullDoubt(
  bindings: readonly Binding[],
  { nullAs }: NullOptions,
  takesNull: TakesNull | undefined,
): unknown {
  const [first] = bindings;
  if (nullAs !== undefined || first?.cell !== 0 || takesNull?.(first.name) !== true) return undefined;
  if (!bindings.every(({ name }) => takesNull(name))) return undefined;
  const message =
    'A row of nothing but `""` may be all NULL, or start with empty text. If it is text, give the reader `nullAs: ""`. ' +
    "Otherwise write the file with that option too.";
  return inColumn(first.name, new BadValue(message));
}
