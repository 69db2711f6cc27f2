import type { Row } from "../../domain/sql.ts";
import type { DialectName } from "../../domain/transaction.ts";
import type { Guard, UserStatement } from "../driver.ts";

/** What the application has asked a connection to run. Each method takes the text, which may have been changed. */
export interface Request<Native> {
  readonly text: string;
  /** Runs it on a connection of the pool. */
  on(native: Native, text: string): Promise<unknown>;
  /** Runs it in a chunk's transaction. */
  under(guard: Guard, text: string): Promise<unknown>;
  /** Called before `under`. Gives what puts back the settings that it makes for the length of its transaction. */
  saveSettings?(guard: Guard, text: string): (() => void)[];
}

/** The application's pool, in terms that are the same for pg and mysql2. */
export interface Library<Native> {
  readonly dialect: DialectName;
  /** A query of one row of texts: all that must be equal for a statement to mean the same in two sessions. */
  readonly sessionQuery: string;
  /** The pool's answer to that. */
  describeSession(): Promise<Row | undefined>;
  parse(script: string): readonly UserStatement[];
  take(): Promise<Native>;
  giveBack(native: Native, destroy: boolean): void;
  /** A request without values. */
  request(text: string): Request<Native>;
  /** The answer to a statement that has nothing to do. */
  readonly emptyAnswer: () => unknown;
  /** The answer to a script, from those to its statements. */
  joinAnswers(answers: unknown[]): unknown[];
  /** Whether it is the server's refusal of a write in a read-only transaction. */
  isRefusedWrite(error: unknown): boolean;
}
