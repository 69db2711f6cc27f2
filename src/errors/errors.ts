import { inspect, types } from "node:util";

export interface BatchErrorOptions {
  readonly cause?: unknown;
  readonly origin?: Origin | undefined;
}

/** The base of every error that Batchwright raises. `code` is stable; the message is for people. */
export class BatchError extends Error {
  readonly code: string;
  /** The record that the error is about, if there is one. */
  readonly origin: Origin | undefined;

  constructor(code: string, message: string, options: BatchErrorOptions = {}) {
    super(message, "cause" in options ? { cause: options.cause } : undefined);
    this.name = new.target.name;
    this.code = code;
    const { origin } = options;
    // Node prints an error that nobody catches with all its fields.
    this.origin = origin?.sensitive
      ? { ...origin, raw: origin.sensitive.masked, sensitive: { ...origin.sensitive, values: [] } }
      : origin;
  }
}

/** A job, step, reader or writer is defined wrongly. */
export class JobDefinitionError extends BatchError {
  constructor(message: string, options?: BatchErrorOptions) {
    super("INVALID_JOB_DEFINITION", message, options);
  }
}

/** The parameters do not fit the job. Nothing was stored. */
export class JobParametersError extends BatchError {
  constructor(message: string, options?: BatchErrorOptions) {
    super("INVALID_JOB_PARAMETERS", message, options);
  }
}

/** An ExecutionContext was given a value that it cannot store, or has outgrown its limit. */
export class ExecutionContextError extends BatchError {
  readonly key: string;

  constructor(key: string, message: string, options?: BatchErrorOptions) {
    super("INVALID_CONTEXT", message, options);
    this.key = key;
  }
}

/** One record is at fault and the others are not, so a step with `skip` may pass over it. */
export class DataError extends BatchError {}

/** A record could not be parsed. */
export class ParseError extends DataError {
  constructor(message: string, options?: BatchErrorOptions) {
    super("PARSE_FAILED", message, options);
  }
}

/** A value breaks a rule. Throw it from a processor or writer to reject an item. */
export class ValidationError extends DataError {
  constructor(message: string, options?: BatchErrorOptions) {
    super("VALIDATION_FAILED", message, options);
  }
}

/** The part of the input that earlier executions consumed is no longer what it was. */
export class InputChangedError extends BatchError {
  constructor(message: string, options?: BatchErrorOptions) {
    super("INPUT_CHANGED", message, options);
  }
}

/** The chunk's transaction was used in a way that could lose or repeat rows. */
export class TransactionError extends BatchError {
  constructor(message: string, options?: BatchErrorOptions) {
    super("TRANSACTION_MISUSED", message, options);
  }
}

/** A statement came after its transaction had committed, and did not run. */
export class LateStatementError extends TransactionError {
  override readonly code = "LATE_STATEMENT";
}

/**
 * What a database error means for the step.
 *
 * - `data`: a value or a constraint; the item may be skipped.
 * - `raised`: a trigger or procedure refused it; skipped only where `skip.on` says so.
 * - `conflict`: a deadlock, a serialization failure or a busy database; the transaction is tried again.
 * - `connection`: the server cannot be reached, and a commit under way may or may not have happened.
 * - `fatal`: anything else, such as a missing column or a full disk.
 */
export type DatabaseErrorKind = "data" | "raised" | "conflict" | "connection" | "fatal";

/** A statement failed. `cause` is the driver's own error. */
export class DatabaseError extends BatchError {
  readonly kind: DatabaseErrorKind;
  /** PostgreSQL's SQLSTATE, MySQL's error number or SQLite's result code. */
  readonly driverCode: string | undefined;

  constructor(kind: DatabaseErrorKind, driverCode: string | undefined, message: string, options?: BatchErrorOptions) {
    super("DATABASE_FAILED", message, options);
    this.kind = kind;
    this.driverCode = driverCode;
  }
}

/** One more record would have had to be skipped than `skip.limit` allows. `cause` is that record's error. */
export class SkipLimitExceededError extends BatchError {
  constructor(message: string, options?: BatchErrorOptions) {
    super("SKIP_LIMIT_EXCEEDED", message, options);
  }
}

/** A step has already been started as often as its `startLimit` allows. */
export class StartLimitExceededError extends BatchError {
  constructor(message: string) {
    super("START_LIMIT_EXCEEDED", message);
  }
}

/** A step or job ran longer than its `timeout`. */
export class TimeoutError extends BatchError {
  constructor(message: string, options?: BatchErrorOptions) {
    super("TIMED_OUT", message, options);
  }
}

/** The resources that a job or step names were not free within its `locks.timeout`. */
export class LockTimeoutError extends BatchError {
  constructor(message: string) {
    super("LOCK_TIMED_OUT", message);
  }
}

/** Another process has taken the job instance over. This one may store nothing more. */
export class OwnershipLostError extends BatchError {
  constructor() {
    super("OWNERSHIP_LOST", "Another process has taken over this job instance, so this one committed nothing more.");
  }
}

