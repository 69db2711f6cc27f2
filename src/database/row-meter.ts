import type { Row } from "../domain/sql.ts";
import { MAX_BATCH_BYTES } from "../values/memory-size.ts";

/**
 * Counts the bytes of a result as its rows arrive. A query can be limited only in rows, and any of them may be huge, so
 * a driver drops those that come after {@link MAX_BATCH_BYTES}.
 */
export class RowMeter {
  /** Of the rows that were kept. */
  bytes = 0;
  count = 0;
  /** Whether a row was dropped. */
  isCut = false;
  /** Given for a cursor, whose rows cannot be asked for again. None is dropped: the server waits until this resolves. */
  readonly drain: ((rows: Row[]) => Promise<void>) | undefined;

  constructor(drain?: (rows: Row[]) => Promise<void>) {
    this.drain = drain;
  }

  get isFull(): boolean {
    return this.bytes >= MAX_BATCH_BYTES;
  }

  /** Whether to keep the next row. Two are always kept, because a page's last row only shows that more follow. */
  admit(bytes = 0): boolean {
    if (this.isFull && this.count >= 2 && !this.drain) this.isCut = true;
    if (this.isCut) return false;
    this.count++;
    this.bytes += bytes;
    return true;
  }
}
