import type { FieldPacket } from "mysql2";
import { DatabaseError } from "../../errors/errors.ts";
import type { Row } from "../../domain/sql.ts";
import type { Cursor } from "../../domain/transaction.ts";
import { withFixedDecimals } from "./mysql-decoding.ts";
import { classify } from "./mysql-errors.ts";
import type { Session } from "./session.ts";
import { MAX_BATCH_BYTES, memorySize } from "../../values/memory-size.ts";

/** The rows of a query or procedure as the server sends them. The socket is read only while rows are asked for. */
export class MysqlCursor implements Cursor {
  readonly #session: Session;
  readonly #rows: Row[] = [];
  #wanted = 0;
  #bytes = 0;
  #hasEnded = false;
  #failure: DatabaseError | undefined;
  #wake: (() => void) | undefined;

  /** It takes over `session`. */
  constructor(session: Session, text: string) {
    this.#session = session;
    let results = 0;
    let finish: ((row: Row) => Row) | undefined;
    const query = session.stream(text, (error) => this.#end(classify(error)));
    // A procedure ends with a summary, which has no fields and comes as if it were a row.
    query.on("fields", (fields: FieldPacket[] | undefined) => {
      finish = fields && withFixedDecimals(fields);
      if (fields && ++results > 1)
        this.#end(new DatabaseError("fatal", undefined, "The procedure gives more than one result."));
    });
    query.on("result", (row) => {
      if (!finish || this.#hasEnded) return;
      this.#bytes += memorySize(row);
      if (this.#rows.push(finish(row as Row)) < this.#wanted && this.#bytes < MAX_BATCH_BYTES) return;
      session.pause();
      this.#wake?.();
    });
    query.on("end", () => this.#end(undefined));
  }

  async fetch(limit: number): Promise<Row[]> {
    [this.#wanted, this.#bytes] = [limit, 0];
    if (this.#rows.length < limit && !this.#hasEnded) {
      await new Promise<void>((wake) => {
        this.#wake = wake;
        this.#session.resume();
      });
    }
    if (this.#failure) throw this.#failure;
    return this.#rows.splice(0, limit);
  }

  /** The protocol has no way to drop the rest of a result. */
  close(): void {
    this.#session.destroy();
  }

  #end(failure: DatabaseError | undefined): void {
    if (this.#hasEnded) return;
    this.#hasEnded = true;
    this.#failure = failure;
    this.#wake?.();
  }
}
