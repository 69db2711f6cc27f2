/** Where a record came from. It is shown in errors, and stored with the record if that is skipped. */
export interface Origin {
  /** The file, table or service. */
  readonly source: string;
  /** The line, or row, on which the record starts, counted from 1. */
  readonly line?: number;
  /** What identifies the record, in a source where its place can change between runs. Idempotency keys go by it. */
  readonly id?: string | undefined;
  /** The record as it stood in the source, without its final line end. */
  readonly raw?: string;
  /** What must stand above `raw` for it to be read again, such as a CSV header. */
  readonly header?: string;
  /** The source's text encoding, where that is not UTF-8. */
  readonly encoding?: string;
}

/** For example `orders.csv:12`. */
export function describeOrigin({ source, line }: Origin): string {
  return line === undefined ? source : `${source}:${line}`;
}
