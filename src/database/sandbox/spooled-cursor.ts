import { deserialize, serialize } from "node:v8";
import type { Row } from "../../domain/sql.ts";
import type { Cursor } from "../../domain/transaction.ts";
import { closeOnError } from "../../runtime/awaitable.ts";
import { ScratchSpace } from "../../runtime/scratch-space.ts";

const ROWS_PER_BATCH = 1000;

/** Reads `source` to its end into a scratch file, so that its connection is free again, and gives the rows from there. */
export function spooled(source: Pick<Cursor, "fetch">): Promise<Cursor> {
  return closeOnError(new ScratchSpace(), async (space) => {
    const spool = space.create();
    const sizes: number[] = [];
    for (let rows; (rows = await source.fetch(ROWS_PER_BATCH)).length > 0;) {
      const bytes = serialize(rows);
      spool.append(bytes);
      sizes.push(bytes.length);
    }
    const batches = sizes.values();
    let [rows, position] = [[] as Row[], 0];
    return {
      fetch(limit) {
        const size = rows.length === 0 ? batches.next().value : undefined;
        if (size !== undefined) {
          const bytes = Buffer.allocUnsafe(size);
          position += spool.read(bytes, position);
          rows = deserialize(bytes) as Row[];
        }
        return rows.splice(0, limit);
      },
      close: () => space.close(),
    };
  });
}
