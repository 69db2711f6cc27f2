import { BadValue, show } from "../../values/bad-value.ts";

export { badValue, BadValue, show } from "../../values/bad-value.ts";

/** A value that has two readings, between which an option chooses. */
export class AmbiguousValue extends BadValue {
  constructor(text: string, reason: string) {
    super(`${show(text)} is ambiguous: ${reason}.`);
  }
}

/** Adds the column's name to a {@link BadValue}, and leaves any other error as it is. */
export function inColumn(column: string, error: unknown): unknown {
  return error instanceof BadValue ? new BadValue(`Column ${show(column)}: ${error.message}`) : error;
}