/** The error and its causes, outermost first. */
export function causeChain(error: unknown): unknown[] {
  const chain = [error];
  for (let link = error; isError(link) && link.cause !== undefined; link = link.cause) {
    if (chain.includes(link.cause)) break;
    chain.push(link.cause);
  }
  return chain;
}

/** The message of anything that was thrown. */
export function messageOf(error: unknown): string {
  if (typeof error !== "object" || error === null) return String(error);
  // Some clients throw plain objects. What is nested in those may be a request with its credentials.
  return "message" in error && typeof error.message === "string" ? error.message : inspect(error, { depth: 0 });
}

/** Under Jest, Node's own errors come from another realm, and so are no instances of `Error`. */
export function isError(value: unknown): value is Error {
  return value instanceof Error || types.isNativeError(value);
}

/** The `code` of an error that has one, as those of Node and of most libraries do. */
export function codeOf(error: unknown): string | undefined {
  return isError(error) && "code" in error && typeof error.code === "string" ? error.code : undefined;
}

/** A dry run has met something that it could not take back, or whose result it could not show truly. That has not run. */
export class DryRunRefusedError extends BatchError {
  constructor(message: string) {
    super("DRY_RUN_REFUSED", message);
  }
}

/** Where a record came from. It is shown in errors, and stored with the record if that is skipped. */
export interface Origin {
  /** The file, table or service. */
  readonly source: string;
  /** The line, or row, on which the record starts, counted from 1. */
  readonly line?: number;
  /** What identifies the record, in a source where its place can change between runs. Idempotency keys go by it. */
  readonly id?: string | undefined;
  /**
   * Overrides `id` for idempotency keys: a row's key, or what a reader of several sources makes of theirs so that no two
   * are alike. Null says that the record is known only by its place.
   */
  readonly key?: string | null | undefined;
  /** Set if the step's partitions draw from one source, so that the record keeps its key in whichever of them it comes. */
  readonly shared?: boolean | undefined;
  /** The record as it stood in the source, without its final line end. */
  readonly raw?: string;
  /** What must stand above `raw` for it to be read again, such as a CSV header. */
  readonly header?: string;
  /** The source's text encoding, where that is not UTF-8. */
  readonly encoding?: string;
  /** What the source's other records showed of how this one is to be read. */
  readonly spelling?: SourceSpelling;
  /** Set if the reader has a sensitive field. */
  readonly sensitive?: SensitiveParts;
  /** What else the reader's `reread` needs, such as the elements around a record. It is stored as JSON. */
  readonly state?: unknown;
  /** In a reader of several sources: the index of the record's, and then its index in any such reader within that. */
  readonly inputs?: readonly number[];
  /** Set in a replay: the name that the record had for its idempotency keys. */
  readonly earlierName?: string | undefined;
}

/** What it takes to show a record without its sensitive values. */
export interface SensitiveParts {
  /** The record's text with stars in their place. */
  readonly masked: string;
  /** The names of the sensitive fields. */
  readonly fields: readonly string[];
  /** Their values, as read and as parsed. */
  readonly values: readonly string[];
  /** The record's other values, as parsed, in lists of JSON. Beside a sensitive value, an item may show only these. */
  readonly others?: readonly string[] | undefined;
}

/** How a source spells its records, as far as the reader found that out by itself. */
export interface SourceSpelling {
  /** Set if the source has no text, and the record is its items as lines of JSON. */
  readonly json?: true;
  /** Set if the record is bytes, and its text is those in hexadecimal, with all that frames them. */
  readonly hex?: true;
  /** What a message had beside its text. `base64` is its body, where the record's text is not exactly that. */
  readonly message?: {
    readonly id?: string | undefined;
    readonly headers: Readonly<Record<string, unknown>>;
    readonly routingKey?: string | undefined;
    readonly base64?: string | undefined;
  };
  readonly separator?: string;
  /** How many values a row has, where rows end in a separator. */
  readonly width?: number;
  /** Set if a space follows each separator. */
  readonly spaced?: true;
  /** Set if the last column is empty in some rows, so that an empty value too many may come from an unquoted separator. */
  readonly endsEmpty?: true;
  /** Set if the rows have the columns that follow the header's last title. */
  readonly untitled?: true;
  /** Set if the source gives reason to think that the point in `1.234` groups thousands. */
  readonly doubtsPoint?: true;
  /** By the number of the column, counted from 1. */
  readonly columns?: Readonly<Record<number, ColumnSpelling>>;
}

/** How one column spells its numbers or dates. */
export interface ColumnSpelling {
  readonly decimalMark?: "." | "," | undefined;
  readonly dateOrder?: "DMY" | "MDY" | undefined;
  readonly doubtsPoint?: boolean | undefined;
}

/** For example `orders.csv:12`. */
export function describeOrigin({ source, line }: Origin): string {
  return line === undefined ? source : `${source}:${line}`;
}
