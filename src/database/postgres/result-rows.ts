import { DatabaseError, messageOf } from "../../errors/errors.ts";
import type { Row } from "../../domain/sql.ts";
import { rowMaker, type RowMaker } from "../row-maker.ts";
import { decoderOf, type Decoder } from "./postgres-decoding.ts";
import { memorySize } from "../../values/memory-size.ts";
import type { RowMeter } from "../row-meter.ts";

/** The rows of one result, as they arrive. Nothing here throws, since its caller is the socket's listener. */
export class ResultRows {
  readonly rows: Row[] = [];
  readonly meter: RowMeter | undefined;
  /** For each column. */
  decoders: readonly (Decoder | undefined)[] = [];
  makeRow: RowMaker = () => ({});
  /** Why a value could not be decoded, if one could not. */
  failure: DatabaseError | undefined;

  constructor(meter: RowMeter | undefined) {
    this.meter = meter;
  }

  /** Called before the first row. */
  describe(columns: readonly { name: string; dataTypeID: number }[]): void {
    this.decoders = columns.map(({ dataTypeID }) => decoderOf(dataTypeID));
    this.makeRow = rowMaker(columns.map(({ name }) => name));
  }

  addTexts(texts: readonly (string | null)[]): void {
    if (this.meter?.admit(memorySize(texts)) === false) return;
    try {
      const values = this.decoders.map((decode, index) => {
        const text = texts[index] ?? null;
        return decode && text !== null ? decode(text) : text;
      });
      this.rows.push(this.makeRow(values));
    } catch (error) {
      this.fail(error);
    }
  }

  fail(cause: unknown): void {
    const message = `Row ${this.rows.length + 1} of a result has a value that cannot be read: ${messageOf(cause)}`;
    this.failure ??= new DatabaseError("fatal", undefined, message, { cause });
  }
}
