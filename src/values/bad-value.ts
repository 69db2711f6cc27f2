import { ValidationError } from "../errors/errors.ts";

/** Text that is not what its place in a file calls for. A reader turns it into an unreadable record with an origin. */
export class BadValue extends ValidationError {
  constructor(message: string) {
    // The fault is in the data, so a stack says nothing, and taking one would be most of the cost of a bad record.
    const { stackTraceLimit } = Error;
    Error.stackTraceLimit = 0;
    super(message);
    Error.stackTraceLimit = stackTraceLimit;
    this.name = "ValidationError";
  }
}

const MAX_SHOWN = 80;
const QUOTED = /"(?:[^"\\]|\\.)*"/g;

/** A value as a message shows it: quoted, with control characters spelled out, and not too long. */
export function show(text: string): string {
  return JSON.stringify(text.length > MAX_SHOWN ? `${text.slice(0, MAX_SHOWN)}…` : text);
}

/** The message is the value followed by `reason`, as in `"x" is not a date.` */
export function badValue(text: string, reason: string): BadValue {
  return new BadValue(`${show(text)} ${reason}.`);
}

/** A value that has two readings, between which an option chooses. */
export class AmbiguousValue extends BadValue {
  constructor(text: string, reason: string) {
    super(`${show(text)} is ambiguous: ${reason}.`);
  }
}

/** Adds the column's name to a ValidationError, and leaves any other error as it is. */
export function inColumn(column: string, error: unknown): unknown {
  const isNameless = error instanceof ValidationError && !error.message.startsWith("Column ");
  return isNameless ? new BadValue(`Column ${show(column)}: ${error.message}`) : error;
}

/** The error about a field's value, without that value if the field is sensitive. */
export function maskedFor(
  field: { options: { sensitive?: boolean | undefined } } | undefined,
  error: unknown,
): unknown {
  const isMasked = field?.options.sensitive && error instanceof ValidationError;
  return isMasked ? new BadValue(error.message.replaceAll(QUOTED, '"***"')) : error;
}
