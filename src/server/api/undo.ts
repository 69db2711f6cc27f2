import { integer, list, named, nullable, object, oneOf, string, time, type TypeOf } from "../json-schema.ts";
import { text } from "./common.ts";

/** What an undo would do now. */
export type UndoPreview = TypeOf<typeof undoPreview>;
export const undoPreview = named("UndoPreview", {
  job: string,
  /** The last execution of the instance. */
  executionId: integer,
  /** Null once the undo has begun. The rest then tells what is left of it. */
  expires: nullable(time),
  tables: list(object({ table: string, deletes: integer, restores: integer, inserts: integer })),
  files: list(object({ path: string, action: oneOf(["withdraw", "restore", "return"]) })),
  /** The steps whose own `undo` functions it would call. */
  functions: list(string),
  /** What it cannot take back, in sentences. */
  stays: list(string),
  conflictCount: integer,
  /** The first hundred. `place` is a table or a file, and `key` is null for a file. */
  conflicts: list(object({ place: string, key: text, reason: string })),
});
