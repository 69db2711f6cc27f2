import { hash } from "node:crypto";
import type { Statement } from "../driver.ts";

/** A named statement. It is ready once the pipeline that last sent its text has run it. */
export interface Prepared {
  readonly name: string;
  ready: boolean;
}

/** The statements that one server session has been sent. A fence has another text there than the same UPDATE alone. */
export class PreparedStatements {
  readonly #plain = new Map<string, Prepared>();
  readonly #fences = new Map<string, Prepared>();

  find({ text, fence }: Statement): Prepared | undefined {
    return (fence ? this.#fences : this.#plain).get(text);
  }

  /** Its name comes from its text, so that all who share an application's pool mean the same statement by it. */
  add(statement: Statement): Prepared {
    const name = `bw_${hash("sha256", textOf(statement), "hex").slice(0, 20)}`;
    const prepared = { name, ready: false };
    (statement.fence ? this.#fences : this.#plain).set(statement.text, prepared);
    return prepared;
  }
}

/** A fence that misses must be an error on the server, because the COMMIT is already on its way. */
export function textOf({ text, fence }: Statement): string {
  return fence ? `with hit as (${text} returning 1) select 1 / count(*) from hit` : text;
}
