import { unescape } from "node:querystring";
import { BatchError, JobDefinitionError, messageOf } from "../errors/errors.ts";
import { redact } from "../secrets/redact.ts";
import { checkKeys } from "../values/option-checks.ts";

/** A broker could not be reached, or refused a command. A step's `retry` covers it. */
export class BrokerError extends BatchError {
  constructor(message: string) {
    super("BROKER_FAILED", message);
  }
}

/** The connection broke or went silent, so a new one may do better. */
export class ConnectionLostError extends BrokerError {
  override readonly name = "BrokerError";
}

/** After this long without a word from the broker, a connection counts as lost. */
export const SILENCE_SECONDS = 30;

/** About six seconds in all. */
export const RECONNECTING = { attempts: 7, backoff: "100ms" } as const;

export interface ConnectionMonitor {
  /** Runs `work`, unless the connection has failed. Its failure is told as "Cannot `what`". */
  readonly attempt: <T>(what: string, work: () => T | Promise<T>) => Promise<T>;
  /** Makes every later attempt fail with `error`. */
  readonly fail: (error: unknown) => void;
}

/** A broker's URL. Only `url` holds the password. */
export class BrokerAddress {
  /** The URL without its user, password and query. */
  readonly location: string;
  readonly #url: string;
  readonly #passwords: readonly string[];

  /** `scheme` is the one without TLS, such as `amqp`. */
  constructor(url: string, scheme: string) {
    const parsed = URL.canParse(url) ? new URL(url) : undefined;
    // An @ after the host is the end of a password that held an unescaped / or ?, and the "host" is then part of it.
    const isWhole = parsed?.hostname && !(parsed.pathname + parsed.search + parsed.hash).includes("@");
    if (!isWhole || ![`${scheme}:`, `${scheme}s:`].includes(parsed.protocol)) {
      throw new JobDefinitionError(
        `The broker's URL must have the form ${scheme}://USER:PASSWORD@HOST or ${scheme}s://…, ` +
          "with any / ? # or @ in the password percent-encoded.",
      );
    }
    this.location = `${parsed.protocol}//${parsed.host}${parsed.pathname.replace(/\/$/, "")}`;
    this.#url = url;
    this.#passwords = [unescape(parsed.password), ...parsed.searchParams.getAll("password")].filter(Boolean);
  }

  get url(): string {
    return this.#url;
  }

  /** For one connection. Its first error tells the cause: all that a library says after that is that it is closed. */
  monitor(isLost: (error: unknown) => boolean): ConnectionMonitor {
    let first: unknown;
    return {
      fail: (error) => void (first ??= error),
      attempt: async (what, work) => {
        try {
          if (first) throw first;
          return await work();
        } catch (error) {
          if (error instanceof BatchError) throw error;
          const failure = this.failure(what, first ?? error);
          throw isLost(first ?? error) ? new ConnectionLostError(failure.message) : failure;
        }
      },
    };
  }

  /** The library's error is not kept as the cause, because it may hold the login command with its password. */
  failure(what: string, error: unknown): BrokerError {
    if (error instanceof BrokerError) return error;
    // Node reports a host with several addresses as errors inside one that has no message.
    const told = messageOf(error instanceof AggregateError ? error.errors[0] : error);
    const why = this.#passwords.reduce((text, password) => text.replaceAll(password, "***"), redact(told));
    return new BrokerError(`Cannot ${what} at ${this.location}: ${why}`);
  }
}

/** The longest name, id or key that AMQP can carry. */
export const MAX_NAME_BYTES = 255;

export function isName(value: unknown): value is string {
  return typeof value === "string" && value !== "" && Buffer.byteLength(value) <= MAX_NAME_BYTES;
}

/** Job files run without a type check, and a misspelt option must not fall back to its default. */
export function checkOptions(
  owner: string,
  options: object | undefined,
  names: Readonly<Record<string, unknown>>,
  others: readonly string[],
): void {
  checkKeys(options ?? {}, [...Object.keys(names), ...others], owner);
  for (const [option, value] of Object.entries(names)) {
    if (!isName(value))
      throw new JobDefinitionError(`${owner} needs ${option}, a name of 1 to ${MAX_NAME_BYTES} bytes.`);
  }
}
