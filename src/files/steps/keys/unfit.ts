import { DataError, ValidationError } from "../../../errors/errors.ts";
import type { Origin } from "../../../errors/origin.ts";
import { Unreadable } from "../../../item/item-reader.ts";

/** What stands in for a record that has no proper key. Any error but the record's own fault is thrown on. */
export function unfit(error: unknown, origin: Origin | undefined): Unreadable {
  if (!(error instanceof DataError)) throw error;
  return new Unreadable(new ValidationError(error.message, { origin }));
}
