import { BatchError, InputChangedError } from "../errors/errors.ts";
import { shown } from "./paths.ts";

// What every store says alike.

export function notFound(path: string): BatchError {
  return new BatchError("FILE_UNREADABLE", `Cannot read ${shown(path)}: there is no such file.`);
}

export function replaced(path: string): InputChangedError {
  return new InputChangedError(
    `${shown(path)} has been changed or removed while it was in use. Run the job again once the file is complete.`,
  );
}

export function taken(path: string): BatchError {
  return new BatchError(
    "OUTPUT_EXISTS",
    `${shown(path)} exists, and this job instance did not write it. Move it away, or give a writer \`overwrite: true\`.`,
  );
}

export function stagedFileLost(path: string, how: string): BatchError {
  return new BatchError(
    "STAGING_DAMAGED",
    `The file that was staged for ${shown(path)} ${how}. If it has not been delivered, run the job anew with a ` +
      "different identifying parameter.",
  );
}

export function readOnly(path: string): BatchError {
  return new BatchError("FILE_UNWRITABLE", `Cannot write, move or remove ${shown(path)}: its store can only be read.`);
}
