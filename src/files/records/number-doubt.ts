import { BadValue } from "../../values/bad-value.ts";
import { bindByPosition, describeUnsettled, spellingsShown } from "../fields/bindings.ts";
import type { FieldContext, Fields } from "../fields/field.ts";
import { malformedFile } from "../input/input-errors.ts";
import type { TextInput } from "../lines/text-input.ts";

/** What the first lines show of a file whose spellings only options settle. It is kept in the position. */
export interface NumberDoubt {
  /** Set if they have a decimal comma, so that the point in `1.234` may group thousands. */
  readonly doubtsPoint?: true;
}

const SAMPLE_LINES = 1000;

/** Looks at the lines from where `input` stands, and refuses a file with a column that is mostly ambiguous. */
export async function numberDoubtOf(
  input: TextInput,
  fields: Fields,
  context: FieldContext,
  cellsOf: (line: string) => readonly string[] | undefined,
): Promise<NumberDoubt> {
  const rows = (await input.sample()).split(input.newline, SAMPLE_LINES).flatMap((line) => {
    try {
      const cells = cellsOf(line.replace(/\r+$/, ""));
      return cells ? [cells] : [];
    } catch (error) {
      if (error instanceof BadValue) return [];
      throw error;
    }
  });
  const bindings = bindByPosition(fields);
  const doubt: NumberDoubt = spellingsShown(bindings, rows).some((shown) => shown.doubtsPoint)
    ? { doubtsPoint: true }
    : {};
  const problem = describeUnsettled(bindings, rows, { ...context, ...doubt });
  if (problem) throw malformedFile(input.origin(), problem);
  return doubt;
}
