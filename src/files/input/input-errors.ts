import {
  BatchError,
  describeOrigin,
  InputChangedError,
  type BatchErrorOptions,
  type Origin,
} from "../../errors/errors.ts";
import { CODE_PAGE_NAMES } from "../ebcdic.ts";
import { UTF_8, UTF_8_MARK } from "../text-encoding.ts";

/** The most that one record may take, unless a reader is given `maxRecordSize`. */
export const MAX_RECORD_SIZE = 16 * 1024 * 1024;

/** The file as a whole cannot be read. No step skips this. */
export function unreadableFile(path: string, reason: string, options?: BatchErrorOptions): BatchError {
  return new BatchError("FILE_UNREADABLE", `Cannot read ${path}: ${reason}`, options);
}

export function noFileMatches(pattern: string): BatchError {
  return unreadableFile(pattern, "no file matches. If that is an empty input, set `allowNoFiles: true`.");
}

export function noSuchFile(path: string): BatchError {
  const advice = "If it may be absent, and is then an empty input, set `allowNoFiles: true`.";
  return unreadableFile(path, `it cannot be opened (ENOENT: no such file). ${advice}`);
}

/** The file cannot be read past `origin`. No step skips this. */
export function malformedFile(origin: Origin, reason: string): BatchError {
  return new BatchError("FILE_MALFORMED", `${describeOrigin(origin)}: ${reason}`, { origin });
}

export function recordTooLarge(origin: Origin, limit: number, hint = ""): BatchError {
  const message = `${describeOrigin(origin)}: the record is larger than the limit of ${limit} bytes. ${hint}`;
  return new BatchError("RECORD_TOO_LARGE", `${message}If it is meant to be, raise \`maxRecordSize\`.`, { origin });
}

export function wrongEncoding(origin: Origin, encoding: string): BatchError {
  return new BatchError(
    "WRONG_ENCODING",
    `${describeOrigin(origin)}: this is not ${encoding} text. Set \`encoding\` to the one that the file was saved in, ` +
      `such as "windows-1252", "utf-16le" or "shift_jis". A file from a mainframe is EBCDIC: ${CODE_PAGE_NAMES}.`,
    { origin },
  );
}

/** Refuses a file that starts with UTF-8's byte order mark and is to be read in another encoding, which would garble it. */
export function checkMark(start: Buffer, origin: Origin, encoding: string): void {
  if (encoding === UTF_8 || !start.subarray(0, UTF_8_MARK.length).equals(UTF_8_MARK)) return;
  throw new BatchError(
    "WRONG_ENCODING",
    `${describeOrigin(origin)}: this is not ${encoding} text. Its byte order mark says that it is UTF-8, so drop \`encoding\`.`,
    { origin },
  );
}

/** `what` is a whole sentence that says which consumed input differs. */
export function consumedInputChanged(what: string): InputChangedError {
  return new InputChangedError(
    `${what} Records from there are already committed. Restore that part and run the job again (what follows it ` +
      "may be mended), or undo what was written and run the job anew with a different identifying parameter.",
  );
}
