import type { StandardSchemaV1 } from "@standard-schema/spec";
import { ValidationError } from "../../errors/errors.ts";
import { Unreadable, type Batch } from "../../item/item-reader.ts";
import { after, isPromiseLike, type Awaitable } from "../../runtime/awaitable.ts";
import { describeIssues } from "../../values/option-checks.ts";

/** The batch with each item replaced by the schema's output, or by an {@link Unreadable} if the schema refuses it. */
export function validateBatch<Item>(batch: Batch<Item>, schema: StandardSchemaV1): Awaitable<Batch<Item>> {
  const { origin, bytes } = batch;
  const results = batch.records.map((record, index) => {
    if (record instanceof Unreadable) return record;
    return after(schema["~standard"].validate(record), (result) =>
      // Each reader's signature makes its item type the schema's output.
      result.issues
        ? new Unreadable(new ValidationError(describeIssues(result.issues), { origin: origin?.(index) }))
        : (result.value as Item),
    );
  });
  const records = results.some(isPromiseLike)
    ? Promise.all(results.map((result) => Promise.resolve(result)))
    : (results as (Item | Unreadable)[]);
  return after<(Item | Unreadable)[], Batch<Item>>(records, (settled) => ({ records: settled, bytes, origin }));
}
