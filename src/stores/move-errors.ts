import { BatchError, InputChangedError } from "../errors/errors.ts";
import { shown } from "./paths.ts";

export function cannotMove(from: string, reason: string): BatchError {
  return new BatchError("FILE_UNMOVABLE", `Cannot move ${shown(from)}: ${reason}`);
}

export function targetDiffers(from: string, to: string): BatchError {
  return new BatchError(
    "OUTPUT_EXISTS",
    `Cannot move ${shown(from)}: ${shown(to)} exists and is a different file. Move that away, or give \`to\` another name.`,
  );
}

export function stillWritten(from: string): InputChangedError {
  return new InputChangedError(
    `${shown(from)} changed while it was being moved. Run the job again once it is complete.`,
  );
}

export function cannotPutBack(aside: string, from: string): BatchError {
  return cannotMove(
    from,
    `two more files came under that name meanwhile. The first is now ${shown(aside)}. Rename it.`,
  );
}
