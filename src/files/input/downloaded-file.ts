import { codeOf } from "../../errors/errors.ts";
import { closeAfter } from "../../runtime/awaitable.ts";
import { blocksIn } from "../../stores/digest.ts";
import type { OpenFile } from "../../stores/file-store.ts";
import { shown } from "../../stores/paths.ts";
import { ScratchFile } from "../packaging/scratch-file.ts";

/** A larger copy might cost a container its place, where a second download costs only time. */
const LARGEST_COPY = 2 ** 30;

/**
 * A remote file that is downloaded once, into a private copy, for a reader that will pass over it twice. What is read the
 * second time is then what was hashed the first. Without room for a copy, it is the file itself.
 */
export async function downloaded(file: OpenFile, signal: AbortSignal): Promise<OpenFile> {
  if (file.size > LARGEST_COPY) return file;
  async function* blocks(): AsyncGenerator<Buffer> {
    for await (const block of blocksIn(file)) {
      signal.throwIfAborted();
      yield block;
    }
  }
  const copy = await ScratchFile.of(blocks(), shown(file.path)).catch((error: unknown) =>
    codeOf(error) === "FILE_UNWRITABLE" ? undefined : Promise.reject(error),
  );
  if (!copy) return file;
  const { path, size, version, isWeak, modified } = file;
  return {
    path,
    size,
    version,
    isWeak,
    modified,
    read: (buffer, position) => copy.read(buffer, position),
    currentVersion: () => file.currentVersion(),
    close: () => closeAfter(copy, () => file.close()),
  };
}
