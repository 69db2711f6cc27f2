import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Fields, ItemOf } from "../fields/field.ts";
import type { RecordOf, RecordTypes } from "./record-layout.ts";

/** The options from which the type of a reader's items follows. */
export interface Shape<
  F = Fields | undefined,
  Types = RecordTypes | undefined,
  Group = string | undefined,
  Schema = StandardSchemaV1 | undefined,
> {
  /** The values of a record, with their types. */
  readonly fields?: F;
  /** In place of `fields`, for a file with several kinds of record. The longest prefix that fits decides. */
  readonly types?: Types;
  /** Makes each item an array: a record of this type, and the records up to the next of this type. */
  readonly groupFrom?: Group;
  /** Checks each item, and may transform it. The reader's items are its output. */
  readonly schema?: Schema;
}

/** One record, as control totals see it. */
export type ReadRecord<F, Types> = F extends Fields
  ? ItemOf<F>
  : Types extends RecordTypes
    ? RecordOf<Types>
    : Record<string, string>;

/** What a reader hands over. */
export type ReadItem<F, Types, Group, Schema> = Schema extends StandardSchemaV1
  ? StandardSchemaV1.InferOutput<Schema>
  : Group extends string
    ? ReadRecord<F, Types>[]
    : ReadRecord<F, Types>;
