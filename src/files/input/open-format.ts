import type { StepScope } from "../../domain/scope.ts";
import { refusePackaged } from "../packaging/recognition.ts";
import type { FilePosition, InputFormat, OpenFormat } from "./file-reader.ts";
import { consumedInputChanged, unreadableFile } from "./input-errors.ts";
import type { InputFile } from "./input-file.ts";

/** Opens `format` at the start of `file`, or at `position` if the bytes before that are those that were consumed. */
export async function openFormat<Item, State>(
  file: InputFile,
  format: InputFormat<Item, State>,
  position: FilePosition<State> | undefined,
  scope: StepScope,
): Promise<OpenFormat<Item, State>> {
  if (format.unpacks) return format.open(file, position?.state, scope);
  if (format.randomAccess && file.isGzip) throw unreadableFile(file.path, `inflate it first: it is gzip.`);
  if (!position) await refusePackaged(file, format.kind);
  else if (Object.hasOwn(Object(position.state), "members")) {
    throw unreadableFile(file.path, "part of it was read with `member` or `decrypt`. Give the reader those again.");
  }
  if (file.size === 0 && !position) scope.log.warn(`${file.path} is empty: it has no bytes at all.`);
  await file.consumeTo(format.randomAccess ? Infinity : (position?.offset ?? 0), scope.signal);
  if (position && !format.verifiesRecords && file.position().hash !== position.hash) {
    throw consumedInputChanged(`${file.path} has changed within its first ${position.offset} bytes.`);
  }
  return format.open(file, position?.state, scope);
}
