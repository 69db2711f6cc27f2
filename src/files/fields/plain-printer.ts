import { field, type Field } from "./field.ts";

/** A field's printer for formats that store types and not spellings: it checks the value, and gives it in plain form. */
export function plainPrinter({ type, options, isOptional }: Field<unknown>): (value: unknown) => string | null {
  const plain: Field<unknown> = type === "decimal" ? field.decimal({ scale: options.scale }) : field[type]();
  return (isOptional ? plain.optional() : plain).printer();
}
