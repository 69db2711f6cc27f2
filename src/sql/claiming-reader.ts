import { sql, type Row } from "../domain/sql.ts";
import type { ItemReader } from "../item/item-reader.ts";
import { checkKeys } from "../values/option-checks.ts";
import { CLAIM_OPTIONS, claimable, Claims, lockingQuery, type ClaimOptions } from "./claims/claims.ts";
import { timeoutOf } from "./claims/lock-columns.ts";
import { requirePartitionUse } from "./partitions/restriction.ts";
import { describeTable } from "./reading/key-order.ts";
import { startOf, type KeyPosition } from "./reading/keyed-source.ts";
import { keyedBatch } from "./reading/page-reader.ts";

/**
 * Reads a table by key, and holds each row in its lock columns from before it is read until its chunk commits. At a
 * row that somebody else holds, it waits until that claim ends or lapses.
 */
export function claimingReader<Item = Row>(name: string, options: ClaimOptions = {}): ItemReader<Item> {
  checkKeys(options, CLAIM_OPTIONS, `claimingReader("${name}")`);
  timeoutOf(options);
  const reader: ItemReader<Item, KeyPosition> = {
    kind: `claims on ${describeTable(name, options.key)}`,
    async open(stored, scope) {
      requirePartitionUse(name, options, scope);
      const table = await claimable(name, options, scope);
      const { source } = table;
      let position = await startOf(source, stored);
      const claims = new Claims(table, { taken: [], returned: [] });
      return {
        async read(limit) {
          const { after, last } = position;
          for (let attempt = 0; last; attempt++) {
            let isAtEnd = false;
            // Rows are claimed in the order of the key, so two readers never wait for each other.
            const { claim, rows } = await claims.take(async (tx, isFree) => {
              const flag = sql`, case when ${isFree} then 1 else 0 end as batchwright_free`;
              const next = await claims.fetch(tx, limit, (size) =>
                lockingQuery(source, flag, source.order.between(after, last), size, false),
              );
              const held = next.findIndex((row) => row.batchwright_free !== 1);
              isAtEnd = next.length === 0;
              return held < 0 ? next : next.slice(0, held);
            });
            if (isAtEnd) break;
            if (rows.length > 0) {
              const batch = keyedBatch<Item>(source, rows, claims.rowBytes);
              position = { after: batch.keyAt(rows.length - 1), last };
              return { ...batch, enlist: ({ tx }) => claims.end(tx, claim) };
            }
            if (attempt === 0) scope.log.info(`Waiting for a row of ${name} that somebody else has claimed.`);
            await claims.pause(attempt);
          }
          return null;
        },
        position: () => position,
        close: () => claims.close(),
      };
    },
  };
  return reader;
}
