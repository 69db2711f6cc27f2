import { messageOf } from "../../errors/errors.ts";
import { noteAccess, type PresentRow } from "../../repository/inbox/arrivals.ts";
import type { Store } from "../../repository/job-repository.ts";
import type { Log } from "../../secrets/log.ts";
import type { FileEntry } from "../../stores/file-store.ts";
import { digestOfFile } from "../../stores/inputs.ts";
import { storeOf, type StoreHolder } from "../../stores/store-of.ts";

// A sender that sets a file's time can deliver new content under the same name, size and time. What still tells is the time
// of access: our own read has moved that, and a delivery moves it again. So it is stored after each read.

/** Linux records a read at least once a day, unless it records none. The second day is for a clock that is off. */
const LONGEST_UNRECORDED_MS = 2 * 24 * 3600_000;

/** Stores the time of access of a file that has just been read for its digest. */
export async function afterReading(
  store: Store,
  { id, place, seen }: Pick<PresentRow, "id" | "place" | "seen">,
  path: string,
  holder: StoreHolder,
  log: Log,
): Promise<void> {
  const { accessed } = (await storeOf(path, holder).stat(path)) ?? {};
  if (accessed !== undefined) await noteAccess(store, id, accessed);
  if ((accessed ?? Infinity) > seen - LONGEST_UNRECORDED_MS) return;
  log.warn(
    `${place} has old times, and its server does not record reads. Another delivery with the same name, size and times ` +
      "could not be told from it. If the sender sets a fixed time, give the inbox a marker or have the job move its files.",
  );
}

/** Whether a file that is listed as before has other content. It is read only if somebody has touched it since we did. */
export async function isDeliveredAnew(
  store: Store,
  row: PresentRow,
  { path, size, isWeak, accessed }: FileEntry,
  holder: StoreHolder,
  log: Log,
): Promise<boolean> {
  if (!isWeak || row.digest === null || accessed === undefined || accessed === row.accessed) return false;
  try {
    if ((await digestOfFile(path, holder, size)) !== row.digest) return true;
    await afterReading(store, row, path, holder, log);
  } catch (error) {
    log.warn(`${row.place} may have been delivered anew, and the next poll looks again. ${messageOf(error)}`);
  }
  return false;
}
